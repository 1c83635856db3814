"""Collects one rival's hardware counters, where the device is."""

from __future__ import annotations

import contextvars
import dataclasses
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from workbench import compiler
from workbench.errors import WorkbenchError
from workbench.measure import timing
from workbench.measure.plan import Plan
from workbench.measure.profile.measured import Measured, joined
from workbench.measure.records import Ceilings, Origin
from workbench.options import Options
from workbench.runtime import backend_for, run_on_device
from workbench.runtime.backends import runnable_on
from workbench.runtime.backends.counters import CountersUnavailable, LaunchCounters
from workbench.runtime.job import Job

_PLACED = 0.9
_METHOD = "CUPTI's counters, cold L2, inputs restored before each replay"


@dataclass(frozen=True)
class Collected:
    """One rival's launches, with the card that ran them. `notes` say what is missing."""

    origin: Origin
    multiprocessors: int
    ceilings: Ceilings
    launches: tuple[Measured, ...]
    notes: tuple[str, ...] = ()


def _count(job: Job) -> tuple[LaunchCounters, ...]:
    hardware = backend_for(job.options).hardware
    assert hardware is not None
    for step in job.steps:
        runnable_on(job.options, step.program.build.arch)
    with hardware.open(job) as session:
        session.run()  # Before CUPTI, so that a fault is explained like any other.
        with session.silenced():
            return session.counters(job.options.launch_timeout) if job.steps else ()


def collect(plan: Plan, rival: str, options: Options) -> Collected:
    """Raises `CountersUnavailable`."""
    backend, job = backend_for(options), plan.evaluation(rival, options, checked=False).job
    if job.has_calls:
        raise CountersUnavailable("The card's counters follow a wb.Launch and not a wb.Call, so this is simulated.")
    launches, notes = [], []
    with ThreadPoolExecutor(1) as helper:  # nvdisasm takes longer than the counters do.
        run = contextvars.copy_context().run
        listings = [helper.submit(run, compiler.sass_listing, step.program.build, step.entry) for step in job.launches]
        counted = run_on_device(options, _count, job, subject=rival)
    for step, counters, listing in zip(job.launches, counted, listings, strict=True):
        try:
            sass = listing.result()
        except WorkbenchError as error:
            sass = ()
            notes.append(f"Nothing can be placed at a line without the SASS. {error}")
        notes += counters.notes
        own = plan.owns(step)
        launch = joined(step, own, counters, sass)
        taken = sum(count for stalls in counters.stalls.values() for count in stalls.values())
        if sass and sum(each.samples for each in launch.instructions) < _PLACED * taken:
            notes.append(f"The stall samples of {launch.kernel} are left out, since CUPTI lost or misplaced many.")
            launch = joined(step, own, dataclasses.replace(counters, stalls={}), sass)
        launches.append(launch)
    ceilings = timing.ceilings(options)
    assert backend.hardware is not None
    assert ceilings is not None
    origin = dataclasses.replace(timing.origin_of(options), method=_METHOD)
    return Collected(origin, backend.hardware.multiprocessors, ceilings, tuple(launches), tuple(dict.fromkeys(notes)))
