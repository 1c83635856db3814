"""Which memory an instruction touches, and which instructions cannot be guarded."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from workbench import ptx
from workbench.compiler.bounds.message import Verb

_VERBS: dict[str, Verb] = {"ld": "reads", "ldu": "reads", "st": "writes", "atom": "updates", "red": "updates"}
_SPACES = ("global", "shared", "const", "local", "param")
_USED_BYTES = re.compile(r"used_bytes_mask\s+(\w+)")
_FRAGMENT_BITS = {"s4": 4, "u4": 4, "b1": 1}

# By the start of the mnemonic. Either the address is not an operand that a guard can test, or skipping the
# operation would deadlock the threads that wait for it.
_UNGUARDABLE = {
    r"(tex|tld4)\.": "texture reads",
    r"su(ld|st|red)\.": "surface accesses",
    r"cp(\.reduce)?\.async\.bulk\.tensor|tensormap\.": "tensor-map copies",
    r"cp(\.reduce)?\.async\.bulk\..*multicast": "multicast copies",
    r"wgmma\.mma_async": "the operands of wgmma",
    r"tcgen05\.(cp|mma|ld|st)\b": "tcgen05 operations",
    r"mbarrier\.init": "mbarrier objects",
    r"(st|red)\.(async|bulk)": "asynchronous stores",
    r"multimem\.": "multimem accesses",
}
_ANY_UNGUARDABLE = re.compile("|".join(f"(?P<n{number}>{pattern})" for number, pattern in enumerate(_UNGUARDABLE)))


@dataclass(frozen=True)
class MatrixTile:
    """A matrix in memory: `lines` rows or columns of `length` elements, `stride` elements apart."""

    lines: int
    length: int
    bits: int
    stride: ptx.Operand


@dataclass(frozen=True)
class Access:
    """`space` is None for a generic address, and `itemsize` where the instruction names no type."""

    address: ptx.Address
    space: str | None
    verb: Verb
    width: ptx.Operand | MatrixTile  # In bytes. For a copy's source, it may be the predicate that turns the read off.
    itemsize: int | None = None
    lanes: int = 32  # Higher lanes' addresses are not used.
    by_warp: bool = False  # The warp must run the instruction or skip it as one.


def unguardable(instruction: ptx.Instruction) -> str | None:
    """The name of this kind of access, for a note, if it cannot be guarded."""
    found = _ANY_UNGUARDABLE.match(instruction.mnemonic)
    return list(_UNGUARDABLE.values())[int(found.lastgroup[1:])] if found and found.lastgroup else None


def spaces(instruction: ptx.Instruction) -> list[str]:
    named = (modifier.partition("::")[0] for modifier in instruction.modifiers)
    return [space for space in named if space in _SPACES]


def itemsize(instruction: ptx.Instruction) -> int:
    return next((ptx.TYPE_BYTES[each] for each in reversed(instruction.modifiers) if each in ptx.TYPE_BYTES), 1)


def used_bytes(statement: ptx.Statement) -> int | None:
    """The compiler may widen a load past its array, and then a `.pragma` before it lists the bytes used."""
    if isinstance(statement, ptx.Directive) and (found := _USED_BYTES.search(" ".join(statement.arguments))):
        return int(found[1], 0)
    return None


def accesses(instruction: ptx.Instruction, used: int | None = None) -> list[Access]:
    """`used` has a bit for each byte that matters, if not all do."""
    addresses = [operand for operand in instruction.operands if isinstance(operand, ptx.Address)]
    if not addresses or unguardable(instruction):
        return []
    opcode, modifiers = instruction.opcode, instruction.modifiers
    space = next(iter(spaces(instruction)), None)
    if opcode in _VERBS and space != "param":
        return [_plain(instruction, addresses[0], space, used)]
    if opcode in ("ldmatrix", "stmatrix"):
        rows = (16 if "m16n16" in modifiers else 8) * next(int(each[1]) for each in modifiers if each[0] == "x")
        verb: Verb = "reads" if opcode == "ldmatrix" else "writes"
        return [Access(addresses[0], space, verb, ptx.Integer(16), itemsize(instruction), rows, by_warp=True)]
    if opcode == "wmma":
        return [_fragment(instruction, addresses[0], space)]
    if opcode == "cp" and len(addresses) > 1:
        return _copy(instruction, *addresses[:2])
    return []


def _plain(instruction: ptx.Instruction, address: ptx.Address, space: str | None, used: int | None) -> Access:
    size = itemsize(instruction)
    count = next((int(each[1:]) for each in instruction.modifiers if each in ("v2", "v4", "v8")), 1)
    data = instruction.operands[instruction.opcode in ("st", "red")]
    items = data.items if count > 1 and isinstance(data, ptx.Vector) else (data,) * count
    sinks = [instruction.opcode != "atom" and item == ptx.Name("_") for item in items]
    mask = used or sum((2**size - 1) << number * size for number, sink in enumerate(sinks) if not sink) or 1
    first = (mask & -mask).bit_length() - 1
    start = replace(address, offset=address.offset + first)
    return Access(start, space, _VERBS[instruction.opcode], ptx.Integer(mask.bit_length() - first), size)


def _fragment(instruction: ptx.Instruction, address: ptx.Address, space: str | None) -> Access:
    modifiers = instruction.modifiers
    m, n, k = map(int, next(filter(None, (re.fullmatch(r"m(\d+)n(\d+)k(\d+)", each) for each in modifiers))).groups())
    rows, columns = (m, k) if "a" in modifiers else (k, n) if "b" in modifiers else (m, n)
    lines, length = (rows, columns) if "row" in modifiers else (columns, rows)
    bits = next((_FRAGMENT_BITS[each] for each in modifiers if each in _FRAGMENT_BITS), 8 * itemsize(instruction))
    stride = instruction.operands[2] if len(instruction.operands) > 2 else ptx.Integer(length)
    verb: Verb = "reads" if "load" in modifiers else "writes"
    return Access(address, space, verb, MatrixTile(lines, length, bits, stride), max(bits // 8, 1), by_warp=True)


def _copy(instruction: ptx.Instruction, target: ptx.Address, source: ptx.Address) -> list[Access]:
    """`cp.async` may read less than it writes, or nothing; it fills the rest with zeros."""
    modifiers = instruction.modifiers
    to_space, from_space = spaces(instruction)[:2]
    size, *rest = instruction.operands[2:]
    rest = [] if "bulk" in modifiers else rest[: len(rest) - ("L2::cache_hint" in modifiers)]
    return [
        Access(source, from_space, "reads", rest[0] if rest else size),
        Access(target, to_space, "updates" if "reduce" in modifiers else "writes", size),
    ]
