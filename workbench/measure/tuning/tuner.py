"""`wb.tune`: try a module's knobs and options on a case, check each trial, and find the fastest that passes."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from workbench import worker
from workbench.errors import MachineError, OptionError, WorkbenchError, WorkbenchWarning
from workbench.measure import runs, timing
from workbench.measure.case import CaseSource
from workbench.measure.plan import Target, give_types, module_of
from workbench.measure.records import Point
from workbench.measure.sizes import one_size
from workbench.measure.tuning.journal import Journal
from workbench.measure.tuning.search import Search
from workbench.measure.tuning.space import Where, axes_of, points_of
from workbench.measure.tuning.sweep import StrPath, Sweep, Trial, Values, point_key
from workbench.measure.tuning.trials import Experiment, Runner, Stored, runner
from workbench.options import at_launch
from workbench.runtime import Kernel, Module, backend_for, warm_up
from workbench.runtime.progress import progress_line

_TRIES = 3  # For a point that its executor lost, or at which the machine failed.
_TIMED_EXPLORING = 12
_HOME_TRIES = 16

_Ended = tuple[Values, list[Trial], str | None]


def _limits(budget: int | str | None) -> tuple[float, float]:
    """The most points and seconds."""
    if budget is None:
        return math.inf, math.inf
    if isinstance(budget, str) and (span := re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|min|h)", budget.strip())):
        return math.inf, float(span[1]) * {"s": 1, "min": 60, "h": 3600}[span[2]]
    if not isinstance(budget, bool | str) and hasattr(budget, "__index__") and budget >= 1:
        return int(budget), math.inf
    raise OptionError(f'budget must be a number of points, or a time such as "90s" or "5min"; got {budget!r}.')


def _results(using: Runner, work: Iterator[tuple[Values, Stored]], in_flight: int) -> Generator[_Ended, None, None]:
    """Each point as it ends: with its trials, or with the failure of the machine that outlasted every retry."""
    flying: dict[Future[Any], tuple[Values, Stored]] = {}
    lost: Counter[str] = Counter()
    try:
        while True:
            for task in itertools.islice(work, in_flight - len(flying)):
                flying[using.start(*task)] = task
            if not flying:
                return
            done = wait(flying, timeout=0.1, return_when=FIRST_COMPLETED).done
            # One at a time, so that a new build starts for each trial that the device takes.
            if future := next((each for each in flying if each in done), None):
                point, stored = task = flying.pop(future)
                arrived = False
                try:
                    result, arrived = future.result(), True
                    trials = using.finish(point, stored, result)
                except Exception as error:
                    machine = isinstance(error, MachineError)
                    dropped = not arrived and not isinstance(error, WorkbenchError | BrokenExecutor)
                    lost[point_key(point)] += 1
                    if (machine or dropped) and lost[point_key(point)] < _TRIES:
                        flying[using.start(*task)] = task
                    elif machine:
                        yield point, [], str(error)
                    else:
                        raise
                else:
                    yield point, trials, None
            worker.check_cancelled()
    finally:
        for future in flying:
            future.cancel()


def _standing(using: Runner, stored: Iterable[Trial], show: Callable[[str], None]) -> list[Trial]:
    """The stored trials that the same builds, case and device would give again, in their order."""
    by_point: dict[str, list[Trial]] = {}
    for trial in stored:
        by_point.setdefault(point_key(trial.knobs), []).append(trial)
    work = ((trials[0].knobs, trials) for trials in by_point.values())
    for count, (point, trials, _) in enumerate(_results(using, work, using.in_flight), 1):
        by_point[point_key(point)] = trials
        show(f"Verifying {count} of {len(by_point)} saved points")
    return [trial for trials in by_point.values() for trial in trials]


def _bar(sweep: Sweep, width: int = 24) -> str:
    filled = min(width * sweep.done // sweep.planned, width)
    return f"Tuning {'█' * filled}{'░' * (width - filled)} {sweep.done} of {sweep.planned} points"


def _home(experiment: Experiment, points: list[Values]) -> Values:
    """A point that the case accepts, the module's own if possible. A case that accepts none has a slip in it,
    which is raised and not put down to every trial.
    """
    own = [point for point in points if experiment.module.knobs.items() <= point.items()]
    candidates = own[:1] + points[:: -(-len(points) // _HOME_TRIES)]
    errors: list[Exception] = []
    for point in candidates:
        try:
            experiment.case_at(point)
            return point
        except Exception as error:
            errors.append(error.with_traceback(None) if errors else error)  # A traceback keeps the case's arrays.
    raise errors[0]


def _baselines(experiment: Experiment, point: Values, notes: list[str]) -> Iterator[Point]:
    """No knob moves a baseline, so each is measured once."""
    if experiment.case_at(point).baselines and backend_for(experiment.options).hardware:
        plan = experiment.plan(point, experiment.module)
        for name in plan.baselines:
            try:
                evaluation = plan.evaluation(name, experiment.options)
                yield runs.point_of(plan, evaluation, runs.run(plan, evaluation, experiment.l2), experiment.size)
            except MachineError as error:
                notes.append(f"The machine failed, and the baseline {name} was not measured. {error}")
            except runs.FAILURES as error:
                yield Point(name, experiment.size, runs.status_of(error), str(error), baseline=True)


def tune(
    target: Target,
    case: CaseSource,
    *,
    knobs: Mapping[str, Any] | None = None,
    where: Where = None,
    budget: int | str | None = None,
    executor: Any = None,
    size: Any = None,
    l2: str = "cold",
    save: StrPath | None = None,
    on_progress: Callable[[Sweep], None] | None = None,
    stands_for: Module | None = None,
) -> Sweep:
    """Builds, checks and times a case at each point of a space of knobs and options.

    A point that fails is a trial with the status `wrong`, `invalid`, `compile_error`, `fault` or `timeout`. Where the
    machine fails (a killed compiler, no memory), the point is tried three times, and then left out with a warning.
    A sweep that was stopped or saved resumes when it is called again, and repeats the points that an edit affects.

    Args:
        target: A module from `wb.compile`, or one of its kernels.
        case: A `wb.Case`, or a function that takes the size, then any knobs by name, and returns one.
        knobs: Knobs and init options, each with the values to try. By default, all the module's knobs.
        where: An expression, or a function, of those names. Points where it is false are left out.
        budget: A number of points, or a time such as "90s" or "5min", within which to search for the fastest.
        executor: A `concurrent.futures.Executor` or a Dask client, whose workers each run trials on their own GPU.
        size: The size for a case function.
        l2: "cold" flushes L2 before each sample, and "warm" does not.
        save: A JSON file that is kept up to date as trials end. `wb.load_sweep` reads it.
        on_progress: Called with the sweep so far after each point that runs, in place of the progress bar.
        stands_for: The module whose kernels the case's launches hold, if `target` is a rebuild of it.

    Returns:
        A `Sweep`. `.trials` has one for each point and rival, `.best` is the fastest that passed (None in the
        simulator, which times nothing), and `.best.module` is its build.

    Raises:
        OptionError: An argument is wrong, or the space is empty or has more than 200,000 points.
        WorkbenchError: `save` holds something else, or a sweep of another build, device, size or `l2`.

    Example:
        >>> import numpy as np, workbench as wb
        >>> source = "__global__ void fill(float* y) { y[blockIdx.x * B + threadIdx.x] = 1; }"
        >>> m = wb.compile(source, knobs={"B": [32, 64]})
        >>> def case(n, B):
        ...     return wb.Case((wb.out(n, np.float32),), grid=n // B, block=B, expect={"y": 1})
        >>> [(trial.knobs, trial.status) for trial in wb.tune(m, case, size=256).trials]
        [({'B': 32}, 'ok'), ({'B': 64}, 'ok')]
    """
    original = module_of(target)
    module, axes = axes_of(original, case, knobs)
    points = points_of(module, axes, where)
    most, seconds = _limits(budget)
    planned = int(min(most, len(points)))
    exploring = _TIMED_EXPLORING if seconds < math.inf else max(planned // 3, 2) if planned < len(points) else None
    search = Search(points, axes, exploring)

    options = at_launch(module.options)
    if executor is None:
        warm_up(options)
    kernel = target if isinstance(target, Kernel) else None
    size = one_size(size)
    experiment = Experiment(module, kernel, case, stands_for or original, size, timing.checked_l2(l2), options)
    home = _home(experiment, points)
    with contextlib.suppress(*runs.FAILURES):  # A Python kernel's trials are then built side by side.
        give_types(module if kernel is None else module[kernel.name], experiment.case_at(home), stands_for=original)
    journal = Journal(experiment, save)
    trials: list[Trial] = []
    notes = [] if experiment.case_at(home).checked else ["The case has no expect=, so the trials were not checked."]
    baselines = tuple(_baselines(experiment, home, notes)) if executor is None else ()

    def so_far() -> Sweep:
        return Sweep(axes, tuple(trials), planned, size, baselines, tuple(notes), journal.identity, journal.superseded)

    def add(ended: Iterable[Trial]) -> None:
        for trial in ended:
            search.tell(trial)
            trials.append(dataclasses.replace(trial, base=module))

    with runner(experiment, executor) as using, progress_line() as show:
        standing = _standing(using, journal.stored, show)
        add(trial for trial in standing if search.covers(trial.knobs))
        notes[:0] = [f"Resumed: {search.taken} points were tried before."] * bool(trials) + journal.keep(standing)
        asked = ((point, ()) for point in iter(lambda: search.ask() if search.taken < planned else None, None))
        # A search learns nothing from points that are still in flight.
        in_flight = using.in_flight if exploring is None else min(using.in_flight, max(exploring, 2))
        deadline = time.monotonic() + seconds
        results = _results(using, asked, in_flight)
        try:
            for point, ended, failure in results:
                if failure:
                    notes.append(f"The machine failed {_TRIES} times at {point}, which has no trial. {failure}")
                    warnings.warn(notes[-1], WorkbenchWarning, stacklevel=2)
                add(ended)
                journal.write(so_far, ended)
                if on_progress:
                    on_progress(so_far())
                else:
                    show(_bar(so_far()))
                if time.monotonic() > deadline:
                    break
        finally:
            results.close()
            journal.write(so_far, force=True)
    journal.finish()
    order = {point_key(point): place for place, point in enumerate(points)}
    trials.sort(key=lambda trial: order[point_key(trial.knobs)])
    return so_far()
