"""The device tables of a guarded module: the host writes the extents, and reads back any failure."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources

from workbench.compiler.bounds.message import NULL_BYTES, Target, Verb

ARGUMENTS = "__wb_arguments"
SHARED = "__wb_shared"
VARIABLES = "__wb_variables"
FAILURE = "__wb_failure"
UNCHECKED = "__wb_unchecked"
STRIKES = "__wb_strikes"

SHARED_OFFSET_BITS = 24
MAX_FAILURES = 1 << 16  # A thread is stopped after this many loop iterations with a failure.
_STRIKE_SLOTS = 1021
_NO_THREAD = 2**64 - 1

Region = tuple[int, int]  # A start and a size.
ANY_MEMORY: Region = NULL_BYTES, 2**57 - NULL_BYTES


@dataclass(frozen=True)
class Site:
    """One test in the code. It is against `name` in `space`, or with no space against every array."""

    line: int | None
    verb: Verb
    space: str | None = None
    name: str = ""
    itemsize: int = 1  # Of the access, for an array whose own elements are not known.


@dataclass(frozen=True)
class Failure:
    """`offset` is from the start of the site's array, or else an address: in shared memory, if `in_shared`."""

    block: int
    thread: int
    site: Site
    offset: int
    in_shared: bool


@dataclass(frozen=True)
class Tables:
    """`arrays` describes variables by symbol; `shared` and `variables` are the symbols in those two tables."""

    pointer_count: int
    sites: tuple[Site, ...]
    arrays: Mapping[str, Target]
    shared: tuple[str, ...]
    variables: tuple[str, ...]
    foreign_global: bool  # The code has its own sources of addresses that no table lists, such as malloc.
    foreign_shared: bool

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes of each table, by symbol. No table may be empty."""
        return {
            ARGUMENTS: 16 * (self.pointer_count + 1),
            SHARED: 16 * (len(self.shared) + 1),
            VARIABLES: 16 * (len(self.variables) + 1),
            FAILURE: 64,
            UNCHECKED: len(self.sites) + 1,
            STRIKES: 4 * _STRIKE_SLOTS,
        }

    def support(self, argument_space: str, clusters: bool) -> str:
        """The PTX that declares the tables, and the functions that use them."""
        regions = [f"generic({symbol}), {self.arrays[symbol].size}" for symbol in self.variables]
        values = {
            "ARGUMENT_SPACE": argument_space,
            "ARGUMENT_COUNT": self.pointer_count,
            "ARGUMENT_WORDS": self.sizes[ARGUMENTS] // 8,
            "SHARED_COUNT": len(self.shared),
            "SHARED_WORDS": self.sizes[SHARED] // 8,
            "SHARED_WINDOW": "shared::cluster" if clusters else "shared",
            "VARIABLE_COUNT": len(self.variables),
            "VARIABLE_WORDS": self.sizes[VARIABLES] // 8,
            "VARIABLE_REGIONS": ", ".join([*regions, "0, 0"]),
            "SITE_COUNT": self.sizes[UNCHECKED],
            "LOWEST_ADDRESS": ANY_MEMORY[0],
            "ADDRESS_RANGE": ANY_MEMORY[1],
        }
        text = resources.files(__package__).joinpath("support.ptx").read_text(encoding="utf-8")
        return re.sub("|".join(values), lambda found: str(values[found[0]]), text)

    def before(self, regions: Sequence[Region], foreign: bool) -> dict[str, bytes]:
        """By symbol, what to write ahead of a launch. `foreign`: its arguments may hold addresses of their own."""
        words = [foreign or self.foreign_global, self.foreign_shared, *(word for each in regions for word in each)]
        values = {
            ARGUMENTS: struct.pack(f"<{len(words)}Q", *words),
            FAILURE: struct.pack("<8Q", *[_NO_THREAD] * 7, MAX_FAILURES),
        }
        written = (symbol for symbol in self.sizes if symbol != VARIABLES)
        return {symbol: values.get(symbol, b"").ljust(self.sizes[symbol], b"\0") for symbol in written}

    def failure(self, data: bytes) -> Failure | None:
        rank, *words, _ = struct.unpack("<8Q", data)
        if rank == _NO_THREAD:
            return None
        offset, code = struct.unpack("<qI", struct.pack("<6H", *(word & 0xFFFF for word in words)))
        return Failure(rank // 1024, rank % 1024, self.sites[code // 2 - 1], offset, bool(code & 1))

    def let_through(self, data: bytes) -> list[Site]:
        return [site for site, flag in zip(self.sites, data[1:], strict=True) if flag]


def site_code(position: int) -> int:
    """The device's number for `Tables.sites[position]`. Zero means no site, and the low bit marks shared memory."""
    return 2 * (position + 1)


def regions_in(data: bytes) -> list[Region]:
    return [(start, size) for start, size in struct.iter_unpack("<QQ", data)]
