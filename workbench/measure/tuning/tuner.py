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
from workbench.measure import failures, runs, timing
from workbench.measure.case import CaseSource
from workbench.measure.plan import Plan, Target, give_types, module_of
from workbench.measure.records import Point, Size
from workbench.measure.sizes import one_size, size_list
from workbench.measure.staleness import warn_if_stale
from workbench.measure.tuning.journal import Journal
from workbench.measure.tuning.search import Search
from workbench.measure.tuning.space import Axes, Where, axes_of, points_of
from workbench.measure.tuning.sweep import StrPath, Sweep, Trial, Values, point_key
from workbench.measure.tuning.trials import Experiment, Runner, Stored, runner
from workbench.options import Options, at_launch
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


def _faulting(plan: Plan, options: Options) -> str | None:
    """The first of the module's own rivals that faults or times out."""
    for rival in plan.launches:
        try:
            runs.run(plan, plan.evaluation(rival, options), None)
        except (*failures.FAILURES, MachineError) as error:
            if failures.status_of(error) in failures.FATAL:
                return rival
    return None


def _baselines(experiment: Experiment, point: Values, notes: list[str]) -> Iterator[Point]:
    """No knob moves a baseline, so each is measured once."""
    if experiment.case_at(point).baselines and backend_for(experiment.options).hardware:
        plan = experiment.plan(point, experiment.module)
        if plan.keeps_baselines_here(experiment.options) and (broken := _faulting(plan, experiment.options)):
            notes.append(runs.baselines_withheld(broken))
            return
        for name in plan.baselines:
            try:
                evaluation = plan.evaluation(name, experiment.options)
                yield runs.point_of(plan, evaluation, runs.run(plan, evaluation, experiment.l2), experiment.size)
            except MachineError as error:
                notes.append(f"The machine failed, and the baseline {name} was not measured. {error}")
            except failures.FAILURES as error:
                yield Point(name, experiment.size, failures.status_of(error), str(error), baseline=True)


def _prepare(experiment: Experiment, points: list[Values], original: Module) -> Values:
    """Gives the home point, at which generic kernels get their types. Their trials are then built side by side."""
    home, module, kernel = _home(experiment, points), experiment.module, experiment.kernel
    with contextlib.suppress(*failures.FAILURES):
        give_types(module if kernel is None else module[kernel.name], experiment.case_at(home), stands_for=original)
    return home


@dataclasses.dataclass
class _Run:
    """The state of one `tune` call. `most` points may be tried at each size, and `seconds` spent on them all."""

    axes: Axes
    points: list[Values]
    sizes: tuple[Size, ...]
    most: float
    seconds: float
    journal: Journal
    executor: Any
    on_progress: Callable[[Sweep], None] | None
    size: Size = None
    trials: list[Trial] = dataclasses.field(default_factory=list)
    baselines: list[Point] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def planned(self) -> int:
        return int(min(self.most, len(self.points)))

    def so_far(self) -> Sweep:
        return Sweep(
            self.axes,
            tuple(self.trials),
            self.planned * max(len(self.sizes), 1),
            self.sizes[-1] if self.sizes else self.size,
            tuple(self.baselines),
            tuple(dict.fromkeys(self.notes)),
            self.journal.identity,
            self.journal.superseded,
            self.sizes,
        )

    def warn(self, sentence: str) -> None:
        self.notes.append(sentence)
        warnings.warn(sentence, WorkbenchWarning, stacklevel=3)

    def at_size(self, experiment: Experiment, home: Values) -> None:
        planned, journal, self.size = self.planned, self.journal, experiment.size
        limited = max(planned // 3, 2) if planned < len(self.points) else None
        exploring = _TIMED_EXPLORING if self.seconds < math.inf else limited
        search = Search(self.points, self.axes, exploring)
        if not experiment.case_at(home).checked:
            self.notes.append("The case has no expect=, so the trials were not checked.")
        if self.executor is None:
            self.baselines += _baselines(experiment, home, self.notes)

        def add(ended: Iterable[Trial]) -> None:
            for trial in ended:
                search.tell(trial)
                self.trials.append(dataclasses.replace(trial, base=experiment.module))

        with runner(experiment, self.executor) as using, progress_line() as show:
            standing = _standing(using, journal.stored(self.size), show)
            add(trial for trial in standing if search.covers(trial.knobs))
            resumed = [f"Resumed: {search.taken} points were tried before."] * bool(search.taken)
            where = f"Size {self.size}: " * bool(self.sizes)
            self.notes[:0] = [where + note for note in resumed + journal.keep(self.size, standing)]
            asked = ((point, ()) for point in iter(lambda: search.ask() if search.taken < planned else None, None))
            # A search learns nothing from points that are still in flight.
            in_flight = using.in_flight if exploring is None else min(using.in_flight, max(exploring, 2))
            deadline = time.monotonic() + self.seconds / max(len(self.sizes), 1)
            results = _results(using, asked, in_flight)
            try:
                for point, ended, failure in results:
                    if failure:
                        self.warn(f"{where}The machine failed {_TRIES} times at {point}, which has no trial. {failure}")
                    add(ended)
                    journal.write(self.so_far, ended)
                    if self.on_progress:
                        self.on_progress(self.so_far())
                    else:
                        show(_bar(self.so_far()))
                    if time.monotonic() > deadline:
                        break
            finally:
                results.close()
                journal.write(self.so_far, force=True)

    def finish(self) -> Sweep:
        self.journal.finish()
        sizes = self.sizes or (self.size,)
        order = {point_key(point): place for place, point in enumerate(self.points)}
        self.trials.sort(key=lambda trial: (sizes.index(trial.size), order[point_key(trial.knobs)]))
        return self.so_far()


def tune(
    target: Target,
    case: CaseSource,
    *,
    knobs: Mapping[str, Any] | None = None,
    where: Where = None,
    budget: int | str | None = None,
    executor: Any = None,
    size: Any = None,
    sizes: Any = None,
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
        sizes: In its place: a list, or text such as "2**10..2**20". Each is tuned apart, and `.best_for(size)` picks
            among them. Each gets a `budget` of points, or an equal share of a time.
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
    warn_if_stale(target)
    module, axes = axes_of(original, case, knobs)
    offered = knobs is None or all(knobs.get(name) is knob.values for name, knob in original.knob_space.items())
    points = points_of(module, axes, where, offered=offered, kernel=target.name if isinstance(target, Kernel) else None)
    if size is not None and sizes is not None:
        raise OptionError("Give size= or sizes=, not both.")
    listed = () if sizes is None else tuple(size_list(sizes))
    first, *later = listed or (one_size(size),)
    limits, options = _limits(budget), at_launch(module.options)
    if executor is None:
        warm_up(options)
    kernel = target if isinstance(target, Kernel) else None
    experiment = Experiment(module, kernel, case, stands_for or original, first, timing.checked_l2(l2), options)
    home = _prepare(experiment, points, original)
    run = _Run(axes, points, listed, *limits, Journal(experiment, save, bool(listed)), executor, on_progress)
    run.at_size(experiment, home)
    for each in later:
        experiment = dataclasses.replace(experiment, size=each)
        try:
            home = _prepare(experiment, points, original)
        except Exception as error:  # The case function is the user's, and may run out of memory.
            run.warn(f"The size {each} was left out, as its case raised {type(error).__name__}: {error}")
        else:
            run.at_size(experiment, home)
    return run.finish()
