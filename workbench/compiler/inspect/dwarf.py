"""The tree of debugging entries in a debug build's PTX.

The sections are assembler text, with labels where an object file would have addresses, so ELF readers are of
no use. Only the structure is read here; `debug_types` gives it meaning.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from workbench import ptx

_DATA = re.compile(r"\.b(8|16|32|64)\s+([^\n/]+)|^\s*([\w$]+):", re.MULTILINE)

# Forms, by their numbers in the DWARF standard.
_FIXED = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x10: 4, 0x17: 4, 0x20: 8}
_UNIT_REFERENCES = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}
_BLOCKS = {0x03: 2, 0x04: 4, 0x0A: 1}
_STRING, _STRING_POINTER, _SIGNED, _UNSIGNED, _PRESENT = 0x08, 0x0E, 0x0D, 0x0F, 0x19
_COUNTED_BLOCKS = (0x09, 0x18)


@dataclass(eq=False)
class Node:
    """`label` is the first label among its attributes: the symbol, for a variable."""

    tag: int
    attributes: dict[int, Any]
    label: str | None
    children: list[Node] = field(default_factory=list)


class _Section:
    def __init__(self, module: ptx.Module, name: str) -> None:
        self.data = bytearray()
        self.uses: dict[int, str] = {}
        self.labels: dict[str, int] = {}
        self.at = 0
        for bits, values, label in _DATA.findall(module.sections.get(name, "")):
            if label:
                self.labels[label] = len(self.data)
                continue
            size = int(bits) // 8
            for value in values.split(","):
                try:
                    number = int(value, 0)
                except ValueError:
                    self.uses[len(self.data)], number = value.strip(), 0
                self.data += (number % (1 << 8 * size)).to_bytes(size, "little")

    def take(self, size: int) -> bytes:
        self.at += size
        return bytes(self.data[self.at - size : self.at])

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def leb128(self, signed: bool = False) -> int:
        value, size = read_leb128(self.data, self.at)
        self.at += size
        return value - (1 << 7 * size) if signed and value >> (7 * size - 1) else value

    def string(self) -> str:
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode(errors="replace")


def read_leb128(data: bytes | bytearray, at: int) -> tuple[int, int]:
    """The value, and the bytes that it took."""
    value = size = 0
    while True:
        value |= (data[at + size] & 0x7F) << 7 * size
        size += 1
        if data[at + size - 1] < 0x80:
            return value, size


def _abbreviations(section: _Section) -> dict[int, tuple[int, bool, list[tuple[int, int]]]]:
    table = {}
    while code := section.leb128():
        tag, has_children = section.leb128(), bool(section.fixed(1))
        table[code] = (tag, has_children, list(iter(lambda: (section.leb128(), section.leb128()), (0, 0))))
    return table


def _value(info: _Section, strings: _Section, form: int) -> Any:
    if form == _STRING:
        return info.string()
    if form == _STRING_POINTER:
        label, _, offset = info.uses.get(info.at, "").partition("+")
        strings.at = strings.labels.get(label, 0) + int(offset or 0) + info.fixed(4)
        return strings.string()
    if size := _FIXED.get(form) or _UNIT_REFERENCES.get(form):
        return info.fixed(size)
    if form in _BLOCKS or form in _COUNTED_BLOCKS:
        return info.take(info.fixed(_BLOCKS[form]) if form in _BLOCKS else info.leb128())
    if form in (_SIGNED, _UNSIGNED):
        return info.leb128(signed=form == _SIGNED)
    if form == _PRESENT:
        return True
    raise ValueError(f"DWARF form {form:#x} is not known")


def read(module: ptx.Module) -> dict[int, Node]:
    """The entries of the module's one compilation unit, by the offset that others refer to them with."""
    info, strings = _Section(module, "debug_info"), _Section(module, "debug_str")
    if not info.data:
        return {}
    table = _abbreviations(_Section(module, "debug_abbrev"))
    end = min(info.fixed(4) + 4, len(info.data))
    info.take(6 if info.fixed(2) >= 5 else 5)  # After the version: the table's offset and the size of an address.
    nodes: dict[int, Node] = {}
    parents: list[Node] = []
    while (offset := info.at) < end:
        if not (code := info.leb128()):
            del parents[-1:]
            continue
        tag, has_children, layout = table[code]
        attributes = {name: _value(info, strings, form) for name, form in layout}
        label = next((info.uses[at] for at in range(offset, info.at) if at in info.uses), None)
        nodes[offset] = node = Node(tag, attributes, label)
        if parents:
            parents[-1].children.append(node)
        if has_children:
            parents.append(node)
    return nodes
