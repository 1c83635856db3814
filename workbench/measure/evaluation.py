"""One rival on one case, run where the device is: launched, checked and timed."""

from __future__ import annotations

import dataclasses
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench import worker
from workbench.errors import LaunchError
from workbench.measure.compare import compare, worst
from workbench.measure.records import Check, Timing
from workbench.measure.timing import time_work
from workbench.runtime import view_array
from workbench.runtime.backends import backend_for, runnable_on
from workbench.runtime.backends.backend import Hardware, HardwareSession, Session
from workbench.runtime.interop import to_host
from workbench.runtime.job import Job, Report, Window


@dataclass(frozen=True)
class Expectation:
    name: str
    window: Window
    reference: NDArray[Any]
    positions: NDArray[np.int64] | None = None  # Flat, of the only elements that the reference covers.


@dataclass(frozen=True)
class Baseline:
    """A function (cloudpickled, if it has to travel) and its arguments, with each array as a `Window`."""

    function: bytes | Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]


@dataclass(frozen=True)
class Evaluation:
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


def evaluate(evaluation: Evaluation, l2: str | None) -> Result:
    """With `l2`, the rival is timed too, if it is on a GPU."""
    job, timing, began = evaluation.job, None, time.perf_counter()
    backend = backend_for(job.options)
    for step in job.steps:
        runnable_on(job.options, step.program.build.arch)
    if (hardware := backend.hardware) is None:
        with backend.open(job) as session:
            report = session.run()
            check = _judge(evaluation, session, None)
    else:
        with hardware.open(job) as session:
            work = evaluation.baseline and _bound(evaluation.rival, evaluation.baseline, session, hardware)
            report, returned = (Report(), _first_call(work, session, job)) if work else (session.run(), None)
            check = _judge(evaluation, session, returned)
            if l2 is not None:
                with session.silenced():  # What it prints was shown for the first run.
                    limit = job.options.launch_timeout
                    timing = time_work(hardware, work or session.enqueue, restore=session.restore, l2=l2, limit=limit)
    if check is not None:
        check = dataclasses.replace(check, modelled=report.modelled)
    return Result(report, check, timing, time.perf_counter() - began)


def _bound(name: str, baseline: Baseline, session: HardwareSession, hardware: Hardware) -> Callable[[], Any]:
    def real(value: Any) -> Any:
        return session.array(value) if isinstance(value, Window) else value

    function = pickle.loads(baseline.function) if isinstance(baseline.function, bytes) else baseline.function
    arguments = [real(value) for value in baseline.arguments]
    keywords = {key: real(value) for key, value in baseline.keywords.items()}

    def call() -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            if hardware.raised(error):
                raise
            raise LaunchError(f"The baseline {name!r} raised {type(error).__name__}: {error}") from error

    return call


def _first_call(work: Callable[[], Any], session: HardwareSession, job: Job) -> NDArray[Any] | None:
    """Runs a baseline once, and gives the array that it returned in place of writing an argument, if any."""
    with worker.time_limit(job.options.launch_timeout + job.options.compile_timeout):  # It may compile kernels first.
        returned = work()
        session.wait()
    if (view := view_array(returned)) is None:
        return None
    spans = zip(session.addresses, job.buffers, strict=True)
    return None if any(0 <= view.address - at < buffer.size for at, buffer in spans) else to_host(returned)


def _judge(evaluation: Evaluation, session: Session, returned: NDArray[Any] | None) -> Check | None:
    checks = []
    for expected in evaluation.expectations:
        if returned is not None and len(evaluation.expectations) == 1:
            got = returned if expected.positions is None else returned.take(expected.positions)
        elif expected.positions is not None:
            got = session.take(expected.window, expected.positions)
        else:
            got = expected.window.of(session.read(expected.window.buffer))
        check = compare(got, expected.reference, name=expected.name, rtol=evaluation.rtol, atol=evaluation.atol)
        buffer = evaluation.job.buffers[expected.window.buffer]
        if check.mismatch and buffer.data is None and got is not returned:
            # As a slice, since a scalar would tidy a bool's byte.
            element = got[tuple(slice(at, at + 1) for at in check.mismatch.index) or None].tobytes()
            if element == bytes([buffer.fill]) * len(element):
                check = dataclasses.replace(check, mismatch=dataclasses.replace(check.mismatch, unwritten=True))
        checks.append(check)
    return worst(checks) if checks else None
