"""Tries the points of a sweep: here, with builds running ahead of the device, or on an executor's workers."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import pickle
import threading
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Protocol

import cloudpickle

from workbench import compiler, worker
from workbench.errors import (
    LaunchError,
    MachineError,
    OptionError,
    UnknownNameError,
    UnsupportedError,
    WorkbenchError,
    explaining_memory,
)
from workbench.measure import failures, limit_check, runs, timing
from workbench.measure.case import Case, CaseSource, Launch, knobs_named, make_case
from workbench.measure.plan import Plan, counterpart
from workbench.measure.records import Origin, Size
from workbench.measure.tuning import keys
from workbench.measure.tuning.fingerprint import Fingerprints, digest
from workbench.measure.tuning.sweep import CaseKey, Trial, TrialKey, Values, point_key
from workbench.options import Options, adopting, at_launch
from workbench.runtime import Kernel, Module, targeted
from workbench.runtime.backends import backend_for, untargeted
from workbench.simulator.counts import total

_FAILURES = (*failures.FAILURES, UnsupportedError, UnknownNameError, OptionError)
_KEPT_CASES = 2
_REMOTE_IN_FLIGHT = 64
_COUNTING_SECONDS = 1.0  # In the simulator, for the limits of a trial that a GPU has run.

# A point's trials from a file, to be verified. With none, the point is to be run.
Stored = Sequence[Trial]


@dataclasses.dataclass(eq=False)
class _Drawn:
    """One call of a case function, and what is worked out once for it."""

    case: Case
    references: dict[Case, Any] = dataclasses.field(default_factory=dict)
    key: CaseKey | None = None
    second_key: CaseKey | None = None  # That of another call, which shows what the function draws at random.


@dataclasses.dataclass(eq=False)
class Experiment:
    """All that a trial needs but its point. `kernel` is the one kernel to run, if not the whole module."""

    module: Module
    kernel: Kernel | None
    case: CaseSource
    stands_for: Module
    size: Size
    l2: str
    options: Options
    _cases: dict[str, _Drawn] = dataclasses.field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cases": {}}

    def build(self, point: Values) -> Module | WorkbenchError:
        with adopting(self.options):
            try:
                module = self.module.rebuild(point)
                # Signatures take a compile of their own, which should not wait for the device's turn.
                for entry in module.build.entries:
                    compiler.parameters(module.build, entry)
                compiler.variables(module.build)
                return module
            except MachineError:
                raise
            except _FAILURES as error:
                return error

    def _drawn(self, point: Values) -> _Drawn:
        """Points that differ only in knobs which the case does not name share one."""
        name = point_key(knobs_named(self.case, point))
        if name not in self._cases:
            if len(self._cases) >= _KEPT_CASES:
                del self._cases[next(iter(self._cases))]
            self._cases[name] = _Drawn(make_case(self.case, self.size, point))
        return self._cases[name]

    def case_at(self, point: Values) -> Case:
        return self._drawn(point).case

    def plan(self, point: Values, module: Module) -> Plan:
        target = module if self.kernel is None else counterpart(self.kernel, module)
        return Plan(target, self.case_at(point), self.stands_for, self._drawn(point).references)

    @functools.cached_property
    def _function(self) -> str:
        """It waits for its first use, by when generic kernels have their types."""
        return "" if isinstance(self.case, Case) else Fingerprints().of(self.case)

    def _key_of(self, plan: Plan) -> CaseKey:
        try:
            referenced = plan.referenced()
        except MachineError:
            raise
        except _FAILURES as error:  # The trial will end with it.
            referenced = str(error)
        return keys.case_key(self._function, plan.case, referenced)

    def _key(self, point: Values, plan: Plan) -> CaseKey:
        drawn = self._drawn(point)
        drawn.key = drawn.key or self._key_of(plan)
        return drawn.key

    def _second_key(self, point: Values, plan: Plan) -> CaseKey:
        if (drawn := self._drawn(point)).second_key is None:
            with contextlib.suppress(Exception):  # Then nothing is known to be random.
                again = make_case(self.case, self.size, point)
                drawn.second_key = self._key_of(Plan(plan.target, again, self.stands_for))
        return drawn.second_key or self._key(point, plan)

    def trials(self, point: Values, built: Module | WorkbenchError, stored: Stored = ()) -> list[Trial]:
        """One for each rival; a point that fails before it has rivals gives a single trial. Raises `MachineError`.

        With `stored`, nothing runs: they come back if they still stand, and otherwise none do.
        """
        with adopting(self.options), explaining_memory("The trial"):
            options = targeted(untargeted(self.options)) if isinstance(built, Exception) else at_launch(built.options)
            blank, plan = self._prepared(point, built, timing.origin_of(options, self.l2))
            kernels = list(keys.kernels(plan)) if plan else blank.message
            setup = digest(keys.own_code(), kernels, keys.run_options(options), blank.origin, self.size, self.l2)
            key = TrialKey(setup, self._key(point, plan) if plan else CaseKey(), options.launch_timeout)
            if stored:
                return list(stored) if all(self._stands(trial, key, plan) for trial in stored) else []
            blank = dataclasses.replace(blank, size=self.size, key=key)
            if plan is None:
                return [blank]
            return [self._trial(plan, options, dataclasses.replace(blank, rival=rival)) for rival in plan.launches]

    def _prepared(self, point: Values, built: Module | WorkbenchError, origin: Origin) -> tuple[Trial, Plan | None]:
        """A trial to fill in and its plan; or a trial that says why there is none."""
        if isinstance(built, Exception):
            return Trial(dict(point), failures.status_of(built), origin, message=str(built)), None
        try:
            with explaining_memory("The case"):
                return Trial(dict(point), "invalid", origin), self.plan(point, built)
        except MachineError:
            raise
        except Exception as error:  # The case function is the user's, and may reject a point in any way.
            return Trial(dict(point), "invalid", origin, message=f"{type(error).__name__}: {error}"), None

    def _stands(self, trial: Trial, now: TrialKey, plan: Plan | None) -> bool:
        if trial.key is None or trial.key.setup != now.setup:
            return False
        # More time can mend only a trial that ran out of it, and less can spoil only the others.
        extra = now.launch_timeout - trial.key.launch_timeout
        if extra > 0 if trial.status == "timeout" else extra < 0:
            return False
        return keys.same_case(
            trial.key.case, now.case, lambda: self._second_key(trial.knobs, plan) if plan else now.case
        )

    def _trial(self, plan: Plan, options: Options, trial: Trial) -> Trial:
        try:
            launch = plan.launches[trial.rival][0]
            # Which kernel a launcher runs is known only where the module has one.
            own = (
                [plan.specialised(launch)]
                if isinstance(launch, Launch)
                else plan.module_for(launch).typed.kernels.values()
            )
            kernel = next(iter(own)) if len(own) == 1 else None
            trial = dataclasses.replace(trial, resources=kernel.resources if kernel else None)
            evaluation = plan.evaluation(trial.rival, options, counts=backend_for(options).counts)
            targets = {step.program.build.arch for step in evaluation.job.steps}
            trial = dataclasses.replace(trial, origin=timing.as_run(trial.origin, targets))
            if kernel and isinstance(launch, Launch):
                shape = plan.shape(launch)
                trial = dataclasses.replace(trial, occupancy=kernel.occupancy(shape.block, shape.shared))
            result = runs.run(plan, evaluation, self.l2)
            limited = limit_check.hold_to_limits(plan, evaluation, result, seconds=_COUNTING_SECONDS)
            point = runs.point_of(plan, evaluation, result, self.size, limited)
        except MachineError:
            raise
        except _FAILURES as error:
            return dataclasses.replace(trial, status=failures.status_of(error), message=str(error))
        shared = {name: getattr(point, name) for name in ("status", "message", "timing", "check", "bytes", "flops")}
        return dataclasses.replace(trial, **shared, counts=total(point.counts) if point.counts else None)


class Runner(Protocol):
    """`in_flight` is how many points may be started and not yet finished."""

    in_flight: int

    def start(self, point: Values, stored: Stored) -> Future[Any]: ...

    def finish(self, point: Values, stored: Stored, result: Any) -> list[Trial]:
        """As `Experiment.trials`."""


class _Local:
    """Builds run on threads. The device is used by the caller's thread alone, so that no trial disturbs another."""

    def __init__(self, experiment: Experiment, pool: Executor, stopping: threading.Event) -> None:
        self._experiment, self._pool, self._stopping = experiment, pool, stopping
        self.in_flight = experiment.options.num_compile_threads + 1

    def start(self, point: Values, stored: Stored) -> Future[Any]:
        return self._pool.submit(self._build, point)

    def _build(self, point: Values) -> Module | WorkbenchError:
        with worker.cancellable(self._stopping):
            return self._experiment.build(point)

    def finish(self, point: Values, stored: Stored, result: Any) -> list[Trial]:
        return self._experiment.trials(point, result, stored)


def try_point(experiment: bytes, point: Values, stored: Stored, ticket: str) -> list[Trial]:
    """Runs on an executor's worker, on its GPU. `ticket` keeps Dask from answering with an earlier result."""
    loaded: Experiment = pickle.loads(experiment)
    return loaded.trials(point, loaded.build(point), stored)


class _Remote:
    def __init__(self, experiment: Experiment, executor: Executor) -> None:
        self._executor = executor
        self.in_flight = _REMOTE_IN_FLIGHT
        try:
            self._experiment = cloudpickle.dumps(experiment)
        except (pickle.PicklingError, TypeError) as error:
            raise LaunchError(f"The case cannot be sent to the executor's workers: {error}.") from None

    def start(self, point: Values, stored: Stored) -> Future[Any]:
        return self._executor.submit(try_point, self._experiment, point, stored, uuid.uuid4().hex)

    def finish(self, point: Values, stored: Stored, result: Any) -> list[Trial]:
        return list(result)


@contextlib.contextmanager
def runner(experiment: Experiment, executor: Any) -> Iterator[Runner]:
    if executor is not None:
        executor = executor.get_executor() if hasattr(executor, "get_executor") else executor  # A Dask client.
        if not isinstance(executor, Executor):
            raise OptionError(f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}.")
        yield _Remote(experiment, executor)
        return
    stopping = threading.Event()
    with ThreadPoolExecutor(experiment.options.num_compile_threads, "workbench-build") as pool:
        try:
            yield _Local(experiment, pool, stopping)
        finally:
            stopping.set()
