"""The C++ types of a unit's kernel parameters and variables, read from a second, debug compile.

Runs in a worker, and answers in JSON's types, which is how the cache keeps it. A type is a dict with `spelling`
and `size`, and one of `scalar` (NumPy's name), `target` (a pointer), `element` with `shape`, or `fields`.
One with none of these is opaque. Beside `fields`, `wraps` is the scalar whose bits the struct holds.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from workbench import ptx
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.inspect import dwarf
from workbench.compiler.inspect.dwarf import Node
from workbench.compiler.toolchain import translate

Layout = dict[str, Any]

# Tags and attributes, by their numbers in the DWARF standard.
_ARRAY, _CLASS, _ENUM, _PARAMETER, _MEMBER, _POINTER, _REFERENCE = 0x01, 0x02, 0x04, 0x05, 0x0D, 0x0F, 0x10
_STRUCT, _TYPEDEF, _UNION, _INHERITANCE, _SUBRANGE, _BASE = 0x13, 0x16, 0x17, 0x1C, 0x21, 0x24
_CONST, _FUNCTION, _VARIABLE, _VOLATILE, _RESTRICT = 0x26, 0x2E, 0x34, 0x35, 0x37
_NAME, _BYTE_SIZE, _BIT_SIZE, _UPPER_BOUND, _ORIGIN, _COUNT = 0x03, 0x0B, 0x0D, 0x2F, 0x31, 0x37
_MEMBER_LOCATION, _ENCODING, _SPECIFICATION, _TYPE, _ALIGNMENT = 0x38, 0x3E, 0x47, 0x49, 0x88
_FUNCTION_TYPE, _VALUE = 0x15, 0x1C
_LINKAGE_NAMES = (0x2007, 0x6E)
_FAMILIES = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 0x10: "uint"}

# Classes that map to a NumPy scalar type.
SCALAR_CLASSES = {
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
    "complex<float>": "complex64",
    "complex<double>": "complex128",
}
# CUTLASS's and PyTorch's floats, each a struct around its bits: NumPy's name, and the bytes.
WRAPPERS = {
    **dict.fromkeys(("half_t", "Half"), ("float16", 2)),
    **dict.fromkeys(("bfloat16_t", "BFloat16"), ("bfloat16", 2)),
    "tfloat32_t": ("float32", 4),
    "float_e4m3_t": ("float8_e4m3fn", 1),
    "float_e5m2_t": ("float8_e5m2", 1),
    **{f"Float8_{kind}": (f"float8_{kind}", 1) for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")},
}
_VECTOR = re.compile(r"(?:u?(?:char|short|int|long|longlong)|float|double|__half|__nv_bfloat16)[24](?:_(\d+)a)?")


def describe(unit: Unit) -> dict[str, Any]:
    """`{"kernels": {symbol: [[name, type], ...]}, "variables": {symbol: type}}`; `unit` has debug on."""
    module = ptx.parse(translate.translate(unit, "types").ptx, bodies=False)
    nodes = dwarf.read(module)
    reader = _TypeReader(nodes)
    kernels, variables = {}, {}
    for node in nodes.values():
        if node.tag not in (_FUNCTION, _VARIABLE):
            continue
        names = [*(reader.get(node, name) for name in _LINKAGE_NAMES), node.label, reader.get(node, _NAME)]
        symbol = next(filter(None, names), None)
        if node.tag == _FUNCTION and symbol in module.kernels and (node.children or symbol not in kernels):
            parameters = [child for child in node.children if child.tag == _PARAMETER]
            kernels[symbol] = [[reader.get(each, _NAME) or "", reader.type_of(each)] for each in parameters]
        elif node.tag == _VARIABLE and node.label in module.variables:
            variables[node.label] = reader.type_of(node)
    return {"kernels": kernels, "variables": variables}


def vector_alignment(name: str, size: int) -> int | None:
    """DWARF 2 does not record alignment, and that of the built-in vectors is more than their fields'."""
    vector = _VECTOR.fullmatch(name)
    return int(vector[1] or min(size, 16)) if vector else None


class _TypeReader:
    def __init__(self, nodes: Mapping[int, Node]) -> None:
        self._nodes = nodes

    def get(self, node: Node, attribute: int) -> Any:
        """An entry inherits from the declaration that it completes."""
        if attribute in node.attributes:
            return node.attributes[attribute]
        base = node.attributes.get(_ORIGIN) or node.attributes.get(_SPECIFICATION)
        return self.get(self._nodes[base], attribute) if base else None

    def type_of(self, owner: Node, follow: bool = True) -> Layout:
        """An inner pointer is followed only to a number or a vector, since a type may point to itself."""
        node = self._nodes.get(self.get(owner, _TYPE))
        if node is None:
            return {"spelling": "void", "size": 0}
        name, size = self.get(node, _NAME) or "", self.get(node, _BYTE_SIZE) or 0
        if node.tag in (_POINTER, _REFERENCE):
            known = follow or self._points_to_numbers(node)
            target: Layout = self.type_of(node, follow=False) if known else {"spelling": self._name(node), "size": 0}
            sign = "*" if node.tag == _POINTER else "&"
            return {"spelling": target["spelling"] + sign, "size": 8, "align": 8, "target": target}
        if node.tag in (_CONST, _VOLATILE, _RESTRICT, _TYPEDEF):
            return self._qualified(node.tag, name, self.type_of(node, follow))
        if node.tag == _ARRAY:
            return self._array(node)
        if node.tag == _ENUM and size in (1, 2, 4, 8):
            return {"spelling": name, "size": size, "align": size, "scalar": self._enum_scalar(node, size)}
        layout: Layout = {"spelling": "function" if node.tag == _FUNCTION_TYPE else name, "size": size}
        family = _FAMILIES.get(self.get(node, _ENCODING))
        if node.tag == _BASE and family and size in (1, 2, 4, 8):
            return layout | {"align": size, "scalar": family if family == "bool" else f"{family}{8 * size}"}
        if node.tag in (_STRUCT, _CLASS, _UNION):
            return layout | self._record(node, name, size)
        return layout

    def _points_to_numbers(self, pointer: Node) -> bool:
        node = self._nodes.get(self.get(pointer, _TYPE))
        if node is None:
            return False
        if node.tag in (_CONST, _VOLATILE, _TYPEDEF):
            return self._points_to_numbers(node)
        name = (self.get(node, _NAME) or "").rpartition("::")[2]
        return node.tag in (_BASE, _ENUM) or name in SCALAR_CLASSES or bool(_VECTOR.fullmatch(name))

    def _enum_scalar(self, node: Node, size: int) -> str:
        """DWARF 2 does not give the underlying type. It is unsigned if an enumerator needs it to be."""
        if self.get(node, _TYPE):
            return str(self.type_of(node)["scalar"])
        values = [child.attributes.get(_VALUE, 0) for child in node.children]
        return f"{'u' * any(value >= 1 << (8 * size - 1) for value in values)}int{8 * size}"

    def _name(self, pointer: Node) -> str:
        node = self._nodes.get(self.get(pointer, _TYPE))
        if node is None:
            return "void"
        return self.get(node, _NAME) or self._name(node) + ("*" if node.tag == _POINTER else "")

    def _qualified(self, tag: int, name: str, under: Layout) -> Layout:
        if tag == _TYPEDEF:
            # A template's parameter is a typedef too, and `T` would not say which array to pass.
            keep = not under["spelling"] or name.endswith("_t")
            return under | {"spelling": name} if keep else under
        if tag == _RESTRICT or "target" in under:
            return under | {"const": tag == _CONST or under.get("const", False)}
        word = "const" if tag == _CONST else "volatile"
        return under | {"spelling": f"{word} {under['spelling']}", word: True}

    def _array(self, node: Node) -> Layout:
        element = self.type_of(node, follow=False)
        ranges = [child.attributes for child in node.children if child.tag == _SUBRANGE]
        shape = [each.get(_COUNT, each.get(_UPPER_BOUND, -1) + 1) for each in ranges]
        return {
            "spelling": element["spelling"] + "".join(f"[{extent}]" for extent in shape),
            "size": element["size"] * math.prod(shape),
            "align": element.get("align", 1),
            "const": element.get("const", False),
            "element": element.get("element", element),
            "shape": shape + element.get("shape", []),
        }

    def _record(self, node: Node, name: str, size: int) -> Layout:
        if scalar := SCALAR_CLASSES.get(name.rpartition("::")[2]):
            return {"scalar": scalar, "align": size}
        fields, align = [], self.get(node, _ALIGNMENT) or vector_alignment(name, size) or 1
        for member in node.children:
            location = member.attributes.get(_MEMBER_LOCATION, 0 if node.tag == _UNION else None)
            if member.tag not in (_MEMBER, _INHERITANCE) or (location is None and _BIT_SIZE not in member.attributes):
                continue  # A method, a nested type or a static member.
            if _BIT_SIZE in member.attributes:
                return {}
            offset = dwarf.read_leb128(location, 1)[0] if isinstance(location, bytes) else location
            layout = self.type_of(member, follow=False)
            align = max(align, layout.get("align", 1)) if offset % layout.get("align", 1) == 0 else align
            label = self.get(member, _NAME) or ""
            if member.tag == _INHERITANCE or not label or label.startswith("__b_"):
                # A base class or an anonymous union: its fields are this type's own.
                fields += [[each, offset + at, inner] for each, at, inner in layout.get("fields", [])]
            else:
                fields.append([label, offset, layout])
        record: Layout = {"fields": fields, "align": align if size % align == 0 else 1}
        number, width = WRAPPERS.get(name.rpartition("::")[2], ("", 0))
        return record | {"wraps": number} if width == size and len(fields) == 1 else record
