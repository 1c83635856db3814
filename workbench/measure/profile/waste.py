"""The findings that the simulator's counts and the SASS can support.

Sectors, wavefronts and instructions are weighed against each other by the rough throughput of a multiprocessor. The
weights only drop what is too small to matter, and put the rest in order. They are never shown as a time or a cost.
"""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench import compiler
from workbench.measure.profile.advice import advice, language_of
from workbench.measure.profile.measured import holds_float64, occupancy_of
from workbench.measure.profile.ranking import ranked
from workbench.measure.profile.records import Basis, Finding, Kind
from workbench.measure.profile.wording import (
    PASSES_TAKEN,
    SECTORS_TOUCHED,
    VERBS,
    figure,
    partial_warps,
    resident_warps,
)
from workbench.runtime import limits
from workbench.runtime.job import Step
from workbench.runtime.limits import WARP
from workbench.simulator.counts import AccessCounts, LaunchCounts

# In cycles of one multiprocessor.
_INSTRUCTION = 0.25  # Four warps issue at once.
_WAVEFRONT = 1.0
_SECTOR = 2.0  # Its share of DRAM's bandwidth.
_CACHED_SECTOR = 0.5
_LOCAL_REQUEST = 4 * _CACHED_SECTOR
_FP64_CONVERSION = 2.0
_FP64 = {60: 1.0, 70: 1.0, 80: 1.0, 90: 0.5, 100: 0.5}  # By compute capability. All others have two lanes of it.
_SLOW_FP64 = 16.0
_SERIAL_ATOMIC = 32.0  # One address takes one update at a time, while every multiprocessor waits its turn.

_FEW_INSTRUCTIONS = 40  # For each load, too few for other warps to fill its wait.
_FEW_MULTIPROCESSORS = 40  # A T4's.
_WIDTH = re.compile(r"\.(64|128)\b")


@dataclass(frozen=True)
class Evidence:
    """One launch. `multiprocessors` is the card's, if there is one."""

    step: Step
    counts: LaunchCounts
    sass: Sequence[compiler.Line]
    multiprocessors: int | None

    def accesses(self, space: str, *verbs: str) -> list[AccessCounts]:
        return [each for each in self.counts.accesses if each.worst.space == space and each.worst.verb in verbs]

    def code(self, opcodes: str, *lines: int | None) -> list[compiler.Line]:
        """The SASS instructions that match, at these lines or else anywhere."""
        pattern = re.compile(rf"(?:@\S+ )?(?:{opcodes})\b")
        return [each for each in self.sass if (not lines or each.source_line in lines) and pattern.match(each.text)]

    def finding(
        self, kind: Kind, line: int | None, evidence: str, cause: str = "", basis: Basis = "simulator"
    ) -> Finding:
        build, entry = self.step.program.build, self.step.entry
        topic = f"{kind}.{cause}" if cause else kind
        return Finding(kind, line, evidence, advice(topic, language_of(build, entry)), kernel=entry.name, basis=basis)

    @property
    def fp64_cycles(self) -> float:
        return _FP64.get(limits.capability(self.step.program.build.arch), _SLOW_FP64)

    @functools.cached_property
    def local_code(self) -> collections.Counter[int | None]:
        """By line, its SASS instructions that load or store local memory."""
        return collections.Counter(each.source_line for each in self.code("LDL|STL"))

    @functools.cached_property
    def spilled(self) -> dict[int | None, int]:
        """By line, about how many requests its spills make."""
        if not self.step.entry.resources.spill_stores:
            return {}
        reached = {each.line: each.reached for each in self.counts.lines}
        return {line: count * reached.get(line, 0) for line, count in self.local_code.items()}

    @property
    def work(self) -> float:
        lines = self.counts.lines
        local = max(sum(self.spilled.values()), sum(each.local_loads + each.local_stores for each in lines))
        return (
            sum(each.executed * _INSTRUCTION + each.fp64_conversions * _FP64_CONVERSION for each in lines)
            + sum(each.fp64 for each in lines) * self.fp64_cycles
            + sum(each.moved * _weight(each) for each in self.counts.accesses)
            + local * _LOCAL_REQUEST
        )


Waste = Iterator[tuple[float, Finding]]


def _weight(access: AccessCounts) -> float:
    """Of one of its wavefronts or sectors. What its block has loaded before comes from a cache."""
    if access.worst.space == "shared":
        return _WAVEFRONT
    again = access.block_repeats / access.sampled if access.sampled else 0
    return again * _CACHED_SECTOR + (1 - again) * _SECTOR


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}"


def _widening(launch: Evidence, access: AccessCounts, opcodes: str) -> int:
    """ptxas may merge a thread's neighbouring accesses into a wider one, which the simulator counts apart."""
    found = (_WIDTH.search(each.text) for each in launch.code(opcodes, access.worst.line))
    return max(max((int(each[1]) // 8 for each in found if each), default=0) // access.worst.width, 1)


def _excessive(launch: Evidence, kind: Kind, space: str, load: str, store: str, cost: str) -> Waste:
    """For sectors and wavefronts. `load` and `store` are the space's opcodes."""
    for each in launch.accesses(space, "reads", "writes"):
        if each.moved >= 1.9 * each.ideal * _widening(launch, each, load if each.worst.verb == "reads" else store):
            counts = cost.format(figure(each.moved / each.requests), figure(each.ideal / each.requests))
            evidence = f"A warp's {VERBS[each.worst.verb]} {each.worst.array} {counts}"
            yield (each.moved - each.ideal) * _weight(each), launch.finding(kind, each.worst.line, evidence)


def _uncoalesced(launch: Evidence) -> Waste:
    return _excessive(launch, "uncoalesced", "global", "LDG", "STG", SECTORS_TOUCHED)


def _bank_conflicts(launch: Evidence) -> Waste:
    return _excessive(launch, "bank_conflicts", "shared", "LDS", "STS", PASSES_TAKEN)


def _divergence(launch: Evidence) -> Waste:
    lines, threads = launch.counts.lines, launch.step.shape.threads
    executed, lanes = sum(each.executed for each in lines), limits.round_up(threads, WARP)
    if threads <= 0.75 * lanes:
        evidence = partial_warps(threads)
        yield executed * _INSTRUCTION * (1 - threads / lanes), launch.finding("divergence", None, evidence, "block")
    for each in lines:
        if each.idled >= 0.3 * executed * WARP and each.divergent_branches:
            evidence = (
                f"Warps split at {_share(each.divergent_branches, each.branches)} of this line's branches. Over the "
                f"kernel, {figure(sum(line.threads for line in lines) / executed)} of a warp's 32 threads are active."
            )
            yield each.idled / WARP * _INSTRUCTION, launch.finding("divergence", each.line, evidence)


def _atomics(launch: Evidence) -> Waste:
    for each in launch.accesses("global", "updates"):
        # One update of an address for each block is what combining them comes to.
        if each.block_repeats >= 0.25 * each.sampled > 0 and each.busiest >= 8 and each.threads >= 8 * each.addresses:
            places = "one address" if each.addresses == 1 else f"{each.addresses:,} addresses"
            evidence = (
                f"{each.threads:,} atomic updates of {each.worst.array} fall on {places}, "
                "and an address takes them one at a time."
            )
            waited = each.busiest * _SERIAL_ATOMIC + each.moved * _SECTOR
            yield waited * each.block_repeats / each.sampled, launch.finding("atomics", each.worst.line, evidence)
    for each in launch.accesses("shared", "updates"):
        combined = launch.code(r"ATOMS\.POPC|REDUX|VOTEU?", each.worst.line)  # By the hardware, or by ptxas.
        if each.warp_repeats >= 0.75 * each.threads and not combined:
            evidence = (
                f"In a warp's atomic on {each.worst.array}, {figure(each.warp_repeats / each.requests)} threads "
                "wait for another at the same address."
            )
            yield each.warp_repeats * _WAVEFRONT, launch.finding("atomics", each.worst.line, evidence, "shared")


def _reread(launch: Evidence) -> Waste:
    loads = [each for each in launch.accesses("global", "reads") if each.sampled]
    for each in loads:
        name, same = each.worst.array, [other for other in loads if other.worst.array == each.worst.array]
        sampled = sum(other.sampled for other in same)
        by_thread = sampled / max(sampled - sum(other.thread_repeats for other in same), 1)
        by_block = sampled / max(sampled - sum(other.block_repeats for other in same), 1)
        if by_thread >= 1.9:
            evidence = f"A thread loads each of its elements of {name} from global memory {figure(by_thread)} times."
            wasted = each.moved * each.thread_repeats / each.sampled * _SECTOR
            yield wasted, launch.finding("reread", each.worst.line, evidence)
        elif by_block >= 8 and each.threads >= 8 * launch.counts.blocks * launch.step.shape.threads:
            evidence = f"A block loads each of its elements of {name} from global memory {figure(by_block)} times."
            wasted = max(each.ideal * _CACHED_SECTOR, each.requests) * each.block_repeats / each.sampled
            yield wasted, launch.finding("reread", each.worst.line, evidence, "cache")


def _spills(launch: Evidence) -> Waste:
    used, lines = launch.step.entry.resources, launch.counts.lines
    if spilled := launch.spilled:
        written = launch.local_code
        line = max(spilled, key=lambda line: (line is not None, spilled[line], written[line]))
        evidence = (
            f"A thread has {used.registers} registers, and spills {used.spill_stores:,} bytes to local memory. "
            f"This line has {written[line]:,} of the {written.total():,} instructions that store or load them."
        )
        finding = launch.finding("spills", line, evidence, basis="sass")
        # If the simulator could not run it, nothing says that the spills are small.
        yield sum(spilled.values()) * _LOCAL_REQUEST if launch.counts.blocks else launch.work + 1, finding
    elif any(each.local_loads for each in lines) and launch.code("LDL"):
        busiest = max(lines, key=lambda each: (each.local_loads > 0, each.local_loads + each.local_stores))
        requests = sum(each.local_loads + each.local_stores for each in lines)
        warps = max(launch.counts.blocks, 1) * limits.round_up(launch.step.shape.threads, WARP) / WARP
        evidence = (
            f"A thread keeps {used.stack_bytes:,} bytes in local memory, not in registers, "
            f"and goes there {figure(requests / warps)} times."
        )
        yield requests * _LOCAL_REQUEST, launch.finding("spills", busiest.line, evidence, "array")


def _fp64(launch: Evidence) -> Waste:
    if holds_float64(launch.step) or not launch.code("DADD|DMUL|DFMA"):
        return
    lines = launch.counts.lines
    wasted = {each: each.fp64 * launch.fp64_cycles + each.fp64_conversions * _FP64_CONVERSION for each in lines}
    if any(wasted.values()):
        worst = max(wasted, key=wasted.__getitem__)
        count = sum(each.fp64 + each.fp64_conversions for each in lines)
        evidence = (
            f"{_share(count, sum(each.executed for each in lines))} of the instructions compute in float64 or convert "
            "to and from it, though no array holds float64."
        )
        yield sum(wasted.values()), launch.finding("fp64", worst.line, evidence)


def _occupancy(launch: Evidence) -> Iterator[Finding]:
    """Few warps do no harm if each has many loads in flight, computes much between them, or feeds tensor cores."""
    filled, loads = occupancy_of(launch.step), launch.accesses("global", "reads")
    if sum(each.executed for each in launch.counts.lines) > _FEW_INSTRUCTIONS * sum(each.requests for each in loads):
        return
    in_flight = filled.warps * sum(each.instructions * each.worst.width for each in loads)
    if (
        filled.blocks
        and filled.fraction <= 0.5
        and 0 < in_flight <= 8 * filled.max_warps
        and not launch.code(r"\w+MMA")
    ):
        evidence = f"{resident_warps(filled)} That is too few to hide the wait for their loads."
        yield launch.finding("occupancy", None, evidence, filled.limiter, "sass")


def _small_grid(launch: Evidence) -> Iterator[Finding]:
    """Simulated sizes are small, and so are their grids. This is only for threads that loop over much of the data."""
    shape, card = launch.step.shape, launch.multiprocessors
    accesses = launch.accesses("global", "reads", "writes", "updates")
    threads = max(launch.counts.blocks, 1) * shape.threads
    each_thread = sum(each.threads for each in accesses) / threads
    looping = each_thread >= 64 and each_thread >= 4 * sum(each.instructions for each in accesses)
    if looping and 2 * shape.blocks <= (card or _FEW_MULTIPROCESSORS):
        cards = f"The card has {card}" if card else f"A T4 has {_FEW_MULTIPROCESSORS}, and an H100 132"
        evidence = (
            f"At this size the grid can keep only {shape.blocks} of the multiprocessors busy, while each thread makes "
            f"{each_thread:,.0f} global accesses. {cards}."
        )
        yield launch.finding("small_grid", None, evidence)


_WEIGHED = (_uncoalesced, _bank_conflicts, _divergence, _atomics, _reread, _spills, _fp64)


def findings(launches: Sequence[Evidence]) -> tuple[Finding, ...]:
    """Those that waste the most come first, and those about the shape of a launch last."""
    scaled = [(each, each.step.shape.blocks / max(each.counts.blocks, 1)) for each in launches]
    total = max(sum(each.work * scale for each, scale in scaled), 1)
    wasted = ((w * scale / total, found) for each, scale in scaled for look in _WEIGHED for w, found in look(each))
    looks = (_occupancy, _small_grid)
    shapes = ((each.work * scale / total, found) for each, scale in scaled for look in looks for found in look(each))
    return tuple(found for _, found in (*ranked(wasted), *ranked(shapes)))
