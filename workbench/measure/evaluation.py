"""One rival on one case, run where the device is: launched, checked and timed."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench import worker
from workbench.errors import LaunchError
from workbench.measure.baselines import Baseline, Travelling, arrived, on_host, results_in
from workbench.measure.records import NO_ELEMENT, Check, Timing
from workbench.measure.timing import time_work
from workbench.measure.verdict.inputs import Inputs
from workbench.measure.verdict.judge import Output, Verdict
from workbench.options import adopting
from workbench.runtime.backends import backend_for, runnable_on
from workbench.runtime.backends.backend import Session
from workbench.runtime.job import Buffer, Job, Report, Window

_REDUCTION = 8  # An output this many times smaller than an input is taken for sums over it.
_TF32_ERROR = 1e-2


@dataclass(frozen=True)
class Expectation:
    name: str
    window: Window
    reference: NDArray[Any]
    positions: NDArray[np.int64] | None = None  # Flat, of the only elements that the reference covers.
    rtol: float | None = None
    atol: float | None = None
    compare: Travelling | None = None


@dataclass(frozen=True)
class Evaluation:
    rival: str
    job: Job
    expectations: tuple[Expectation, ...]
    baseline: Baseline | None = None

    @property
    def inputs(self) -> Inputs:
        windows = (patch.window for step in self.job.steps for patch in step.patches)
        return Inputs(self.job, self.baseline.windows if self.baseline else windows)


@dataclass(frozen=True)
class Result:
    report: Report
    check: Check | None
    timing: Timing | None
    effort: float  # Wall-clock seconds spent on the device's side: what a simulated sweep budgets.


@dataclass(frozen=True)
class _Run:
    """A job that has run once, and is still open. `time` takes "cold" or "warm"."""

    session: Session
    report: Report
    returned: Any = None
    time: Callable[[str], Timing] | None = None


def evaluate(evaluation: Evaluation, l2: str | None) -> Result:
    """With `l2`, the rival is timed too, if it is on a GPU.

    Before any reruns it emits a `Result`, which stands if one of them faults or hangs, and perhaps ends this process.
    """
    for compare in {expected.compare for expected in evaluation.expectations if isinstance(expected.compare, bytes)}:
        arrived(compare)  # It may import PyTorch, which is no part of the effort.
    job, began = evaluation.job, time.perf_counter()
    for step in job.steps:
        runnable_on(job.options, step.program.build.arch)
    with _running(evaluation, job) as run:
        outputs, report = _outputs(evaluation, run), dataclasses.replace(run.report, returned=None)
        verdict = Verdict(outputs)
        if evaluation.baseline and run.returned is not None:
            _refuse_unused(evaluation, run, verdict)
        timing = run.time(l2) if run.time and l2 is not None else None
    del run
    patience = 2 + 4 * (time.perf_counter() - began)  # On moved inputs, a kernel's loop may never end.

    def result(*why_unsettled: str) -> Result:
        check = None
        if outputs:
            check = dataclasses.replace(verdict.check(*why_unsettled), modelled=report.modelled)
            check = with_findings(_with_rounding(check, job), report, job)
        return Result(report, check, timing, time.perf_counter() - began)

    def rerun(moved: Job) -> list[Output]:
        limited = job.options.replace(
            {"launch_timeout": min(job.options.launch_timeout, patience), "sim_checks": "off"}
        )
        with adopting(limited), _running(evaluation, dataclasses.replace(moved, options=limited)) as again:
            return _outputs(evaluation, again)

    if verdict.in_doubt:
        worker.emit(result("the run did not finish on slightly different inputs"))
        verdict.settle(evaluation.inputs, rerun)
    return result()


def _with_rounding(check: Check, job: Job) -> Check:
    """Names a compiler's own rounding to TF32, in a failure that is small enough to come from that."""
    said = next(filter(None, (step.entry.metadata.get("rounding") for step in job.launches)), None)
    if check.mismatch is None or not said or not check.rel_l2 < _TF32_ERROR:
        return check
    return dataclasses.replace(check, mismatch=dataclasses.replace(check.mismatch, reason=said))


def with_findings(check: Check, report: Report, job: Job) -> Check:
    """A race makes a check wrong even if this order of the threads gave the right values."""
    found = [finding.message for finding in report.findings]
    if not found:
        return check
    if job.options.sim_checks == "warn":
        return dataclasses.replace(check, warnings=(*found, *check.warnings))
    mismatch = dataclasses.replace(check.mismatch or NO_ELEMENT, finding=found[0])
    return dataclasses.replace(check, ok=False, mismatch=mismatch, warnings=(*found[1:], *check.warnings))


@contextlib.contextmanager
def _running(evaluation: Evaluation, job: Job) -> Iterator[_Run]:
    backend, options = backend_for(job.options), job.options
    if (hardware := backend.hardware) is None:
        with backend.open(job) as untimed:
            yield _Run(untimed, report := untimed.run(), report.returned)
        return
    with hardware.open(job) as session, contextlib.ExitStack() as stack:
        baseline = evaluation.baseline
        work = stack.enter_context(baseline.bound(session, hardware)) if baseline else session.enqueue

        def timed(l2: str) -> Timing:
            with session.silenced():  # What it prints was shown for the first run.
                return time_work(hardware, work, restore=session.restore, l2=l2, limit=options.launch_timeout)

        if baseline is None:
            yield _Run(session, report := session.run(), report.returned, timed)
            return
        with worker.time_limit(options.launch_timeout + options.compile_timeout):  # It may compile kernels first.
            returned = work()
            session.wait()
        yield _Run(session, Report(), returned, timed)


def _results(evaluation: Evaluation, run: _Run) -> dict[str, Any]:
    spans = zip(run.session.addresses, evaluation.job.buffers, strict=True)
    windows = {expected.name: expected.window for expected in evaluation.expectations}
    if evaluation.baseline or run.returned is None:
        return results_in(run.returned, windows, [range(at, at + buffer.size) for at, buffer in spans])
    given = {patch.window.buffer for step in evaluation.job.steps for patch in step.patches}
    wanted = [name for name, window in windows.items() if window.buffer not in given]
    values = run.returned if isinstance(run.returned, tuple) else (run.returned,)
    if wanted and (len(values) != len(wanted) or any(value is None for value in values)):
        count = sum(value is not None for value in values)
        raise LaunchError(f"{evaluation.rival} returned {count} of the values expected for {', '.join(wanted)}.")
    return dict(zip(wanted, map(np.asarray, values), strict=False))


def _outputs(evaluation: Evaluation, run: _Run) -> list[Output]:
    results, longest = _results(evaluation, run), evaluation.inputs.longest
    outputs = []
    for expected in evaluation.expectations:
        name, window, positions = expected.name, expected.window, expected.positions
        buffer, before = evaluation.job.buffers[window.buffer], None
        if name in results:
            subject = f"What {'the baseline ' * bool(evaluation.baseline)}{evaluation.rival!r} returned for {name}"
            got = on_host(subject, results[name], window, positions)
        else:
            read = run.session.read
            got = window.of(read(window.buffer)) if positions is None else run.session.take(window, positions)
            before = _before(buffer, expected)
        outputs.append(
            Output(
                name,
                got,
                expected.reference,
                expected.rtol,
                expected.atol,
                None if expected.compare is None else arrived(expected.compare),
                before,
                blank=before is not None and buffer.data is None,
                sampled=None if positions is None else (positions, window.shape),
                reduces=longest >= _REDUCTION * window.size,
            )
        )
    return outputs


def _before(buffer: Buffer, expected: Expectation) -> NDArray[Any] | None:
    """What the expected elements held before the run, where that is at hand."""
    window = expected.window
    if buffer.data is None:
        poison = np.ndarray((), window.dtype, bytes([buffer.fill]) * window.dtype.itemsize)
        return np.broadcast_to(poison, expected.reference.shape)
    return window.of(buffer.data) if buffer.data.size == buffer.size and expected.positions is None else None


def _refuse_unused(evaluation: Evaluation, run: _Run, verdict: Verdict) -> None:
    """A baseline that leaves an output unwritten, and returns what fits none, is misused rather than wrong."""
    mismatch = verdict.check().mismatch if evaluation.expectations else None
    if mismatch and mismatch.unwritten and mismatch.count == mismatch.size:
        names = ", ".join(expected.name for expected in evaluation.expectations)
        raise LaunchError(
            f"The baseline {evaluation.rival!r} did not write {mismatch.argument}, and the "
            f"{type(run.returned).__name__} that it returned has no result for it. Return a new array for each of "
            f"{names}: as a tuple in that order, or a dict by name."
        )
