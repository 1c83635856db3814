"""One rival on one case, run where the device is: launched, checked and timed."""

from __future__ import annotations

import dataclasses
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import NDArray

from workbench import worker
from workbench.errors import LaunchError
from workbench.measure.compare import compare, worst
from workbench.measure.records import Check, Timing
from workbench.measure.timing import time_on_gpu
from workbench.runtime import card
from workbench.runtime.backends.cuda import driver, printed
from workbench.runtime.dispatch import open_session
from workbench.runtime.job import Job, Report, Session, Window

if TYPE_CHECKING:
    from workbench.runtime.backends.cuda.session import GpuSession


@dataclass(frozen=True)
class Expectation:
    name: str
    window: Window
    reference: NDArray[Any]


@dataclass(frozen=True)
class Baseline:
    """A function (cloudpickled, if it has to travel) and its arguments, with each array as a `Window`."""

    function: bytes | Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]


@dataclass(frozen=True)
class Attempt:
    rival: str
    job: Job
    expectations: tuple[Expectation, ...]
    rtol: float | None
    atol: float | None
    baseline: Baseline | None = None


@dataclass(frozen=True)
class Result:
    report: Report
    check: Check | None
    timing: Timing | None
    effort: float  # Wall-clock seconds spent on the device's side: what a simulated sweep budgets.


def run_attempt(attempt: Attempt, l2: str | None) -> Result:
    """With `l2`, the attempt is timed too, if it is on a GPU."""
    job, timing, began = attempt.job, None, time.perf_counter()
    with open_session(job) as session:
        gpu = cast("GpuSession", session) if card(job.options) else None
        work, returned = None, None
        if attempt.baseline is None:
            report = session.run()
        else:
            assert gpu is not None
            work = _bound(attempt.rival, attempt.baseline, gpu)
            report, returned = Report(), _first_call(work, gpu)
        check = _judge(attempt, session, returned)
        if l2 is not None and gpu is not None:
            with printed.captured(gpu.prints):  # What it prints was shown for the first run.
                limit = job.options.launch_timeout
                timing = time_on_gpu(work or gpu.enqueue, restore=gpu.restore, l2=l2, limit=limit)
    if check is not None:
        check = dataclasses.replace(check, modelled=report.modelled)
    return Result(report, check, timing, time.perf_counter() - began)


def _bound(name: str, baseline: Baseline, session: GpuSession) -> Callable[[], Any]:
    def real(value: Any) -> Any:
        return session.array(value) if isinstance(value, Window) else value

    function = pickle.loads(baseline.function) if isinstance(baseline.function, bytes) else baseline.function
    arguments = [real(value) for value in baseline.arguments]
    keywords = {key: real(value) for key, value in baseline.keywords.items()}

    def call() -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            if driver.status_of(error) is not None:
                raise
            raise LaunchError(f"The baseline {name!r} raised {type(error).__name__}: {error}") from error

    return call


def _first_call(work: Callable[[], Any], session: GpuSession) -> NDArray[Any] | None:
    """Runs a baseline once, and gives the array that it returned in place of writing an argument, if any."""
    import cupy

    options = session.job.options
    with worker.time_limit(options.launch_timeout + options.compile_timeout):  # It may compile kernels first.
        returned = work()
        cupy.cuda.Device().synchronize()
    if not isinstance(returned, cupy.ndarray):
        return None
    spans = zip(session.addresses, session.job.buffers, strict=True)
    return None if any(0 <= returned.data.ptr - at < b.size for at, b in spans) else returned.get()


def _judge(attempt: Attempt, session: Session, returned: NDArray[Any] | None) -> Check | None:
    checks = []
    for expected in attempt.expectations:
        if returned is not None and len(attempt.expectations) == 1:
            got = returned
        else:
            got = expected.window.of(session.read(expected.window.buffer))
        check = compare(got, expected.reference, name=expected.name, rtol=attempt.rtol, atol=attempt.atol)
        buffer = attempt.job.buffers[expected.window.buffer]
        if check.mismatch and buffer.data is None and got is not returned:
            # As a slice, since a scalar would tidy a bool's byte.
            element = got[tuple(slice(at, at + 1) for at in check.mismatch.index) or None].tobytes()
            if element == bytes([buffer.fill]) * len(element):
                check = dataclasses.replace(check, mismatch=dataclasses.replace(check.mismatch, unwritten=True))
        checks.append(check)
    return worst(checks) if checks else None
