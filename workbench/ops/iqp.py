"""`wb.iqp_encode`: the state that an IQP circuit makes of a vector of angles."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.errors import LaunchError, OptionError
from workbench.ops import library, operands
from workbench.ops.library import BuiltPass
from workbench.ops.operands import DType, Workspace
from workbench.ops.passes import (
    Pass,
    Problem,
    Variant,
    cheapest_tiles,
    choose_method,
    tile_knobs,
    transform_passes,
)
from workbench.ops.shortcuts import Shortcuts
from workbench.ops.tiles import ELEMENTS, Method, Tile
from workbench.options import Options
from workbench.runtime import ArrayView, cdiv
from workbench.runtime.binding.dtypes import is_float
from workbench.runtime.limits import capability, limits

MAX_QUBITS = 30
METHODS = ("iqp", "iqp-z")

_FEWEST_FACTORED = 8  # Fewer qubits do not fill a warp, so samples share a tile.
_SHARED_TILE_BITS = 11
_TABLE_BYTES = 16 << 10  # Room for the kernel's angles and shared terms.
_FULL_RATE_FP64 = (80, 90, 100)
_FEWEST_FOR_MMA = 3  # Folded qubits that fill the depth of one mma.
_RESIDENT_DOUBLES = 132 << 14  # In the tiles that an H100 works on at once.
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# The time of the first pass in copies of the state, by the number of folded qubits. See kernels/iqp.cu.
_FOLDING_COST = (0.7, 0.78, 0.88, 1.1, 1.5)
_LARGE_TILE_COST = 0.18
# The same for kernels/iqp_mma.cu, by the tile's bits and the folded qubits, with a share for its slower start.
_MMA_COST = {(12, 3): 0.8, (13, 3): 0.79, (13, 4): 0.81, (14, 4): 0.88, (13, 5): 0.96, (14, 5): 1.04}

_shortcuts = Shortcuts()


def parameter_count(qubits: int, method: str) -> int:
    return qubits * (qubits + 1) // 2 if method == "iqp" else qubits


def _first_passes(method: Method, qubits: int) -> Iterator[tuple[float, int, int]]:
    """The cost, the tile's bits and the folded qubits of each first pass that the card can run."""
    shared = limits(method.arch).shared_per_block
    room = (shared - _TABLE_BYTES).bit_length() - 1 - method.word_bits
    slow_arithmetic = method.element.size == 8 and capability(method.arch) not in _FULL_RATE_FP64
    for bits in {min(qubits + 1, room, largest) for largest in (13, 14)}:
        for folded in range(min(qubits + 1 - bits, 0 if slow_arithmetic else len(_FOLDING_COST) - 1) + 1):
            if not _folds_by_mma(method, folded):
                yield _FOLDING_COST[folded] + (_LARGE_TILE_COST if bits + method.word_bits == 17 else 0), bits, folded
    for (bits, folded), cost in _MMA_COST.items():
        # The tile, the column terms and the split angles.
        fits = (8 << bits) + (1024 << folded) + 16 * parameter_count(qubits, "iqp") <= shared
        if _folds_by_mma(method, folded) and not slow_arithmetic and fits and bits + folded <= qubits + 1:
            yield cost, bits, folded


def _first_pass(method: Method, qubits: int) -> tuple[Tile, int]:
    """The tile and the number of folded qubits that make the whole encoding cheapest."""
    if qubits < _FEWEST_FACTORED:
        return Tile(_SHARED_TILE_BITS, _SHARED_TILE_BITS, 1, 1 + qubits), 0
    choices = []
    for cost, bits, folded in _first_passes(method, qubits):
        left = qubits + 1 - bits - folded
        choices.append((cost + (cheapest_tiles(method, left, 1 << (bits + folded))[0] if left else 0), bits, folded))
    _, bits, folded = min(choices)
    return Tile(bits, bits, 1, bits), folded


def _folds_by_mma(method: Method, folded: int) -> bool:
    return method.element.size == 8 and folded >= _FEWEST_FOR_MMA


def _thread_share(method: Method, tile: Tile, folded: int) -> tuple[int, int]:
    """REG_BITS and MAX_REGS. The more amplitudes a thread makes, the fewer sincos calls each one costs."""
    if _folds_by_mma(method, folded):
        return (6, 255) if method.engine != "sliced" else (5, 255 if tile.bits < 14 else 128)
    if tile.end_bit <= _FEWEST_FACTORED + 1:
        return 4, 128
    if tile.bits < 13 or method.engine == "sliced":
        return 5, 128
    return 6, 128 if method.element.size == 4 else 255 if folded or tile.bits > 13 else 168


def _rounds(tiles: int, tile: Tile, folded: int) -> int:
    """The tiles for each block of `iqp_mma.cu`. Its start takes as long as one, and too few blocks idle the card."""
    resident = _RESIDENT_DOUBLES >> tile.bits
    return min((1 << bits for bits in range(folded + 1)), key=lambda each: cdiv(tiles, each * resident) * (each + 1))


def plan(
    batch: int,
    qubits: int,
    encoding: str,
    dtype: DType,
    path: str,
    arch: str,
    slices: int | None = None,
    angle_dtype: DType = _FLOAT64,
) -> tuple[Pass, ...]:
    """The first pass reads angles of `angle_dtype`, which is float64 or float32."""
    element, angle = ELEMENTS[dtype.name], ELEMENTS[angle_dtype.name]
    method = choose_method(path, element, arch)
    if not batch:
        return ()
    tile, folded = _first_pass(method, qubits)
    reg_bits, max_registers = _thread_share(method, tile, folded)
    knobs = tile_knobs(tile, reg_bits, max_registers) | {
        "QUBITS": qubits,
        "FOLDED": folded,
        "PAIRS": encoding == "iqp",
        "SLICES": (slices or element.slices) if method.engine == "sliced" else 0,
    }
    tiles = -(-batch << (qubits + 1) >> tile.bits)
    block, shared = 1 << (tile.bits - reg_bits), method.dynamic_shared(tile)
    if _folds_by_mma(method, folded):
        variant = Variant("iqp_mma.cu", f"iqp_encode_mma<{angle.name}>", tuple(knobs.items()))
        rounds = _rounds(tiles, tile, folded)
        first = Pass(variant, tiles // rounds, block, shared, (batch, rounds))
    else:
        variant = Variant("iqp.cu", f"iqp_encode<{element.name}, {angle.name}>", tuple(knobs.items()))
        first = Pass(variant, tiles, block, shared, (batch,))
    done = tile.end_bit - 1 + folded
    if done == qubits:
        return (first,)
    return first, *transform_passes(method, Problem(batch, qubits - done, 2 << done), slices=slices)


@functools.lru_cache(maxsize=256)
def _launches(
    batch: int, qubits: int, encoding: str, dtypes: tuple[DType, DType], path: str, options: Options, device: int | None
) -> tuple[BuiltPass, ...]:
    options, (angle_dtype, dtype) = library.targeting(options, device), dtypes
    return library.prepare(plan(batch, qubits, encoding, dtype, path, options.arch, None, angle_dtype), options)


def _check_parameters(params: ArrayView, qubits: Any, method: Any) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise OptionError(f'method must be "iqp" or "iqp-z", not {method!r}.')
    if isinstance(qubits, bool) or not isinstance(qubits, int | np.integer) or not 1 <= qubits <= MAX_QUBITS:
        raise LaunchError(f"iqp_encode: num_qubits must be a whole number from 1 to {MAX_QUBITS}, not {qubits!r}.")
    if params.dtype.kind not in "iu" and not is_float(params.dtype):
        raise LaunchError(f"iqp_encode: params must hold real angles, and is {params.dtype}.")
    wanted = parameter_count(int(qubits), method)
    if len(params.shape) not in (1, 2) or params.shape[-1] != wanted:
        pairs = f" ({qubits} single and {wanted - int(qubits)} pair terms)" if method == "iqp" else ""
        raise LaunchError(
            f'iqp_encode: "{method}" on {qubits} qubits takes {wanted} parameters a sample{pairs}, so params must '
            f"have shape (batch, {wanted}) or ({wanted},); it has {params.shape}."
        )


def _checked_dtype(dtype: Any) -> DType:
    try:
        chosen: DType | None = np.dtype(str(dtype).removeprefix("torch.") if "torch" in str(dtype) else dtype)
    except (TypeError, ValueError, SyntaxError):
        chosen = None
    if chosen is None or chosen not in (np.complex64, np.complex128):
        raise LaunchError(f"iqp_encode: dtype must be complex64 or complex128, not {dtype!r}.")
    return chosen


def iqp_encode(
    params: Any,
    num_qubits: int,
    *,
    method: str = "iqp",
    path: str = "auto",
    dtype: DTypeLike = np.complex128,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """The amplitudes `2^-n sum_x exp(i theta(x)) (-1)^popcount(x & z)` for each row `p` of `params`.

    Args:
        params: Real angles in radians: (batch, count), or (count,) for a batch of one.
        num_qubits: n, from 1 to 30.
        method: With `x_i` for bit i of x, `"iqp-z"` makes `theta(x)` the sum of `p[i] x_i`. `"iqp"` adds
            `p[n + k] x_i x_j` over the pairs (0, 1), (0, 2), ..., (1, 2), ..., and so takes n(n + 1)/2 angles.
        path: `"fwt"` (which `"auto"` takes) for butterflies, or `"tc"` for tensor cores.
        dtype: complex128 or complex64.
        out: A (batch, 2^n) array for the result. It may be on a GPU while `params` is on the host.
        stream: A CUDA stream or its handle. By default, the current stream of the library that owns the arrays.

    Returns:
        `out`, or a new (batch, 2^n) array of the same kind as `params`. On a GPU, nothing waits for it.

    Raises:
        LaunchError: An array, `num_qubits` or `dtype` does not suit, or memory ran out.
        OptionError: `method` or `path` is unknown.

    Example:
        >>> wb.iqp_encode([np.pi / 2], 1).round(6).tolist()
        [[(0.5+0.5j), (0.5-0.5j)]]
    """
    settings: tuple[Any, ...] = num_qubits, type(num_qubits), method, path, dtype
    if (done := _shortcuts.take(settings, params, out, stream)) is not None:
        return done
    angles = operands.view_input("iqp_encode", "params", params)
    _check_parameters(angles, num_qubits, method)
    qubits, kind = int(num_qubits), _checked_dtype(dtype)
    shape = angles.size // angles.shape[-1], 1 << qubits
    given = None if out is None else operands.view_output("iqp_encode", out, shape, kind)
    if given is not None and given.device is None and angles.device is not None:
        raise LaunchError(f"iqp_encode: params is on {operands.place_of(angles)}, and out on the host.")

    with Workspace("iqp_encode", [angles] if given is None else [given, angles], stream, given) as space:
        result = given or space.empty(shape, kind, like=angles)
        dtypes = _FLOAT32 if angles.dtype == _FLOAT32 else _FLOAT64, kind
        launches = _launches(shape[0], qubits, method, dtypes, str(path), library.options_in_force(), space.device)
        if launches:
            source = space.converted(angles, dtypes[0])
            work = result if given is None or _writable_directly(given, source) else space.empty(shape, kind)
            library.run(launches, operands.reals(source), operands.reals(work), space.stream)
            if work is not result:
                space.copy(result, work)
            elif source is angles:
                _shortcuts.add(settings, launches, angles, result)
    return out if given is not None else angles.library.wrap(result.owner, params, space.stream)


def _writable_directly(out: ArrayView, params: ArrayView) -> bool:
    return out.device is not None and out.contiguous and out.address % 16 == 0 and not operands.overlap(out, params)
