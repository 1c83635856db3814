"""`wb.check` and `wb.bench`: every rival of a case, run on the device."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from workbench import worker
from workbench.errors import (
    LaunchError,
    UnsupportedError,
    WorkbenchError,
)
from workbench.measure import timing
from workbench.measure.case import CaseSource, make_case
from workbench.measure.evaluation import Evaluation, Result, evaluate, with_findings
from workbench.measure.failures import FAILURES, FATAL, own_line, status_of
from workbench.measure.limit_check import Limited, hold_to_limits
from workbench.measure.plan import Plan, Target, module_of
from workbench.measure.records import NO_ELEMENT, Bench, Check, Point, Size
from workbench.measure.sizes import one_size, size_list
from workbench.measure.staleness import staleness, warn_if_stale
from workbench.measure.verdict.judge import worst
from workbench.options import Options, at_launch
from workbench.runtime import Module, program_output, run_on_device
from workbench.runtime.backends import backend_for, counting
from workbench.runtime.backends.backend import warn_of, warn_once
from workbench.runtime.progress import progress_line
from workbench.runtime.shape import Shape

SIMULATOR_BUDGET_SECONDS = 3.0
_OVERHEAD_THREADS = 4096  # Starting a simulated instruction costs about as much as running it on this many.


def baselines_withheld(rival: str) -> str:
    """One that runs in this process may launch the same kernel, through an operator, and take the process down."""
    return f"Baselines run in this process, so they were left out where {rival} failed."


def run(
    plan: Plan,
    evaluation: Evaluation,
    l2: str | None,
    on_event: Callable[[Any], None] | None = None,
    echo: bool = False,
) -> Result:
    """With `echo`, what host code prints appears as it comes, and is not in the result."""
    job = evaluation.job
    before_reruns: list[Result] = []
    output: list[str] = []

    def listen(event: Any) -> None:
        if isinstance(event, Result):
            before_reruns.append(event)
        elif isinstance(event, program_output.Printed):
            if not before_reruns:
                program_output.echo(event) if echo else output.append(event.text)
        elif on_event:
            on_event(event)

    try:
        result = run_on_device(job.options, evaluate, evaluation, l2, on_event=listen, subject=evaluation.rival)
    except (*FAILURES, UnsupportedError, MemoryError) as error:
        if not before_reruns:
            if last := program_output.last_lines("".join(output)):
                error.args = ("\n".join([str(error), *last]),)
            raise
        result = before_reruns[0]  # The inputs that it failed on were ours, not the case's.
    if output:
        report = dataclasses.replace(result.report, output="".join(output) + result.report.output)
        result = dataclasses.replace(result, report=report)
    plan.module.loader.note_load(result.report.loads.get(plan.module.build.key))
    warn_once(plan.module.build.key, result.report.unchecked)
    if result.check is None and job.options.sim_checks == "warn":
        warn_of(result.report.findings)
    return result


def point_of(plan: Plan, evaluation: Evaluation, result: Result, size: Size, limited: Limited | None = None) -> Point:
    limited = limited or Limited()
    findings = result.report.findings if evaluation.job.options.sim_checks != "warn" else ()
    verdict = limited.added_to(_verdict(evaluation, result))
    shape = next(iter([*result.report.shapes.values(), *(step.shape for step in evaluation.job.launches)]), None)
    counted, source = result.report.counts_by_source, plan.module.build.request.source
    return Point(
        evaluation.rival,
        size,
        status="ok" if verdict.ok else "wrong",
        message=str(verdict.mismatch or limited.warning * (result.check is None)),
        timing=result.timing,
        check=None if result.check is None else verdict,
        bytes=plan.bytes,
        flops=None if plan.case.flops is None else round(plan.case.flops),
        baseline=evaluation.baseline is not None,
        block=shape.threads if shape else None,
        shared=shape.shared if shape else 0,
        line=own_line(plan, findings[0].line, findings[0].message) if findings else limited.line,
        counts=result.report.counts,
        own_counts=counted.get(source, ()) if counted.keys() - {source} else None,
    )


def _verdict(evaluation: Evaluation, result: Result) -> Check:
    """Where the case expects nothing, one with no figures."""
    if result.check is not None:
        return result.check
    return with_findings(Check(True, math.nan, math.nan, math.nan), result.report, evaluation.job)


def check(target: Target, case: CaseSource, *, size: Any = None) -> Check:
    """Runs each rival once, and holds its results against the case's reference, and what it uses against its limits.

    Baselines run where there is a GPU.

    Args:
        target: A module from `wb.compile`, or one of its kernels.
        case: A `wb.Case`, or a function that takes `size`, then any knobs by name, and returns one.
    Returns:
        A `Check`. A wrong result is an answer, not an error: see `.ok`, `.mismatch` and `.warnings`.
        A kernel whose cell has since failed to compile is not run, and is never `ok`.
    Raises:
        LaunchError: The case does not fit the kernel. DeviceFault, OutOfBoundsError: The kernel failed as it ran.
    Example:
        >>> m = wb.compile("__global__ void count(int* y) { y[threadIdx.x] = threadIdx.x; }")
        >>> print(wb.check(m, wb.Case((wb.out(4, np.int32),), grid=1, block=4, expect={"y": [0, 1, 2, 4]})).mismatch)
        y[3] is 3, expected 4 (the last element)
    """
    module = module_of(target)
    options = at_launch(module.options)
    plan = Plan(target, make_case(case, one_size(size), module.knobs))
    if not plan.case.checked and not (plan.case.limits and plan.launches):
        raise LaunchError("The case has no expect= or reference=, and no limits=, so there is nothing to check.")
    (backend := backend_for(options)).announce(options)
    if stale := next(filter(None, (staleness(plan, rival) for rival in plan.launches)), ""):
        unrun = Check(False, math.nan, math.nan, math.nan, dataclasses.replace(NO_ELEMENT, stale=stale))
        return dataclasses.replace(unrun, rivals=dict.fromkeys(plan.launches, unrun))
    checks = {}
    for rival in plan.rivals if backend.hardware and plan.case.checked else plan.launches:
        with progress_line() as show:
            evaluation = plan.evaluation(rival, options, counts=backend.counts and bool(plan.case.limits))
            result = run(plan, evaluation, None, show)
            limited = hold_to_limits(plan, evaluation, result, show)
        sys.stdout.write(result.report.output)
        verdict, dropped = limited.added_to(_verdict(evaluation, result)), staleness(plan, rival, dropped=True)
        checks[rival] = dataclasses.replace(verdict, warnings=(*verdict.warnings, dropped)) if dropped else verdict
    return dataclasses.replace(worst(checks.values()), rivals=checks)


def _simulated_work(plan: Plan) -> float:
    """In proportion to the time that it will take, if the kernels' work follows their bytes and the case's flops."""
    threads = 1
    for launch in plan.kernel_launches():
        with contextlib.suppress(*FAILURES):  # Running it will say so.
            threads = max(threads, (shape := plan.shape(launch)).blocks * shape.threads)
    return (plan.bytes + (plan.case.flops or 0)) * (1 + _OVERHEAD_THREADS / threads)


class _Budget:
    """Keeps a simulated sweep short, by predicting each size's time from the last one's."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._work = 0.0
        self.spent = False

    def allows(self, work: float) -> bool:
        if self._times and not self.spent:
            growth = work / max(self._work, 1)
            if len(self._times) > 1 and self._times[-2] > 0.2:  # Shorter times are mostly overhead.
                growth = max(growth, self._times[-1] / self._times[-2])
            self.spent = sum(self._times) + self._times[-1] * growth > SIMULATOR_BUDGET_SECONDS
        self._work = work
        self._times.append(0.0)
        return not self.spent

    def charge(self, seconds: float) -> None:
        self._times[-1] += seconds


class BenchRun:
    """The state of one `bench` call."""

    def __init__(self, options: Options, l2: str, counts: bool, on_event: Callable[[Any], None]) -> None:
        self.options, self.l2, self.counts, self.on_event = options, l2, counts, on_event
        self.timed = backend_for(options).hardware is not None
        self.budget = _Budget()
        self.echo = False
        self.shapes: dict[str, Shape] = {}  # By kernel, of its first launch in the simulator.
        self.points: list[Point] = []
        self.notes: dict[str, None] = {}
        self.targets: set[str] = set()
        self.outputs: dict[str, str] = {}
        self.errors: list[WorkbenchError] = []

    def measure(self, plan: Plan, size: Size) -> bool:
        """Adds a point for each rival. False if the simulator's budget leaves this size out."""
        wanted = not self.timed or self.counts or bool(plan.case.limits)
        simulate = wanted and self.budget.allows(_simulated_work(plan))
        if not self.timed and not simulate:
            return False
        if not self.timed and plan.baselines:
            self.notes[f"Baselines need a GPU, and were not run: {', '.join(plan.baselines)}."] = None
        if self.timed and plan.case.bytes is None:
            self.notes["Bytes count each array once; give Case(bytes=...) if the kernel moves more."] = None
        if not plan.case.checked and plan.case.args:
            self.notes["The case has no expect=, so results were not checked."] = None
        stopped = {point.rival for point in self.points if point.status == "timeout"}
        points = [self._point(plan, rival, size) for rival in plan.launches if rival not in stopped]
        if self.timed and not self._withholds_baselines(plan, points, stopped):
            points += [self._point(plan, rival, size) for rival in plan.baselines if rival not in stopped]
        if self.timed and self.counts and simulate:
            points = [self._counted(plan, point) for point in points]
        elif self.timed and self.counts:
            self.notes[f"Counts stop where the simulator would pass {SIMULATOR_BUDGET_SECONDS:g} s."] = None
        self.points += points
        if len(self.errors) == len(self.points) and all(isinstance(each, UnsupportedError) for each in self.errors):
            raise self.errors[0]  # No other size would fare better.
        return True

    def _withholds_baselines(self, plan: Plan, points: Sequence[Point], stopped: set[str]) -> bool:
        broken = stopped & plan.launches.keys() or {point.rival for point in points if point.status in FATAL}
        if withheld := bool(broken and plan.baselines and plan.keeps_baselines_here(self.options)):
            self.notes[baselines_withheld(min(broken))] = None
        return withheld

    def reject(self, size: Size, error: Exception) -> None:
        """Marks a size at which the case could not be made, for each rival so far."""
        reason = f"{type(error).__name__}: {error}"
        for rival, baseline in {point.rival: point.baseline for point in self.points}.items():
            self.errors.append(LaunchError(reason))
            self.points.append(Point(rival, size, "invalid", reason, baseline=baseline))

    def _point(self, plan: Plan, rival: str, size: Size) -> Point:
        try:
            evaluation = plan.evaluation(rival, self.options, counts=not self.timed)
            result = run(plan, evaluation, self.l2, self.on_event, self.echo)
            seconds = 0 if self.budget.spent else SIMULATOR_BUDGET_SECONDS
            limited = hold_to_limits(plan, evaluation, result, self.on_event, seconds)
        except (*FAILURES, UnsupportedError) as error:
            self.errors.append(error)
            if status_of(error) == "timeout":
                self.notes[f"{rival} timed out at size {size}, and was not run at later sizes."] = None
            baseline, line = rival in plan.baselines, own_line(plan, getattr(error, "line", None), str(error))
            return Point(rival, size, status_of(error), str(error), baseline=baseline, line=line)
        if not self.timed:
            self.budget.charge(result.effort)
        elif limited.effort and not self.counts:
            self.budget.charge(limited.effort)
        if limited.warning and result.check is None:
            self.notes[f"For {rival} at size {size}, {limited.warning}"] = None
        self.targets |= {step.program.build.arch for step in evaluation.job.steps}
        self.shapes = {**result.report.shapes, **self.shapes}
        self.outputs.setdefault(rival, result.report.output)
        return point_of(plan, evaluation, result, size, limited)

    def _counted(self, plan: Plan, point: Point) -> Point:
        if point.baseline or point.timing is None:
            return point
        try:
            evaluation = plan.evaluation(point.rival, counting(self.options), counts=True)
            result = run(plan, evaluation, None, self.on_event)
        except (*FAILURES, UnsupportedError) as error:
            self.notes[f"The simulator gave no counts for {point.rival}: {error}"] = None
            return point
        self.budget.charge(result.effort)
        self.notes |= {f"The simulator found in {each.message}": None for each in result.report.findings}
        counted = point_of(plan, evaluation, result, point.size)
        return dataclasses.replace(point, counts=counted.counts, own_counts=counted.own_counts)

    def over(
        self,
        sizes: Sequence[Size],
        target: Target,
        case: CaseSource,
        stands_for: Module | None,
        on_size: Callable[[Bench], None],
    ) -> Bench:
        """Gives the record even if every point has failed."""
        for position, size in enumerate(sizes):
            worker.check_cancelled()
            plan = None  # The last size's arrays go before the next are made.
            try:
                plan = Plan(target, make_case(case, size, module_of(target).knobs), stands_for, aside=position > 0)
            except Exception as error:  # The case function is the user's, and may run out of memory.
                if not self.points:
                    raise
                self.reject(size, error)
            if plan and not self.measure(plan, size):
                names = ", ".join(map(str, sizes[position:]))
                self.notes[f"The simulator stops a sweep at {SIMULATOR_BUDGET_SECONDS:g} s. Skipped: {names}."] = None
                return self.record(sizes[position:])
            on_size(self.record())
        return self.record()

    def record(self, skipped: Iterable[Size] = ()) -> Bench:
        return Bench(
            timing.as_run(timing.origin_of(self.options, self.l2), self.targets),
            tuple(self.points),
            timing.ceilings(self.options),
            tuple(skipped),
            tuple(self.notes),
            "".join(self.outputs.values()),
        )


def bench(
    target: Target,
    case: CaseSource,
    *,
    sizes: Any = None,
    l2: str = "cold",
    counts: bool = False,
    on_progress: Callable[[Bench], None] | None = None,
    stands_for: Module | None = None,
) -> Bench:
    """Checks and times each rival at each size. The simulator gives errors and counts in place of times.

    Args:
        target, case: As for `wb.check`.
        sizes: For a case function: a list, or text such as "2**10..2**20".
        l2: "cold" flushes L2 before each sample, and "warm" does not.
        counts: Whether to add the simulator's counts to a GPU's times.
        on_progress: Called with the record so far after each size. Then nothing is printed.
        stands_for: The module whose kernels the case's launches hold, if `target` is a rebuild of it.
    Returns:
        A `Bench`. `.points` has one for each rival and size; one that failed says so in its `.status`.
    Raises:
        WorkbenchError: Nothing ran at all. It is the first failure.
    Example:
        >>> m = wb.compile("__global__ void fill(int* y) { y[blockIdx.x] = 7; }")
        >>> case = lambda n: wb.Case((wb.out(n, np.int32),), grid=n, block=1, expect={"y": 7})
        >>> [(point.size, point.status) for point in wb.bench(m, case, sizes="4..8").points]
        [(4, 'ok'), (8, 'ok')]
    """
    module = module_of(target)
    warn_if_stale(target)
    listed: list[Size] = [None] if sizes is None else size_list(sizes)
    with progress_line() as show:
        run = BenchRun(
            at_launch(module.options), timing.checked_l2(l2), counts, (lambda _: None) if on_progress else show
        )
        record = run.over(listed, target, case, stands_for, on_progress or (lambda _: None))
    if len(run.errors) == len(run.points):
        raise run.errors[0]
    if on_progress is None:
        sys.stdout.write(record.output)
    return record
