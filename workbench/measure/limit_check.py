"""Holds a rival that has run to its case's limits. Beside a GPU, that takes a run in the simulator too."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.errors import (
    MachineError,
    UnsupportedError,
    WorkbenchError,
)
from workbench.measure import limits
from workbench.measure.evaluation import Evaluation, Result
from workbench.measure.failures import FAILURES, own_line, status_of
from workbench.measure.plan import Plan
from workbench.measure.records import NO_ELEMENT, Check
from workbench.runtime import program_output, run_on_device
from workbench.runtime.backends import backend_for, counting
from workbench.runtime.job import Job, Report


@dataclasses.dataclass(frozen=True)
class Limited:
    """How a rival stands against its case's limits. `line` is the first `failure`'s, in the module's own source."""

    failure: str = ""
    warning: str = ""
    line: int | None = None
    effort: float = 0.0  # Seconds in the simulator, beside a GPU.

    def added_to(self, check: Check) -> Check:
        if self.failure:
            mismatch = dataclasses.replace(check.mismatch or NO_ELEMENT, limits=self.failure)
            check = dataclasses.replace(check, ok=False, mismatch=mismatch)
        return dataclasses.replace(check, warnings=(*check.warnings, self.warning)) if self.warning else check


class _Counted(NamedTuple):
    report: Report
    error: WorkbenchError | None = None  # What ended the run early.
    effort: float = 0.0  # Seconds, without the worker's start.


def _count(job: Job) -> _Counted:
    began = time.perf_counter()
    return _Counted(*backend_for(job.options).count(job), time.perf_counter() - began)


def _simulated_beside(
    plan: Plan, evaluation: Evaluation, seconds: float, on_event: Callable[[Any], None] | None
) -> _Counted:
    """The counts of a rival that has run on a GPU, for as much of it as the simulator runs in `seconds`."""
    options = counting(evaluation.job.options).replace({"launch_timeout": seconds, "sim_checks": "off"})

    def listen(event: Any) -> None:
        if on_event and not isinstance(event, program_output.Printed):  # The GPU's run has printed it.
            on_event(event)

    try:
        job = plan.evaluation(evaluation.rival, options, counts=True, checked=False).job
        return run_on_device(options, _count, job, on_event=listen, subject=evaluation.rival)
    except MachineError:
        raise
    except (*FAILURES, UnsupportedError) as error:
        return _Counted(Report(), error)


def hold_to_limits(
    plan: Plan,
    evaluation: Evaluation,
    result: Result,
    on_event: Callable[[Any], None] | None = None,
    seconds: float | None = None,
) -> Limited:
    """Beside a GPU, the simulator gets `seconds` to count, and what it leaves undecided is a warning.

    With no `seconds` it gets `launch_timeout`, and that is a failure. So, always, is code that it cannot run.
    """
    job, report, error, effort = evaluation.job, result.report, None, 0.0
    if not (given := plan.case.limits) or evaluation.baseline:
        return Limited()
    uncounted = [] if job.counts else limits.simulated(given, job)
    allowed = min(job.options.launch_timeout, math.inf if seconds is None else seconds)
    if uncounted and allowed:
        report, error, effort = _simulated_beside(plan, evaluation, allowed, on_event)
    found = limits.exceeded(given, limits.Usage.of(job, report), partial=error is not None)
    failures, warning = [message for message, _ in found.values()], ""
    if (error or not allowed) and (names := " and ".join(name for name in uncounted if name not in found)):
        if error and status_of(error) != "timeout":
            failures.append(f"{names} could not be checked, since the simulator cannot run it: {error}")
        elif seconds is None:
            failures.append(
                f"{names} could not be checked: the simulator, which counts beside a GPU too, did not finish within "
                f"launch_timeout ({allowed:g} s). Use a smaller size, or raise launch_timeout."
            )
        elif error:
            warning = f"{names} held for the {allowed:g} s that the simulator was given; the rest was not checked."
        else:
            warning = f"{names} went unchecked, since this size is too large for the simulator."
    line = next((own_line(plan, line, message) for message, line in found.values()), None)
    return Limited("\nAnd ".join(failures), warning, line, effort)
