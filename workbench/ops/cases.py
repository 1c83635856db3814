"""The library's comparisons as ordinary cases: one for each path, since a knob loosens one path's tolerance alone.

The arrays are gigabytes, so an input is a pattern that the device repeats, and only a sample of a result is checked.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.measure import Case, Launch, out
from workbench.measure.case import Sampled
from workbench.measure.verdict.tolerance import default_rtol
from workbench.ops import factors, reference
from workbench.ops.library import BuiltPass
from workbench.ops.operands import DType, real_dtype, real_view, view_of
from workbench.ops.ozaki import moduli, ozaki_gemm
from workbench.options import Options
from workbench.runtime import backend_for, run_on_device
from workbench.runtime.interop import Blank

_CHECKED_ELEMENTS = 1 << 15  # About this many results are compared, from rows spread over the batch.
_CHECKED_LINES = 48  # A matrix product is checked where this many rows cross this many columns.
_ON_HOST_UP_TO = 1 << 16  # The reference of a longer row is worked out on the GPU.
_PERIOD = 16_777_213  # Random data repeats after this many numbers: a prime, so that no two rows are alike.
_DISTINCT_SAMPLES = 4099  # A larger batch of angles repeats these.

# Given NumPy or CuPy, works out some rows of a result, as two arrays whose sum they are.
_Reference = Callable[[Any], tuple[Any, Any]]


@dataclass(frozen=True)
class Workload:
    """`size` is the operation's own: a length, qubits or a matrix's side. `knob` is set if it gives up precision."""

    size: int
    batch: int
    length: int  # Of one row of the result.
    dtype: DType
    knob: int | None
    paths: Mapping[str, tuple[BuiltPass, ...]]
    options: Options


def fwt(work: Workload) -> list[Case]:
    """Bytes count one read and one write of the array, however many passes there are."""
    real, rows = real_dtype(work.dtype), _spread(work.batch, _CHECKED_ELEMENTS // work.size)
    shape = work.batch, work.size * work.dtype.itemsize // real.itemsize
    exact = functools.partial(_exact_fwt, shape, work.dtype, rows)
    return _by_path(work, _normal(shape, real), _sampled(work, exact, rows, orthonormal(work.size)), transfers=2)


def iqp(work: Workload) -> list[Case]:
    """Bytes count one write of the state."""
    count = work.size * (work.size + 1) // 2
    angles = random_angles(min(work.batch, _DISTINCT_SAMPLES), count)
    rows = _spread(work.batch, _CHECKED_ELEMENTS // work.length)
    exact = functools.partial(reference.iqp, angles[rows % len(angles)], work.size)
    return _by_path(work, Blank((work.batch, count), angles.dtype, angles), _sampled(work, exact, rows), transfers=1)


def gemm(work: Workload) -> list[Case]:
    """`batch` x `size` times `size` x `size`, stacked in one array. Ozaki's time includes the wait for its survey."""
    m, n, count = work.batch, work.size, work.knob
    stacked, rows, columns = _normal((m + n, n), work.dtype), _spread(m, _CHECKED_LINES), _spread(n, _CHECKED_LINES)
    a, b = _entries(stacked, rows, np.arange(n)), _entries(stacked, m + np.arange(n), columns)
    exact = Sampled(rows[:, None] * n + columns, a.astype(np.longdouble) @ b.astype(np.longdouble, order="F"))

    def case(path: str, bits: float, multiply: Callable[..., Any]) -> Case:
        return Case(
            {"x": stacked, "out": out((m, n), work.dtype)},
            run={},
            baselines={path: lambda x, out: multiply(x[:m], x[m:], out=out)},
            expect={"out": exact},
            bytes=0,  # So that the speed is in FLOP/s at every size.
            flops=2 * m * n * n,
            rtol=8 * n**0.5 * 2.0**-bits,
        )

    kept_bits = min(moduli.capacity(count) / 2, 53) if count else 53
    return [case("native", 53, _dgemm), case("ozaki", kept_bits, functools.partial(ozaki_gemm, moduli=count or "auto"))]


def orthonormal(length: int) -> float:
    """The scale that comparisons use: without it, long fp16 transforms would overflow."""
    return float(length**-0.5)


def random_angles(batch: int, count: int) -> Any:
    """Uniform in [0, 2 pi), in multiples of 2^-30 so that the reference sums them exactly."""
    return np.round(np.random.default_rng(0).uniform(0, 2 * np.pi, (batch, count)) * 2**30) / 2**30


def _by_path(work: Workload, x: Blank, expected: Sampled, transfers: int) -> list[Case]:
    """The first pass reads `x`, and the later ones work in place. `transfers` counts bytes in sizes of the result."""
    y = out((work.batch, work.length), work.dtype)
    reals = real_view(view_of(y))
    sliced_rtol = 2.0 ** (6 - 8 * work.knob) if work.knob else 0.0

    def launch(step: BuiltPass, source: Any) -> Launch:
        return Launch(step.kernel, step.grid, step.block, args=(source, reals, *step.arguments), shared=step.shared)

    return [
        Case(
            {"x": x, "out": y},
            run={path: [launch(first, x), *(launch(step, reals) for step in later)]},
            expect={"out": expected},
            bytes=transfers * work.batch * work.length * work.dtype.itemsize,
            rtol=sliced_rtol if path == "tc" and sliced_rtol > default_rtol(work.dtype) else None,
        )
        for path, (first, *later) in work.paths.items()
    ]


def _spread(count: int, wanted: int) -> Any:
    """The first and last of `count` indices, and some between."""
    return np.unique(np.linspace(0, count - 1, max(wanted, 2)).astype(np.int64))


def _sampled(work: Workload, exact: _Reference, rows: Any, scale: float = 1.0) -> Sampled:
    """Whole rows; or, where they are long enough to need the GPU, every few of their elements."""
    if work.length > _ON_HOST_UP_TO and backend_for(work.options).hardware:
        step = work.length // _CHECKED_ELEMENTS | 1  # Odd, so that every index bit varies.
        high, low = run_on_device(work.options, _on_gpu, exact, step, subject="The reference")
    else:
        step, (high, low) = 1, exact(np)
    values = (high.astype(np.result_type(high.dtype, np.longdouble)) + low) * scale
    return Sampled(rows[:, None] * work.length + np.arange(0, work.length, step), values)


def _on_gpu(exact: _Reference, step: int) -> list[Any]:
    import cupy

    return [part[:, ::step].get() for part in exact(cupy)]


@functools.lru_cache(maxsize=1)
def _pattern(count: int, dtype: DType) -> Any:
    return np.random.default_rng(0).standard_normal(count).astype(dtype)


def _normal(shape: tuple[int, int], dtype: DType) -> Blank:
    return Blank(shape, dtype, _pattern(min(shape[0] * shape[1], _PERIOD), dtype))


def _entries(matrix: Blank, rows: Any, columns: Any, xp: Any = np) -> Any:
    """Where `rows` cross `columns`. CuPy cannot index every 16-bit float, so it gets them as float32."""
    pattern: Any = matrix.pattern
    if xp is not np:
        pattern = xp.asarray(pattern.astype(np.float32) if pattern.itemsize == 2 else pattern)
    return pattern[(xp.asarray(rows)[:, None] * matrix.shape[1] + columns) % pattern.size]


def _exact_fwt(shape: tuple[int, int], dtype: DType, rows: Any, xp: Any) -> tuple[Any, Any]:
    x = _entries(_normal(shape, real_dtype(dtype)), rows, xp.arange(shape[1]), xp)
    extended, x = x.itemsize == 8, x.view(dtype) if dtype.kind == "c" else x
    factor = factors.default_factor(x.shape[-1])
    return reference.fwt(x, factor=xp.asarray(factor) if len(factor) > 1 else None, extended=extended)


def _dgemm(a: Any, b: Any, out: Any) -> Any:
    import cupy

    return cupy.matmul(a, b, out=out)
