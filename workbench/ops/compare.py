"""What `%fwt_compare` shows: the kernels of an operation's rival paths, and their speed and error by size."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from workbench import worker
from workbench.errors import LaunchError, UnsupportedError
from workbench.measure import Case, runs
from workbench.measure.plan import Plan
from workbench.measure.records import Bench, Origin, Point, Size
from workbench.measure.timing import ceilings, origin_of
from workbench.ops import cases, l2, library, overheads, recording, replay
from workbench.ops.comparison import DEFAULT_BYTES, L2, MEMORY, OPERATIONS, Comparison
from workbench.ops.library import BuiltPass
from workbench.ops.passes import Pass
from workbench.options import Options, adopting
from workbench.runtime import Kernel, targeted
from workbench.runtime.backends import backend_for, counting, runnable_on
from workbench.runtime.interop import as_dtype

__all__ = ["OPERATIONS", "Comparison", "PathCode", "Row", "build_ahead", "measure", "shown", "simulate", "table"]

SIMULATOR_SECONDS = 60.0  # For one comparison, compiling included.

_FEWEST_SIMULATED, _MOST_SIMULATED = 1 << 12, 1 << 18  # Elements: enough for a steady error, and a quick run.
_SHARE_OF_MEMORY = 8  # By default an array takes no more of the card than one part in so many.
_LAUNCH_BOUND = 4  # A time within this factor of an empty launch's says little about the kernel.

Progress = Callable[[Bench], None]


@dataclass(frozen=True)
class PathCode:
    """One path's launches at one size, or the `reason` why there are none.

    The load time is that of them all, each the median of `load_samples` loads.
    """

    launches: tuple[BuiltPass, ...] = ()
    load_seconds: float | None = None
    load_origin: Origin | None = None
    load_samples: int = 0
    reason: str | None = None


def sized(asked: Comparison, options: Options) -> Comparison:
    """With the `total_bytes` that suit the card; with no GPU, with the recording's."""
    if asked.total_bytes is not None:
        return asked
    if (gpu := backend_for(options).hardware) is None:
        with contextlib.suppress(UnsupportedError):  # `measure` reports it.
            return dataclasses.replace(asked, total_bytes=replay.array_bytes(asked))
        return asked
    room = 1 << (gpu.memory_bytes // _SHARE_OF_MEMORY).bit_length() - 1
    total_bytes = l2.array_bytes(options) if asked.data == L2 else min(DEFAULT_BYTES, room)
    return dataclasses.replace(asked, total_bytes=total_bytes)


def build_ahead(comparisons: Iterable[Comparison], options: Options) -> None:
    """Compiles, side by side, every kernel that these comparisons will need."""
    options = targeted(options)
    filled = (sized(asked, options) for asked in comparisons)
    plans = (asked.planned(size, options.arch)[0] for asked in filled for size in asked.sizes)
    library.build_all((p.variant for plan in plans for passes in plan.values() for p in passes), options)


def shown(asked: Comparison, size: int, options: Options) -> dict[str, PathCode]:
    """Builds each path's kernels for one size. With no GPU, load times come from the shipped recording."""
    options = targeted(options)
    asked = sized(asked, options)
    build_ahead([dataclasses.replace(asked, sizes=(size,))], options)
    passes, missing = asked.planned(size, options.arch)
    built = {path: PathCode(reason=reason) for path, reason in missing.items()}
    for path, steps in passes.items():
        built[path] = _with_load(asked, size, path, library.prepare(steps, options), options)
    return {path: built[path] for path in asked.kind.paths}


def _with_load(asked: Comparison, size: int, path: str, launches: tuple[BuiltPass, ...], options: Options) -> PathCode:
    if not launches or (backend := backend_for(options)).refusal(options.arch):
        return PathCode(launches)
    if backend.hardware:
        modules = dict.fromkeys(launch.kernel.module for launch in launches)
        seconds = sum(overheads.load_seconds(module, options) for module in modules)
        return PathCode(launches, seconds, origin_of(options), overheads.LOADS)
    with contextlib.suppress(UnsupportedError):  # `measure` reports it. The code can be shown all the same.
        if load := replay.load(asked, size, path, options):
            return PathCode(launches, load.seconds, recording.shipped().origin, load.samples)
    return PathCode(launches)


def measure(
    asked: Comparison, options: Options, on_progress: Progress | None = None, *, paths: Sequence[str] = ()
) -> Bench:
    """Checks and times `paths`, by default all, at each size. With no GPU, gives what the recording has of them all.

    With data in L2, each size also has a point for a copy of its array.
    """
    gpu, options = backend_for(options).hardware, targeted(options)
    if gpu is None:
        return replay.bench(asked, options)
    runnable_on(options, options.arch)
    asked = sized(asked, options)
    if asked.data == MEMORY:
        return _sweep(asked, options, Bench(origin_of(options), (), ceilings(options)), on_progress, paths)
    room = l2.array_bytes(options)
    large = tuple(size for size in asked.sizes if asked.rows(size) * asked.row_bytes(size) > room)
    note = f"An array of more than {room / 2**20:g} MiB does not stay in this card's L2, so these sizes were skipped"
    notes = (f"{note}: {', '.join(map(str, large))}.",) if large else ()
    return _sweep(asked, options, Bench(l2.origin(options), (), None, large, notes), on_progress, paths)


def time_columns(asked: Comparison) -> tuple[str, float, tuple[str, ...]]:
    """For a table: the unit of time, how many of it make a millisecond, and the rivals that are timed."""
    return ("µs", 1e3, (*asked.kind.paths, l2.COPY)) if asked.data == L2 else ("ms", 1, asked.kind.paths)


def simulated_part(asked: Comparison) -> Comparison:
    """What the simulator runs in its place: a few rows, wherever the data is."""
    few = _FEWEST_SIMULATED * as_dtype(asked.dtype).itemsize
    return dataclasses.replace(asked, batch=None, total_bytes=few, data=MEMORY)


def simulate(asked: Comparison, options: Options, on_progress: Progress | None = None) -> Bench:
    """Each path's error on a few rows of each size, in the simulator. Nothing is timed."""
    options = counting(targeted(options))
    large = tuple(size for size in asked.sizes if asked.kind.elements(size) > _MOST_SIMULATED)
    notes = (f"Rows of more than {_MOST_SIMULATED} elements are not simulated.",) if large else ()
    empty = Bench(origin_of(options), (), skipped=large, notes=notes)
    return _sweep(simulated_part(asked), options, empty, on_progress, deadline=time.monotonic() + SIMULATOR_SECONDS)


def _sweep(
    asked: Comparison,
    options: Options,
    so_far: Bench,
    on_progress: Progress | None,
    paths: Sequence[str] = (),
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
        passes, missing = asked.planned(size, options.arch)
        try:
            points, notes = _points(asked, size, {p: passes[p] for p in paths or passes if p in passes}, options)
            so_far = _extended(so_far, points, [], [*missing.values(), *notes])
        except LaunchError as error:  # Too large for this card.
            so_far = _extended(so_far, [], [size], [*missing.values(), f"Size {size} was skipped. {error}"])
        if on_progress:
            on_progress(so_far)
    return so_far


def _extended(old: Bench, points: list[Point], skipped: list[int], notes: Iterable[str]) -> Bench:
    distinct = tuple(dict.fromkeys((*old.notes, *notes)))
    return dataclasses.replace(old, points=(*old.points, *points), skipped=(*old.skipped, *skipped), notes=distinct)


def _points(
    asked: Comparison, size: int, passes: dict[str, tuple[Pass, ...]], options: Options
) -> tuple[list[Point], list[str]]:
    """One size's points, and any notes on them."""
    if not passes:
        return [], []
    paths = {path: library.prepare(steps, options) for path, steps in passes.items()}
    workload = cases.Workload(
        size, asked.rows(size), asked.kind.elements(size), as_dtype(asked.dtype), asked.knob, paths, options
    )
    target = next(steps[0].kernel for steps in paths.values() if steps)  # It gives the run its options.
    made = asked.kind.cases(workload)
    # The device is named, or a later `wb.init` could send a GPU's gigabytes to the simulator.
    with adopting(options.replace({"device": options.device})):
        points = [_point(target, case, size, options, timed=asked.data == MEMORY) for case in made]
        return (points, []) if asked.data == MEMORY else _timed_in_l2(points, made[0], workload)


def _point(target: Kernel, case: Case, size: int, options: Options, timed: bool) -> Point:
    plan = Plan(target, case)
    (rival,) = plan.rivals
    evaluation = plan.evaluation(rival, options)
    point = runs.point_of(plan, evaluation, runs.run(plan, evaluation, "cold" if timed else None), size)
    # A knob gives up precision on purpose, so passing only by its tolerance is no cause for a warning.
    check = None if point.check is None else dataclasses.replace(point.check, warnings=())
    # A pinned plot omits baselines, so the matrix product's paths, which run as baselines, lose that mark.
    return dataclasses.replace(point, check=check, baseline=False)


def _timed_in_l2(checked: list[Point], case: Case, work: cases.Workload) -> tuple[list[Point], list[str]]:
    assert isinstance(case.args, dict)
    timings = l2.time_paths(work.paths, case.args["x"], case.args["out"], work.options)
    points = [dataclasses.replace(point, timing=timings[point.rival]) for point in checked]
    moved = 2 * work.batch * work.length * work.dtype.itemsize
    copy = Point(l2.COPY, work.size, timing=timings[l2.COPY], bytes=moved, baseline=True)
    bound = min(timings[name].median for name in (*work.paths, l2.COPY)) < _LAUNCH_BOUND * timings[l2.EMPTY].median
    note = f"Some times are under {_LAUNCH_BOUND} times an empty launch's, so launch overhead counts in them."
    return [*points, copy], [note] * bound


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
        times = [each for rival, each in ms.items() if rival != l2.COPY]
        sound = len(times) > 1 and all(point.status == "ok" for point in points)
        rows.append(Row(size, ms, error, times[0] / times[1] if sound else None))
    return tuple(rows)
