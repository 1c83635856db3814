"""What `%fwt_compare` shows: the kernels of an operation's rival paths, and their speed and error by size."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench import worker
from workbench.errors import LaunchError, OptionError, UnsupportedError
from workbench.measure import Case, bench
from workbench.measure.records import Bench, Origin, Point, Size
from workbench.measure.timing import ceilings, origin_of
from workbench.ops import cases, iqp, library, recording, transform
from workbench.ops.library import BuiltPass
from workbench.ops.ozaki import moduli, product
from workbench.ops.passes import PATHS, Pass
from workbench.ops.tiles import ELEMENTS
from workbench.options import OPTIONS, Options, adopting
from workbench.runtime import targeted
from workbench.runtime.backends import backend_for, counting, runnable_on
from workbench.runtime.interop import as_dtype

DEFAULT_BYTES = 1 << 30
SIMULATOR_SECONDS = 60.0  # For one comparison, compiling included.

_FEWEST_SIMULATED, _MOST_SIMULATED = 1 << 12, 1 << 18  # Elements: enough for a steady error, and a quick run.
_MOST_BYTES = 1 << 40
_SHARE_OF_MEMORY = 8  # By default an array takes no more of the card than one part in so many.


def _slices(dtype: str) -> tuple[int, ...]:
    return tuple(range(2, ELEMENTS[dtype].slices + 1))


@dataclass(frozen=True)
class Operation:
    """One entry of the panel's menu. The first of `dtypes` is the default, and `sizes` are those shown at first."""

    title: str
    size_label: str
    dtypes: tuple[str, ...]
    sizes: tuple[int, ...]
    all_sizes: tuple[int, ...]
    recorded_sizes: tuple[int, ...]
    elements: Callable[[int], int]  # Of one row of the result, by size.
    passes: Callable[[Comparison, int, str, str], tuple[Pass, ...]]  # By size, path and architecture.
    cases: Callable[[cases.Workload], list[Case]]
    knob: str = "slices"
    knob_values: Callable[[str], tuple[int | str, ...]] = _slices  # By dtype. The last is the default.
    paths: tuple[str, ...] = PATHS
    square: bool = False  # Without a batch, there are `size` rows.
    simulated: bool = True  # With no GPU, its errors come from the simulator and not from the recording.


def _fwt_passes(asked: Comparison, length: int, path: str, arch: str) -> tuple[Pass, ...]:
    shape, scale = (asked.rows(length), length), cases.orthonormal(length)
    return transform.plan(shape, 1, as_dtype(asked.dtype), path, arch, scale=scale, slices=asked.knob)


def _iqp_passes(asked: Comparison, qubits: int, path: str, arch: str) -> tuple[Pass, ...]:
    return iqp.plan(asked.rows(qubits), qubits, "iqp", as_dtype(asked.dtype), path, arch, asked.knob)


OPERATIONS = {
    "fwt": Operation(
        title="Walsh-Hadamard transform",
        size_label="length",
        dtypes=tuple(ELEMENTS),
        sizes=tuple(1 << bits for bits in range(1, 16)),
        all_sizes=tuple(1 << bits for bits in range(transform.MAX_BITS + 1)),
        recorded_sizes=tuple(1 << bits for bits in range(29)),
        elements=lambda length: length,
        passes=_fwt_passes,
        cases=cases.fwt,
    ),
    "iqp": Operation(
        title="IQP encoding",
        size_label="qubits",
        dtypes=("complex128", "complex64"),
        sizes=tuple(range(4, 17, 2)),
        all_sizes=tuple(range(1, iqp.MAX_QUBITS + 1)),
        recorded_sizes=(*range(2, 17, 2), 20, 24),
        elements=lambda qubits: 1 << qubits,
        passes=_iqp_passes,
        cases=cases.iqp,
    ),
    "ozaki_gemm": Operation(
        title="FP64 matrix product",
        size_label="n",
        dtypes=("float64",),
        sizes=(512, 1024, 2048, 4096, 8192),
        all_sizes=tuple(range(64, 2**15 + 1, 64)),
        recorded_sizes=tuple(1 << bits for bits in range(8, 15)),
        elements=lambda n: n,
        passes=lambda asked, n, path, arch: product.main_passes(asked.knob, arch) if path == "ozaki" else (),
        cases=cases.gemm,
        knob="moduli",
        knob_values=lambda dtype: (*moduli.COUNTS, "auto"),
        paths=("native", "ozaki"),
        square=True,
        simulated=False,
    ),
}


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


@dataclass(frozen=True)
class Comparison:
    """What to compare. Without a `batch`, each size takes as many rows as fill `total_bytes`, by default 1 GiB."""

    operation: str = "fwt"
    dtype: str = ""  # By default the operation's first.
    sizes: Any = None  # Any iterable, by default the operation's own. It becomes a tuple of distinct ints.
    batch: int | None = None
    total_bytes: int | None = None
    knob: int | None = None

    def __post_init__(self) -> None:
        operation, knob = self.operation, self.knob
        if operation not in OPERATIONS:
            raise OptionError(f"The operation must be one of {', '.join(OPERATIONS)}; got {operation!r}.")
        kind = OPERATIONS[operation]
        dtype = self.dtype or kind.dtypes[0]
        if dtype not in kind.dtypes:
            raise OptionError(f"{operation}: dtype must be one of {', '.join(kind.dtypes)}; got {dtype!r}.")
        listed = kind.sizes if self.sizes is None else tuple(self.sizes)
        bad = [size for size in listed if not _is_whole(size) or size not in kind.all_sizes]
        if bad or not listed:
            first, second, third, *_, last = kind.all_sizes
            raise OptionError(
                f"{operation}: sizes ({kind.size_label}) go {first}, {second}, {third}, ... up to {last}; "
                f"got {bad[0] if bad else 'none'}."
            )
        for name, count in (("batch", self.batch), ("total_bytes", self.total_bytes)):
            if count is not None and (not _is_whole(count) or not 1 <= count <= _MOST_BYTES):
                raise OptionError(f"{name} must be a whole number from 1 to 2**40; got {count!r}.")
        values = [value for value in kind.knob_values(dtype) if isinstance(value, int)]
        if knob is not None and knob not in values:
            allowed = f"go from {min(values)} to {max(values)}" if values else "do not apply"
            raise OptionError(f"{operation}: for {dtype}, {kind.knob} {allowed}; got {knob!r}.")
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "sizes", tuple(dict.fromkeys(map(int, listed))))

    def rows(self, size: int) -> int:
        if OPERATIONS[self.operation].square:
            return int(self.batch or size)
        row_bytes = OPERATIONS[self.operation].elements(size) * as_dtype(self.dtype).itemsize
        return int(self.batch or max((self.total_bytes or DEFAULT_BYTES) // row_bytes, 1))

    def passes(self, size: int, path: str, arch: str) -> tuple[Pass, ...]:
        return OPERATIONS[self.operation].passes(self, size, path, arch)


@dataclass(frozen=True)
class PathCode:
    """One path's launches at one size, or the `reason` why there are none. The load time is that of them all."""

    launches: tuple[BuiltPass, ...] = ()
    load_seconds: float | None = None
    load_origin: Origin | None = None
    reason: str | None = None


def _planned(asked: Comparison, size: int, arch: str) -> tuple[dict[str, tuple[Pass, ...]], dict[str, str]]:
    """By path: the passes of those that `arch` has, and why it lacks the others."""
    passes, missing = {}, {}
    for path in OPERATIONS[asked.operation].paths:
        try:
            passes[path] = asked.passes(size, path, arch)
        except UnsupportedError as error:
            missing[path] = str(error)
    return passes, missing


def build_ahead(comparisons: Iterable[Comparison], options: Options) -> None:
    """Compiles, side by side, every kernel that these comparisons will need."""
    options = targeted(options)
    plans = (_planned(asked, size, options.arch)[0] for asked in comparisons for size in asked.sizes)
    library.build_all((p.variant for plan in plans for passes in plan.values() for p in passes), options)


def shown(asked: Comparison, size: int, options: Options) -> dict[str, PathCode]:
    """Builds each path's kernels for one size. With no GPU, load times come from the shipped recording."""
    options = targeted(options)
    build_ahead([dataclasses.replace(asked, sizes=(size,))], options)
    passes, missing = _planned(asked, size, options.arch)
    built = {path: PathCode(reason=reason) for path, reason in missing.items()}
    for path, steps in passes.items():
        launches = library.prepare(steps, options)
        built[path] = PathCode(launches, *_load_time(asked, size, path, launches, options))
    return {path: built[path] for path in OPERATIONS[asked.operation].paths}


def _load_time(
    asked: Comparison, size: int, path: str, launches: tuple[BuiltPass, ...], options: Options
) -> tuple[float | None, Origin | None]:
    if not launches or (backend := backend_for(options)).refusal(options.arch):
        return None, None
    if backend.hardware:
        modules = dict.fromkeys(launch.kernel.module for launch in launches)
        return sum(module.load() or 0.0 for module in modules), origin_of(options)
    try:
        stored = recording.shipped()
    except UnsupportedError:  # `measure` reports it. The code can be shown all the same.
        return None, None
    loads = series.loads if (series := stored.find(asked.operation, asked.dtype)) else ()
    return next((load.seconds for load in loads if (load.path, load.size) == (path, size)), None), stored.origin


def measure(asked: Comparison, options: Options, on_progress: Callable[[Bench], None] | None = None) -> Bench:
    """Checks and times each path at each size; with no GPU, gives what the shipped recording holds."""
    gpu, options = backend_for(options).hardware, targeted(options)
    if gpu is None:
        return _recorded(asked, options)
    runnable_on(options, options.arch)
    if asked.total_bytes is None:
        room = 1 << (gpu.memory_bytes // _SHARE_OF_MEMORY).bit_length() - 1
        asked = dataclasses.replace(asked, total_bytes=min(DEFAULT_BYTES, room))
    return _sweep(asked, options, Bench(origin_of(options), (), ceilings(options)), on_progress)


def simulate(asked: Comparison, options: Options, on_progress: Callable[[Bench], None] | None = None) -> Bench:
    """Each path's error on a few rows of each size, in the simulator. Nothing is timed."""
    options = counting(targeted(options))
    few = dataclasses.replace(asked, batch=None, total_bytes=_FEWEST_SIMULATED * as_dtype(asked.dtype).itemsize)
    large = tuple(size for size in asked.sizes if OPERATIONS[asked.operation].elements(size) > _MOST_SIMULATED)
    notes = (f"Rows of more than {_MOST_SIMULATED} elements are not simulated.",) if large else ()
    empty = Bench(origin_of(options), (), skipped=large, notes=notes)
    return _sweep(few, options, empty, on_progress, time.monotonic() + SIMULATOR_SECONDS)


def _sweep(
    asked: Comparison,
    options: Options,
    so_far: Bench,
    on_progress: Callable[[Bench], None] | None,
    deadline: float = math.inf,
) -> Bench:
    """Adds to `so_far` each size that it does not skip, compiling a few sizes ahead."""
    sizes = [size for size in asked.sizes if size not in so_far.skipped]
    for position, size in enumerate(sizes):
        worker.check_cancelled()
        if time.monotonic() > deadline:
            note = f"The simulator stops a comparison at {SIMULATOR_SECONDS:g} s; later sizes were skipped."
            return _extended(so_far, [], sizes[position:], [note])
        if position % options.num_compile_threads == 0:
            coming = tuple(sizes[position : position + options.num_compile_threads])
            build_ahead([dataclasses.replace(asked, sizes=coming)], options)
        passes, missing = _planned(asked, size, options.arch)
        try:
            so_far = _extended(so_far, _points(asked, size, passes, options), [], missing.values())
        except LaunchError as error:  # Too large for this card.
            so_far = _extended(so_far, [], [size], [*missing.values(), f"Size {size} was skipped. {error}"])
        if on_progress:
            on_progress(so_far)
    return so_far


def _extended(old: Bench, points: list[Point], skipped: list[int], notes: Iterable[str]) -> Bench:
    distinct = tuple(dict.fromkeys((*old.notes, *notes)))
    return dataclasses.replace(old, points=(*old.points, *points), skipped=(*old.skipped, *skipped), notes=distinct)


def _points(asked: Comparison, size: int, passes: dict[str, tuple[Pass, ...]], options: Options) -> list[Point]:
    kind = OPERATIONS[asked.operation]
    paths = {path: library.prepare(steps, options) for path, steps in passes.items()}
    workload = cases.Workload(
        size, asked.rows(size), kind.elements(size), as_dtype(asked.dtype), asked.knob, paths, options
    )
    target = next(steps[0].kernel for steps in paths.values() if steps)  # It gives `bench` the options.
    # The device is named, or a later `wb.init` could send a GPU's gigabytes to the simulator.
    with adopting(options.replace({"device": options.device})):
        runs = [bench(target, case, on_progress=lambda _: None) for case in kind.cases(workload)]
    # A pinned plot omits baselines, so the matrix product's paths, which run as baselines, lose that mark.
    points = [dataclasses.replace(point, size=size, baseline=False) for run in runs for point in run.points]
    # A knob gives up precision on purpose, so passing only by its tolerance is no cause for a warning.
    return [
        point
        if point.check is None
        else dataclasses.replace(point, check=dataclasses.replace(point.check, warnings=()))
        for point in points
    ]


def _recorded(asked: Comparison, options: Options) -> Bench:
    stored = recording.shipped()
    series = stored.find(asked.operation, asked.dtype)
    points = tuple(point for point in (series.points if series else ()) if point.size in asked.sizes)
    skipped = tuple(size for size in asked.sizes if all(point.size != size for point in points))
    notes = [f"The recording lacks these sizes: {', '.join(map(str, skipped))}."] if skipped else []

    kind, defaults = OPERATIONS[asked.operation], Options.of({}).replace({"arch": stored.origin.arch})
    ignored = [n for n, row in OPTIONS.items() if row.builds and getattr(options, n) != getattr(defaults, n)]
    if asked.knob is not None and asked.knob != kind.knob_values(asked.dtype)[-1]:
        ignored.append(kind.knob)
    if asked.batch or (series and asked.total_bytes not in (None, series.total_bytes)):
        ignored.append("batch")
    if series and ignored:
        arrays = "square matrices" if kind.square else f"{series.total_bytes / 2**30:g} GiB arrays"
        notes.append(
            f"Speed and error were recorded on {arrays} with default settings, "
            f"and do not show the change to {', '.join(ignored)}."
        )
    return Bench(stored.origin, points, stored.ceilings, skipped, tuple(notes))


@dataclass(frozen=True)
class Row:
    """One size: milliseconds and relative L2 error by path, and the first path's time over the second's."""

    size: Size
    ms: dict[str, float]
    error: dict[str, float]
    speedup: float | None


def table(result: Bench) -> tuple[Row, ...]:
    """A result that failed its check has no speed-up."""
    rows = []
    for size in dict.fromkeys(point.size for point in result.points):
        points = [point for point in result.points if point.size == size]
        ms = {point.rival: point.timing.median * 1e3 for point in points if point.timing}
        error = {point.rival: point.check.rel_l2 for point in points if point.check is not None}
        times = list(ms.values())
        sound = len(times) > 1 and all(point.status == "ok" for point in points)
        rows.append(Row(size, ms, error, times[0] / times[1] if sound else None))
    return tuple(rows)
