"""The pass that multiplies by a factor, and its tuned knobs. `kernels/stack.cuh` says what a stack is."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from workbench.ops.factors import Factor
from workbench.ops.passes import Pass, Problem, Variant, share_of, sign_knobs, tile_knobs, transform_passes
from workbench.ops.tiles import Method, Tile
from workbench.runtime import cdiv
from workbench.runtime.limits import capability, limits

_WARP, _MOST_WARPS = 32, 16
_SUM_BYTES = 176  # Of the sums that a thread holds at once.
_STRIDED_BYTES = 24 << 10  # Of a stack that is a part of a wider matrix.
# The sums of a larger factor outgrow the instruction cache. The more warps share each fetch, the faster they go.
_LONG_CODE_FROM = 112
_SMALLEST_BYTES = 8 << 10
_LARGE_BYTES = 100 << 10  # Few such stacks share a multiprocessor, so each thread may have more registers.
_AHEAD_BYTES = 2 << 20  # Wider elements keep memory busy by themselves, and lose by a prefetch.


@dataclass(frozen=True)
class Stack:
    """`matrices` of `order` rows, each of 2^`width_bits` elements, and how a block shares them out."""

    method: Method
    order: int
    width_bits: int
    matrices: int
    reg_bits: int
    warps: int
    max_registers: int
    vector: int = 0  # On tensor cores: the columns that a lane holds.
    outputs: int = 0  # Otherwise: the rows of the result that a thread sums.

    @property
    def tile_bits(self) -> int:
        return max(self.width_bits, self.reg_bits + 5)

    @property
    def size(self) -> int:
        return self.matrices * self.order << self.width_bits

    @property
    def tiles(self) -> int:
        return cdiv(self.size, 1 << self.tile_bits)

    @property
    def shared(self) -> int:
        return self.tiles << (self.tile_bits + self.method.word_bits)


def _on_tensor_cores(method: Method, order: int, width_bits: int) -> Stack:
    """Each warp takes one group of columns, so that none idles while the others multiply by the factor."""
    vector = 8 if order <= 64 else 4
    columns = max(1 << width_bits, 256 if order <= 40 else 128 if order <= 64 else 64)
    reg_bits, warps = 5 if width_bits <= 10 else 6, min(columns // (8 * vector), _MOST_WARPS)
    registers = 128 if order <= 176 or warps > 8 else 192
    return Stack(method, order, width_bits, columns >> width_bits, reg_bits, warps, registers, vector=vector)


def _by_sums(method: Method, order: int, width_bits: int) -> Stack:
    """There is a warp for each tile, with few registers: the loads are narrow, so it takes many to fill the bus."""
    outputs = cdiv(order, cdiv(order, _SUM_BYTES >> method.word_bits))
    row_bytes = order << method.word_bits
    columns = max(1 << width_bits, _WARP, 1 << (cdiv(_SMALLEST_BYTES, row_bytes) - 1).bit_length())
    if order > _LONG_CODE_FROM:
        room = limits(method.arch).shared_per_block * 7 // 8 // row_bytes
        columns = max(columns, min(256 if method.widened else 128, 1 << room.bit_length() >> 1))
    alone = columns * row_bytes > _LARGE_BYTES and method.engine == "butterfly" and not method.widened
    reg_bits = 7 - method.word_bits + alone
    warps = min(1 << (cdiv(order * columns, _WARP << reg_bits) - 1).bit_length(), _MOST_WARPS)
    light = outputs << method.word_bits <= 128 and method.engine == "butterfly" and not alone
    return Stack(
        method, order, width_bits, columns >> width_bits, reg_bits, warps, 64 if light else 128, outputs=outputs
    )


def stack_for(method: Method, order: int, width_bits: int, strided: bool = False) -> Stack:
    stack = (_on_tensor_cores if method.engine == "tensor" else _by_sums)(method, order, width_bits)
    stack = dataclasses.replace(stack, matrices=1) if strided else stack
    if (tile_warps := 1 << (stack.tile_bits - stack.reg_bits - 5)) > 1:  # They meet at the block's barriers.
        together = math.gcd(stack.tiles, max(stack.warps // tile_warps, 1))
        return dataclasses.replace(stack, warps=together * tile_warps)
    return stack


def _fits(stack: Stack) -> bool:
    return stack.shared <= limits(stack.method.arch).shared_per_block and stack.warps <= _MOST_WARPS


def whole_stack(method: Method, order: int, problem: Problem) -> Stack | None:
    """The stack of whole transforms, if a block can hold one. `problem` is the part that is a power of two."""
    if problem.inner.bit_count() != 1:
        return None
    stack = stack_for(method, order, problem.bits + problem.inner.bit_length() - 1)
    return stack if _fits(stack) else None


def _strided_stack(method: Method, order: int, width: int) -> Stack:
    wanted = min((_STRIDED_BYTES // (order << method.word_bits)).bit_length() - 1, (width - 1).bit_length(), 10)
    return stack_for(method, order, max(wanted, 6 if method.engine == "tensor" else 5), strided=True)


def _words(factor: Factor) -> str:
    """The factor as `kernels/stack.cuh` declares it."""
    negative = np.pad(factor.matrix < 0, ((0, 0), (0, -factor.order % 32)))
    words = np.packbits(negative.reshape(-1, 16, 2).transpose(0, 2, 1), axis=-1, bitorder="little")
    return ", ".join(map(hex, np.frombuffer(words.tobytes(), "<u4")))


def stack_pass(stack: Stack, factor: Factor, problem: Problem, scale: float, slices: int, strided: bool) -> Pass:
    """If `strided`, it multiplies by the factor and transforms nothing else."""
    method, width = stack.method, problem.inner << problem.bits
    matrices, first_bit = problem.outer // factor.order, 0 if strided else problem.inner.bit_length() - 1
    column_bits = stack.width_bits if strided else stack.tile_bits
    tile = Tile(stack.tile_bits, column_bits, first_bit, 0 if strided else stack.width_bits)
    stack_bytes = stack.size * method.element.size
    prefetches = capability(method.arch) == 90 and not strided and method.element.size == 2
    prefetches &= method.engine == "tensor" or factor.order <= _LONG_CODE_FROM
    knobs = tile_knobs(tile, stack.reg_bits, stack.max_registers) | {
        "ALIGNED": problem.aligned and (width if strided else problem.size) * method.element.size % 16 == 0,
        "WHOLE": False,
        "AHEAD": _AHEAD_BYTES // stack_bytes if prefetches else 0,
        **sign_knobs(problem.signs, factor.order * width),
        "ORDER": factor.order,
        "WIDTH_BITS": stack.width_bits,
        "MATRICES": stack.matrices,
        "STRIDED": strided,
        "WARPS": stack.warps,
    }
    if method.engine == "tensor":
        knobs["PACKED"] = strided or stack.matrices > 1 or problem.inner > 1
        knobs["KEEP_REST"] = method.keeps_rest(tile)
        knobs["VECTOR"] = stack.vector
    else:
        knobs |= {"SLICES": slices if method.engine == "sliced" else 0, "OUTPUTS": stack.outputs}
    name, defines = "factor_mma" if method.engine == "tensor" else "factor_sums", (("FACTOR_WORDS", _words(factor)),)
    return Pass(
        Variant(f"{name}.cu", f"fwt_{name}<{method.element.name}>", tuple(knobs.items()), defines=defines),
        matrices * cdiv(width, 1 << stack.width_bits) if strided else cdiv(matrices, stack.matrices),
        stack.warps * _WARP,
        stack.shared,
        (matrices, width, scale, None),
    )


def factored_passes(
    method: Method, factor: Factor, problem: Problem, scale: float, slices: int | None = None
) -> tuple[Pass, ...]:
    """`problem` is the part that is a power of two, so its `outer` counts the factor's rows too."""
    slices = slices or method.element.slices
    if stack := whole_stack(method, factor.order, problem):
        return (stack_pass(stack, factor, problem, scale, slices, strided=False),)
    stack = _strided_stack(method, factor.order, problem.inner << problem.bits)
    share = share_of(scale, (factor.order - 1).bit_length()) if problem.bits else scale
    first = stack_pass(stack, factor, problem, share, slices, strided=True)
    return (first, *transform_passes(method, problem, scale / share, slices)) if problem.bits else (first,)
