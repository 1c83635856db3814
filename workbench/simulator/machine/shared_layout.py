"""A `wgmma` descriptor keeps 18 bits of a shared address, so a kernel that has one needs its arrays packed in those."""

from __future__ import annotations

import functools

from workbench import ptx
from workbench.simulator.memory.addresses import round_up

DESCRIPTOR_REACH = 1 << 18
GAP = 1024  # The period of the widest swizzle. So many bytes between two arrays catch a small overrun.
_SMALLEST_OPERAND = 128

Key = tuple[str, ptx.Span] | None  # A declaration; None is the dynamic array.


@functools.lru_cache(maxsize=64)
def arrays_of(module: ptx.Module, kernel: str) -> frozenset[ptx.Variable]:
    """The static shared arrays that a kernel can reach, and that could hold a matrix."""
    reached = module.reachable(module.kernels[kernel])
    inner = (s for item in reached if isinstance(item, ptx.Function) and item.body for s in item.body.walk())
    variables = (each for each in (*reached, *inner) if isinstance(each, ptx.Variable))
    return frozenset(each for each in variables if each.space == "shared" and each.size >= _SMALLEST_OPERAND)


def offsets(module: ptx.Module) -> dict[Key, int]:
    """Each array lies above those before it in every kernel that has it, and the dynamic one above them all."""
    kernels = [arrays_of(module, kernel) for kernel in module.kernels]
    ends, placed = [GAP] * len(kernels), dict[Key, int]()
    for array in sorted(frozenset().union(*kernels), key=lambda each: (each.span, each.name)):
        users = [number for number, arrays in enumerate(kernels) if array in arrays]
        placed[array.name, array.span] = start = max(ends[number] for number in users)
        for number in users:
            ends[number] = start + round_up(array.size, GAP) + GAP
    dynamic = (end for end, kernel in zip(ends, module.kernels, strict=True) if has_dynamic(module, kernel))
    return placed | {None: max(dynamic, default=GAP)}


@functools.lru_cache(maxsize=64)
def has_dynamic(module: ptx.Module, kernel: str) -> bool:
    variables = (each for each in module.reachable(module.kernels[kernel]) if isinstance(each, ptx.Variable))
    return any(each.space == "shared" and not each.size for each in variables)
