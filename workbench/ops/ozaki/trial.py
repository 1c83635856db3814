"""Native FP64 against the Ozaki product, for `%fwt_compare` and the recording."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from workbench.measure.compare import compare
from workbench.measure.records import Point
from workbench.ops.ozaki import kernels
from workbench.ops.ozaki.gemm import ozaki_gemm
from workbench.ops.ozaki.moduli import capacity, limbs
from workbench.ops.ozaki.product import HOPPER_SHARED, HOPPER_THREADS
from workbench.ops.passes import Pass
from workbench.ops.trials import Trial, normal_data, time_on_gpu

PATHS = ("native", "ozaki")

_CHECKED_LINES = 48  # The result is checked where this many rows cross this many columns.


def passes(moduli: int | None, path: str, arch: str) -> tuple[Pass, ...]:
    """The kernels to show. Their grids and arguments depend on the data, and are left out. cuBLAS has none to show."""
    if path == "native":
        return ()
    engine = kernels.engine_on(arch)
    variants, wide = kernels.variants(engine), "_wide" if moduli and limbs(moduli) > 3 else ""
    middle = ("multiply", HOPPER_THREADS, HOPPER_SHARED) if engine == "hopper" else ("reduce", 256, 0)
    steps = ("survey_along", 256, 0), ("split" + wide, 256, 0), middle, ("rebuild" + wide, 256, 0)
    return tuple(Pass(variants[name], 1, threads, shared, ()) for name, threads, shared in steps)


class Crossings:
    """Some entries of `a @ b`, for CuPy arrays, worked out on the host with at least 11 more bits than float64."""

    def __init__(self, a: Any, b: Any) -> None:
        self._rows, self._columns = (
            np.unique(np.linspace(0, size - 1, _CHECKED_LINES).astype(np.int64)) for size in (len(a), b.shape[1])
        )
        left, right = a[self._rows].get(), b[:, self._columns].get()
        self.expected = left.astype(np.longdouble) @ right.astype(np.longdouble, order="F")

    def of(self, c: Any) -> Any:
        return c[self._rows].get()[:, self._columns]


def run(trial: Trial) -> list[Point]:
    """Normal entries, `batch` x `size` times `size` x `size`. Ozaki's time includes the wait for its survey."""
    import cupy

    m, n = trial.batch, trial.size
    data = normal_data((m + n) * n, "float64")
    a, b, c = data[: m * n].reshape(m, n), data[m * n :].reshape(n, n), cupy.empty((m, n))
    crossings = Crossings(a, b)
    rivals = {
        "native": functools.partial(cupy.matmul, a, b, out=c),
        "ozaki": functools.partial(ozaki_gemm, a, b, moduli=trial.knob or "auto", out=c),
    }
    points = []
    for path, work in rivals.items():
        bits = min(capacity(trial.knob) / 2, 53) if trial.knob and path == "ozaki" else 53
        c.fill(np.nan)
        work()
        check = compare(crossings.of(c), crossings.expected, name="out", rtol=8 * n**0.5 * 2.0**-bits)
        points.append(
            Point(
                path,
                n,
                status="ok" if check.ok else "wrong",
                message="" if check.ok else str(check.mismatch),
                timing=time_on_gpu(work, limit=trial.limit),
                check=check,
                flops=2 * m * n * n,
            )
        )
    return points
