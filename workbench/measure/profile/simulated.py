"""A profile with no hardware counters: the simulator's counts by line, and the findings that they support."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from workbench import compiler
from workbench.errors import UnsupportedError, WorkbenchError
from workbench.measure import runs, timing
from workbench.measure.plan import Plan
from workbench.measure.profile import waste
from workbench.measure.profile.records import LaunchProfile, Line, Profile, by_line
from workbench.measure.records import Size
from workbench.options import Options
from workbench.runtime import backend_for, run_on_device
from workbench.runtime.backends import counting
from workbench.runtime.job import Job, Step, Traced
from workbench.simulator.counts import LaunchCounts

Listener = Callable[[Any], None] | None

_FIRST_BLOCK_SECONDS = 1.0


def _trace(job: Job, seconds: float, first_block: bool) -> tuple[Traced, ...]:
    return backend_for(job.options).trace(job, seconds, first_block)


def _simulate(
    plan: Plan, rival: str, options: Options, on_event: Listener, *, first_block: bool = False
) -> list[tuple[Step, Traced]]:
    job = plan.evaluation(rival, counting(options), checked=False).job
    seconds = _FIRST_BLOCK_SECONDS if first_block else runs.SIMULATOR_BUDGET_SECONDS
    traced = run_on_device(job.options, _trace, job, seconds, first_block, on_event=on_event, subject=rival)
    return [(each.step, each) for each in traced]


def _lines(counts: LaunchCounts) -> Iterator[Line]:
    yield from (Line(each.line, executed=each.executed, threads=each.threads) for each in counts.lines if each.executed)
    for each in counts.accesses:
        if each.worst.space == "global":
            yield Line(each.worst.line, sectors=each.moved, ideal_sectors=each.ideal)
        else:
            yield Line(each.worst.line, wavefronts=each.moved, ideal_wavefronts=each.ideal)


def _launch(plan: Plan, step: Step, counts: LaunchCounts) -> LaunchProfile:
    accesses = tuple(each.worst for each in counts.accesses)
    return LaunchProfile(
        step.entry.name, step.shape.grid, step.shape.block, plan.owns(step), by_line(_lines(counts)), accesses=accesses
    )


def _notes(simulated: Sequence[tuple[Step, Traced]]) -> Iterator[str]:
    for position, (step, traced) in enumerate(simulated, 1):
        name, done, blocks = step.entry.name, traced.counts.blocks, step.shape.blocks
        if traced.error:
            yield f"The simulator could not finish {name}, so its counts stop there. {traced.error}"
        elif not done:
            yield f"The counts of {name} are from part of its first block: the simulator ran out of time."
        elif done < blocks:
            yield f"The counts of {name} are from the first {done:,} of its {blocks:,} blocks, to keep this short."
        if done < blocks and position < len(simulated):
            yield "Later launches read only what the blocks that were simulated had written."


def _summary(findings: int, simulated: Sequence[tuple[Step, Traced]]) -> str:
    if not simulated:
        return "Nothing was launched."
    if findings:
        return "Nothing was timed, so the findings are in order of the work that they waste."
    if all(traced.counts.blocks for _, traced in simulated):
        return "The counts and the compiled code show no fault. Only hardware counters can say how fast it runs."
    return "The compiled code shows no fault, but the simulator could not run all of it."


def profile_rival(plan: Plan, rival: str, size: Size, options: Options, on_event: Listener = None) -> Profile:
    """`options` may name a GPU whose counters are closed. The caller adds the note that says so."""
    hardware = backend_for(options).hardware
    simulated = _simulate(plan, rival, options, on_event)
    # A failure is the kernel's own unless it follows a launch that was cut short, or the kernel is meant for a GPU.
    cut = next((traced for step, traced in simulated if traced.counts.blocks < step.shape.blocks), None)
    if cut and cut.error and not isinstance(cut.error, UnsupportedError) and hardware is None:
        raise cut.error
    notes = list(_notes(simulated))
    launches = []
    for step, traced in simulated:
        try:
            sass = compiler.sass_listing(step.program.build, step.entry)
        except WorkbenchError as error:
            sass = ()
            notes.append(f"Findings that need the SASS are left out. {error}")
        launches.append(waste.Evidence(step, traced.counts, sass, hardware.multiprocessors if hardware else None))
    findings = waste.findings(launches)
    return Profile(
        timing.as_run(timing.origin_of(counting(options)), {step.program.build.arch for step, _ in simulated}),
        rival,
        size,
        tuple(_launch(plan, step, traced.counts) for step, traced in simulated),
        findings,
        _summary(len(findings), simulated),
        notes=tuple(dict.fromkeys(notes)),
    )


def with_accesses(profile: Profile, plan: Plan, options: Options) -> Profile:
    """A GPU's profile of one rival, with the addresses that the simulator finds in the first block of each launch."""
    try:
        simulated = _simulate(plan, profile.rival, options, None, first_block=True)
    except (WorkbenchError, MemoryError) as error:
        return dataclasses.replace(profile, notes=(*profile.notes, f"No addresses could be simulated. {error}"))
    # In reverse, so that a kernel which is launched twice keeps the first, whose inputs were whole.
    found = {step.entry.name: traced for step, traced in reversed(simulated)}
    accesses = {name: tuple(each.worst for each in traced.counts.accesses) for name, traced in found.items()}
    launches = (dataclasses.replace(each, accesses=accesses.get(each.kernel, ())) for each in profile.launches)
    errors = (f"Some addresses of {name} could not be simulated. {t.error}" for name, t in found.items() if t.error)
    return dataclasses.replace(profile, launches=tuple(launches), notes=(*profile.notes, *errors))
