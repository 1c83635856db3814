"""A `wgmma` descriptor keeps 18 bits of a shared address, so a kernel's arrays must differ in those bits alone."""

from __future__ import annotations

from workbench import ptx
from workbench.simulator.memory.addresses import round_up

DESCRIPTOR_REACH = 1 << 18
SMALLEST_OPERAND = 128
_ALIGNMENT = 1024  # The period of the widest swizzle.

Key = tuple[str, ptx.Span] | None  # A declaration; None is the dynamic array.


def arrays_of(module: ptx.Module, kernel: ptx.Function) -> list[ptx.Variable]:
    """The static shared arrays that a kernel can reach, and that could hold a matrix."""
    reached = module.reachable(kernel)
    inner = (s for item in reached if isinstance(item, ptx.Function) and item.body for s in item.body.walk())
    variables = (each for each in (*reached, *inner) if isinstance(each, ptx.Variable))
    return [each for each in variables if each.space == "shared" and each.size >= SMALLEST_OPERAND]


def offsets(module: ptx.Module) -> dict[Key, int]:
    """Each array lies above those before it in every kernel that has it, and the dynamic one above them all."""
    kernels = [arrays_of(module, kernel) for kernel in module.kernels.values()]
    ends, placed = [0] * len(kernels), dict[Key, int]()
    for array in sorted({each for arrays in kernels for each in arrays}, key=lambda each: (each.span, each.name)):
        users = [number for number, arrays in enumerate(kernels) if array in arrays]
        placed[array.name, array.span] = start = max(ends[number] for number in users)
        for number in users:
            ends[number] = start + round_up(array.size, _ALIGNMENT)
    return placed | {None: max(ends, default=0)}
