"""A kernel's parameters where there is no debug data: types from its symbol or its text, sizes from the PTX.

Structs stay opaque here, so they are passed as bytes and only their size is checked.
"""

from __future__ import annotations

import re

from workbench import ptx
from workbench.compiler import lexical, symbols
from workbench.compiler.inspect import debug_types
from workbench.compiler.inspect.debug_types import Layout
from workbench.compiler.knobs import spell, split_values
from workbench.compiler.model import Build, Entry
from workbench.errors import UnsupportedError

_SIGNED = {"char": 8, "short": 16, "int": 32, "long": 64, "long long": 64}
_SCALARS = {
    **{name: f"int{bits}" for name, bits in _SIGNED.items()},
    **{f"{prefix}{name}": f"uint{bits}" for name, bits in _SIGNED.items() for prefix in ("unsigned ", "u")},
    **{f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "signed char": "int8",
    "unsigned": "uint32",
    "size_t": "uint64",
    "longlong": "int64",
    "bool": "bool",
    "ulonglong": "uint64",
    "float": "float32",
    "double": "float64",
    "half": "float16",
    **debug_types.SCALAR_CLASSES,
}


def parameters(build: Build, entry: Entry, function: ptx.Function | None) -> list[tuple[str, Layout]]:
    written = _as_written(build, entry)
    types = symbols.declaration(entry.symbol).parameters
    if types is None and written is not None:
        types = tuple(spelling for spelling, _ in written)
    if function is None:
        found = [layout_of(spelling) for spelling in types or ()]
        if types is None or not all(layout["size"] for layout in found):
            raise UnsupportedError(
                f"The parameters of {entry.name} are not known: it was linked from machine code alone. "
                "Link its source or its PTX."
            )
    else:
        known = types if types is not None and len(types) == len(function.parameters) else None
        found = [
            _reconcile(layout_of(known[number]) if known else None, each, build.ptx)
            for number, each in enumerate(function.parameters)
        ]
    names = [name for _, name in written] if written and len(written) == len(found) else [""] * len(found)
    return list(zip(names, found, strict=True))


def _as_written(build: Build, entry: Entry) -> list[tuple[str, str]] | None:
    """The type and the name of each parameter, if the source plainly declares one kernel of this name."""
    name = re.escape(symbols.bare_name(entry.name))
    code = lexical.code_of(build.request.source.text)
    lists = re.findall(rf"__global__[^;{{}}]*?\b{name}\s*\(([^()]*)\)\s*\{{", code)
    if len(lists) != 1:
        return None
    knobs = build.request.knobs
    written = []
    for text in split_values(" ".join(lists[0].split())):
        text = re.sub(r"=.*|\b(__restrict__|__restrict|__grid_constant__)\b", "", text).strip()
        if parts := re.fullmatch(r"(.*[\s*&])(\w+)\s*(\[\s*\])?", text):
            spelling = re.sub(r"\w+", lambda word: spell(knobs.get(word[0], word[0])), parts[1].strip())
            written.append((re.sub(r"\s+\*", "*", spelling) + ("*" if parts[3] else ""), parts[2]))
        elif text not in ("", "void"):
            written.append((text, ""))
    return written


def layout_of(spelling: str) -> Layout:
    if pointer := re.fullmatch(r"(.*)\*\s*(?:const)?", spelling):
        return {"spelling": spelling, "size": 8, "align": 8, "target": layout_of(pointer[1])}
    name = " ".join(re.sub(r"\b(const|volatile)\b|\w+::", "", spelling).split())
    layout: Layout = {"spelling": spelling, "size": 0, "const": bool(re.search(r"\bconst\b", spelling))}
    if scalar := _SCALARS.get(name):
        bits = re.search(r"\d+", scalar)
        size = int(bits[0]) // 8 if bits else 1
        return layout | {"scalar": scalar, "size": size, "align": size}
    if name in debug_types.WRAPPERS:
        number, size = debug_types.WRAPPERS[name]
        member = ["storage" if name.endswith("_t") else "x", 0, layout_of(f"uint{8 * size}_t")]
        return layout | {"fields": [member], "wraps": number, "size": size, "align": size}
    if (vector := re.fullmatch(r"(\w+?)([1-4])", name)) and vector[1] in _SCALARS:
        part = layout_of(vector[1])
        size = part["size"] * int(vector[2])
        fields = [[axis, number * part["size"], part] for number, axis in enumerate("xyzw"[: int(vector[2])])]
        align = debug_types.vector_alignment(name, size) or part["size"]
        return layout | {"fields": fields, "size": size, "align": align}
    return layout


def _reconcile(layout: Layout | None, parameter: ptx.Variable, text: str) -> Layout:
    """The PTX decides the size, and its type is used where the C++ type cannot be read."""
    if layout and layout["size"] == parameter.size:
        return layout
    spelling = layout["spelling"] if layout else f".{parameter.type}"
    if parameter.shape:
        return {"spelling": spelling, "size": parameter.size}
    if parameter.size == 8 and _is_address(parameter, text):
        return {"spelling": spelling, "size": 8, "target": {"spelling": "void", "size": 0}}
    family = "float" if parameter.type[0] == "f" else "int"
    return {"spelling": spelling, "size": parameter.size, "scalar": f"{family}{8 * parameter.size}"}


def _is_address(parameter: ptx.Variable, text: str) -> bool:
    if "ptr" in parameter.attributes:
        return True
    load = re.search(rf"(%\w+),\s*\[{re.escape(parameter.name)}\]", text)
    if not load:
        return False
    body = text[load.end() :].partition("\n}\n")[0]
    return re.search(rf"cvta\.to\.global\.u64\s+%\w+,\s*{load[1]}\b|\[{load[1]}\b", body) is not None
