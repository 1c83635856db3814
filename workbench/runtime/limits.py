"""What a multiprocessor of each architecture can hold, and the occupancy that follows. It needs no GPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from workbench.compiler.model import Resources

WARP = 32
MAX_THREADS = 1024
REGISTERS = 65536
FREE_SHARED = 48 * 1024  # A block's shared memory, unless its kernel opts in to more.

_PARTITIONS = 4  # Each holds a quarter of the register file, and a warp lives in one.
_REGISTER_UNIT = 256

Limiter = Literal["threads", "blocks", "registers", "shared memory", "launch bounds"]


@dataclass(frozen=True)
class Limits:
    threads: int
    blocks: int
    shared_kib: int
    shared_reserved: int = 1024  # What the system takes of each block's shared memory.
    shared_unit: int = 128
    opt_in: bool = True  # Whether a block can have more than 48 KiB of it.

    @property
    def shared_per_block(self) -> int:
        return self.shared_kib * 1024 - self.shared_reserved if self.opt_in else FREE_SHARED


# As in CCCL's arch_traits.h.
_LIMITS = {
    **{
        number: Limits(2048, 32, kib, shared_reserved=0, shared_unit=256, opt_in=False)
        for number, kib in {50: 64, 52: 96, 53: 64, 61: 96, 62: 64}.items()
    },
    70: Limits(2048, 32, 96, shared_reserved=0, shared_unit=256),
    75: Limits(1024, 16, 64, shared_reserved=0, shared_unit=256),
    80: Limits(2048, 32, 164),
    86: Limits(1536, 16, 100),
    87: Limits(1536, 16, 164),
    88: Limits(1536, 16, 100),
    89: Limits(1536, 24, 100),
    90: Limits(2048, 32, 228),
    100: Limits(2048, 32, 228),
    107: Limits(1024, 16, 228),
    110: Limits(1536, 24, 228),
    120: Limits(1536, 24, 100),
}


@dataclass(frozen=True)
class Occupancy:
    """`blocks` of `block` threads fit on a multiprocessor, which is `warps` of its `max_warps`."""

    block: int
    blocks: int
    warps: int
    max_warps: int
    limiter: Limiter

    @property
    def fraction(self) -> float:
        return self.warps / self.max_warps


def capability(arch: str) -> int:
    """90 for `sm_90a`."""
    return int(arch.removeprefix("sm_").rstrip("af"))


def limits(arch: str) -> Limits:
    """An architecture that is not listed is taken to be like the nearest one before it."""
    return _LIMITS[max((known for known in _LIMITS if known <= capability(arch)), default=min(_LIMITS))]


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def warps_by_registers(registers: int) -> int:
    """How many warps of threads with this many registers fit the register file."""
    return REGISTERS // _PARTITIONS // round_up(max(registers, 1) * WARP, _REGISTER_UNIT) * _PARTITIONS


def occupancy(
    arch: str, resources: Resources, block: int, shared: int = 0, max_threads: int | None = None
) -> Occupancy:
    """The theoretical occupancy, with the largest shared-memory carve-out."""
    sm = limits(arch)
    warps = round_up(block, WARP) // WARP
    shared_bytes = round_up(resources.shared_bytes + shared + sm.shared_reserved, sm.shared_unit)
    fits: dict[Limiter, int] = {
        "threads": sm.threads // WARP // warps if block <= MAX_THREADS else 0,
        "blocks": sm.blocks,
        "registers": warps_by_registers(resources.registers) // warps,
        "shared memory": sm.shared_kib * 1024 // max(shared_bytes, 1),
    }
    if max_threads is not None and block > max_threads:
        fits["launch bounds"] = 0
    limiter = min(fits, key=fits.__getitem__)
    return Occupancy(block, fits[limiter], fits[limiter] * warps, sm.threads // WARP, limiter)
