"""The message for an out-of-bounds access, shared by the GPU's check and the simulator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from workbench.compiler.model import Source
from workbench.errors import OutOfBoundsError

Verb = Literal["reads", "writes", "updates"]  # The last is for atomics.
Kind = Literal["argument", "shared array", "variable", "local memory"]

KINDS: dict[str, Kind] = {"shared": "shared array", "local": "local memory"}  # By state space; else a variable.
NULL_BYTES = 1 << 20  # An address below this is taken to come from a null pointer.


@dataclass(frozen=True)
class Target:
    """The memory that an access was meant for: `size` bytes, counted in elements of `itemsize`."""

    kind: Kind
    name: str
    size: int
    itemsize: int = 1


def out_of_bounds(
    *,
    kernel: str,
    line: int | None,
    block: tuple[int, int, int],
    thread: tuple[int, int, int],
    verb: Verb,
    target: Target | None,
    offset: int,
    source: Source | None = None,
) -> OutOfBoundsError:
    """`offset` is in bytes from the target's start; with no target, it is the address itself."""
    name, index, extent = None, None, None
    if target is None:
        where = "through a null pointer" if 0 <= offset < NULL_BYTES else "outside every array"
        what = f"address {offset % 2**64:#x}, {where}"
    else:
        name, extent = target.name, target.size // target.itemsize
        # A wide access may start inside: its first element outside is the one to name.
        index = offset // target.itemsize if offset < 0 else max(offset // target.itemsize, extent)
        if target.kind == "local memory":
            what = f"byte {index} of its local arrays, which have {extent} bytes in all"
        else:
            what = f"{name}[{index}], and the {target.kind} {name} has {extent} element{'s' * (extent != 1)}"
            if target.kind == "shared array" and not extent:
                what += ". Its size comes from the launch: give it in bytes, as shared="
    place = kernel if line is None else f"{kernel}, line {line}"
    message = f"{place}: thread {thread} of block {block} {verb} {what}.{quote_line(source, line)}"
    error = OutOfBoundsError(
        message, kernel=kernel, line=line, block=block, thread=thread, argument=name, index=index, extent=extent
    )
    vars(error)["address"] = None if target else offset % 2**64
    return error


def quote_line(source: Source | None, line: int | None) -> str:
    if source is None or line is None:
        return ""
    lines = source.text.split("\n")
    at = line - source.first_line
    return f"\n{line:5} | {lines[at].strip()[:160]}" if 0 <= at < len(lines) else ""
