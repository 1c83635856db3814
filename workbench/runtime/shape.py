"""A launch's shape, and the reasons that a kernel or an architecture would refuse it."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.compiler.model import Entry
from workbench.errors import LaunchError
from workbench.runtime.interop import is_symbolic
from workbench.runtime.limits import MAX_THREADS, REGISTERS, WARP, capability, limits, warps_by_registers

Dim3 = tuple[int, int, int]
Dims = int | Sequence[int]

PORTABLE_CLUSTER = 8
_LARGEST_CLUSTER = 16
LARGEST = {"grid": (2**31 - 1, 65535, 65535), "block": (1024, 1024, 64), "cluster": (16, 16, 16)}


@dataclass(frozen=True)
class Shape:
    grid: Dim3
    block: Dim3
    shared: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False
    overlapping: bool = False  # A programmatic dependent launch: it may start before the kernel ahead of it ends.

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)


def cdiv(a: int, b: int) -> int:
    """`a / b` rounded up: how many blocks of `b` cover `a`.

    >>> wb.cdiv(1000, 256)
    4
    """
    if type(a) is not int or type(b) is not int:
        a, b = (each if is_symbolic(each) else operator.index(each) for each in (a, b))
    return -(-a // b)


def dim3(kernel: str, what: str, value: Any) -> Dim3:
    """A grid may be empty. So is one whose size PyTorch is only tracing."""
    least = 0 if what == "grid" else 1
    if type(value) is int and least <= value <= LARGEST[what][0]:
        return value, 1, 1
    try:
        given = value if isinstance(value, tuple | list) else (value,)
        sizes = [size if type(size) is int else least if is_symbolic(size) else operator.index(size) for size in given]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3:
        hint = " For a division that rounds up, use wb.cdiv." if isinstance(value, float) else ""
        raise LaunchError(f"{kernel}: {what} must be one to three whole numbers, not {value!r}.{hint}")
    x, y, z = [*sizes, 1, 1][:3]
    for axis, size, largest in zip("xyz", (x, y, z), LARGEST[what], strict=True):
        if not least <= size <= largest:
            empty = "" if least else ", or 0 for no launch"
            raise LaunchError(f"{kernel}: {what}.{axis} is {size}; it must be from 1 to {largest}{empty}.")
    return x, y, z


def checked_shape(
    entry: Entry,
    arch: str,
    grid: Dims,
    block: Dims,
    shared: int = 0,
    cluster: Dims | None = None,
    cooperative: bool = False,
) -> Shape:
    """The shape, or a `LaunchError` that explains why the driver would refuse it."""
    name = entry.name
    if isinstance(shared, bool) or not hasattr(shared, "__index__") or shared < 0:
        raise LaunchError(f"{name}: shared must be a whole number of bytes, not {shared!r}.")
    shape = Shape(
        dim3(name, "grid", grid),
        dim3(name, "block", block),
        int(shared),
        entry.cluster if cluster is None else dim3(name, "cluster", cluster),
        bool(cooperative) or entry.cooperative,
    )
    if reason := _block_refusal(entry, arch, shape) or _cluster_refusal(entry, arch, shape):
        raise LaunchError(f"{name}: {reason}")
    return shape


def _block_refusal(entry: Entry, arch: str, shape: Shape) -> str | None:
    threads, registers = shape.threads, entry.resources.registers
    if threads > MAX_THREADS:
        return f"a block of {shape.block} is {threads} threads, and the most is {MAX_THREADS}."
    if entry.max_threads is not None and threads > entry.max_threads:
        return f"a block of {threads} threads is more than the {entry.max_threads} of its __launch_bounds__."
    if threads > (most := warps_by_registers(registers) * WARP):
        cap = max(r for r in range(1, registers) if warps_by_registers(r) * WARP >= threads)
        return (
            f"{threads} threads of {registers} registers each do not fit a multiprocessor's {REGISTERS} "
            f"registers. Use at most {most} threads a block, or cap the registers with gpu_max_reg={cap} "
            f"or __launch_bounds__({threads})."
        )
    static, limit = entry.resources.shared_bytes, limits(arch).shared_per_block
    if static + shape.shared > limit:
        return (
            f"{shape.shared} bytes of dynamic shared memory and {static} of static are more than the {limit} "
            f"bytes ({limit // 1024} KiB) that a block can have on {arch}."
        )
    return None


def _cluster_refusal(entry: Entry, arch: str, shape: Shape) -> str | None:
    if shape.cluster is None:
        return None
    if capability(arch) < 90:
        return f"clusters need sm_90 or newer, and this build is for {arch}."
    if entry.cluster not in (None, shape.cluster):
        return f"cluster {shape.cluster} differs from the {entry.cluster} of its __cluster_dims__."
    if math.prod(shape.cluster) > _LARGEST_CLUSTER:
        return f"a cluster of {shape.cluster} is more than {_LARGEST_CLUSTER} blocks."
    if any(size % unit for size, unit in zip(shape.grid, shape.cluster, strict=True)):
        return f"grid {shape.grid} is not a whole number of clusters of {shape.cluster}."
    return None
