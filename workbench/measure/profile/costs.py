"""The findings that hardware counters support, each with an estimate of its cost.

Wasted work costs time only if it falls on the busiest unit, and only until another becomes the busiest. Waiting
costs time only where no unit is busy.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from workbench.measure.profile.advice import advice
from workbench.measure.profile.ranking import ranked
from workbench.measure.profile.records import Finding, Instruction, Kind
from workbench.measure.profile.units import BUSY, COMPUTE, RAMP_SECONDS, Usage, opcode, total
from workbench.measure.profile.wording import (
    PASSES_TAKEN,
    SECTORS_TOUCHED,
    amount,
    figure,
    partial_warps,
    resident_warps,
)
from workbench.runtime.limits import WARP, round_up
from workbench.simulator.counts import SECTOR_BYTES

_LOADS, _ATOMICS = "LDG|LD|LDGSTS", "REDG?|ATOMG?"
_FP64 = r"D(ADD|MUL|FMA|SETP|MNMX)|(F2F|I2F|F2I|FRND)\S*\.F64|MUFU\.\w+64H"

Found = Iterator[Finding]


def _finding(usage: Usage, topic: str, cost: float, evidence: str, code: Sequence[Instruction] = ()) -> Finding:
    """`topic` is as for `advice`, and `code` the instructions of the line that is to blame."""
    kind: Kind = topic.partition(".")[0]  # type: ignore[assignment]
    line, launch = code[0].line if code else None, usage.launch
    return Finding(kind, line, evidence, advice(topic, launch.language), cost, launch.kernel)


def _by_line(instructions: Iterable[Instruction]) -> list[list[Instruction]]:
    lines: dict[int | None, list[Instruction]] = collections.defaultdict(list)
    for each in instructions:
        lines[each.line].append(each)
    return list(lines.values())


def _heaviest(count: str, instructions: Iterable[Instruction]) -> list[Instruction]:
    return max(_by_line(instructions), key=lambda code: (code[0].line is not None, total(count, code)))


def _verb(code: Sequence[Instruction]) -> str:
    verbs = sorted({"load" if opcode(each).startswith("LD") else "store" for each in code})
    return " or ".join(verbs)


def _excessive(
    usage: Usage, kind: Kind, opcodes: str, count: str, spared: Callable[[int], dict[str, float]], evidence: str
) -> Found:
    """For sectors and wavefronts. The lines share the saving, by how far each is over its ideal."""
    ideal = f"ideal_{count}"
    wasteful = [each for each in usage.executed(opcodes) if total(count, [each]) >= 1.5 * total(ideal, [each]) > 0]
    excess = total(count, wasteful) - total(ideal, wasteful)
    for code in _by_line(wasteful):
        moved, fewest, requests = (total(name, code) for name in (count, ideal, "executed"))
        cost = usage.saving(spared(excess)) * (moved - fewest) / excess
        text = f"A warp's {_verb(code)} {evidence.format(figure(moved / requests), figure(fewest / requests))}"
        yield _finding(usage, kind, cost, text, code)


def _uncoalesced(usage: Usage) -> Found:
    return _excessive(usage, "uncoalesced", f"{_LOADS}|STG|ST", "sectors", usage.without_sectors, SECTORS_TOUCHED)


def _bank_conflicts(usage: Usage) -> Found:
    def spared(wavefronts: int) -> dict[str, float]:
        return {"l1": usage.wavefront_use(wavefronts)}

    return _excessive(usage, "bank_conflicts", "LDSM?|STSM?|LD|ST", "wavefronts", spared, PASSES_TAKEN)


def _off_the_pipe(usage: Usage, accesses: Sequence[Instruction]) -> dict[str, float]:
    share = total("executed", accesses) / total("executed", usage.executed(r"(LD(?!C)|ST|ATOM|RED|SHFL)\w*"))
    return {"load_store": usage.uses["load_store"] * share}


def _spills(usage: Usage) -> Found:
    if not (local := usage.executed("LDL|STL")):
        return
    used, sectors = usage.launch.resources, total("local_sectors", local)
    spared = usage.without_sectors(sectors) | _off_the_pipe(usage, local)
    spared["issue"] = usage.uses["issue"] * usage.share("executed", local)
    if used.spill_stores:
        topic, cause = "spills", f"A thread has {used.registers} registers, and spills {used.spill_stores:,} bytes"
    else:
        topic, cause = "spills.array", f"A thread keeps {used.stack_bytes:,} bytes out of its registers"
    evidence = (
        f"{cause}. Local memory moves {amount(sectors * SECTOR_BYTES)}, "
        f"which is {sectors / usage.sectors:.0%} of the kernel's traffic."
    )
    yield _finding(usage, topic, usage.saving(spared), evidence, _heaviest("local_sectors", local))


def _fp64(usage: Usage) -> Found:
    if usage.launch.holds_float64 or not (double := usage.executed(_FP64)):
        return
    share, uses = usage.share("executed", double), usage.uses
    special = usage.executed("MUFU|F2F|I2F|F2I|FRND|POPC|FLO|BREV")
    conversions = (each for each in special if re.match(rf"(?:{_FP64})\b", opcode(each)))
    converting = total("executed", conversions) / max(total("executed", special), 1)
    # A library's float64 function brings about as many other instructions again, to move its constants.
    spared = {"fp64": uses["fp64"], "special_function": uses["special_function"] * converting}
    spared |= {unit: uses[unit] * min(2 * share, 0.5) for unit in ("issue", "alu", "fma")}
    evidence = (
        f"{share:.0%} of the instructions compute in float64 or convert to and from it, though no array holds float64."
    )
    yield _finding(usage, "fp64", usage.saving(spared), evidence, _heaviest("executed", double))


def _lanes(instruction: Instruction) -> float:
    return total("threads", [instruction]) / total("executed", [instruction])


def _idle_by_branch(usage: Usage, full: float) -> collections.Counter[tuple[str, int]]:
    """Idle lanes go to the branch after which the active ones last fell: the one before, or one that jumps here."""
    code = usage.executed()
    branches = [each for each in usage.executed("BRA|BRX|EXIT") if each.text[0] == "@" or "BRX" in each.text]
    into = {(each.function, each.target): each for each in sorted(branches, key=lambda each: each.executed or 0)}
    places = {(each.function, each.offset) for each in branches}
    idle: collections.Counter[tuple[str, int]] = collections.Counter()
    blamed = None
    for before, each in itertools.pairwise(code):
        if _lanes(each) < 0.8 * _lanes(before):
            branch = into.get((each.function, each.offset)) or before
            blamed = (branch.function, branch.offset) if (branch.function, branch.offset) in places else blamed
        if blamed:
            idle[blamed] += round(max(full - _lanes(each), 0) * (each.executed or 0))
    return idle


def _divergence(usage: Usage) -> Found:
    code, threads = usage.executed(), math.prod(usage.launch.block)
    if not code:
        return

    def saving(idle: float) -> float:
        return usage.saving({unit: usage.uses[unit] * idle for unit in (*COMPUTE, "load_store")})

    filled, executed = threads / round_up(threads, WARP), total("executed", code)
    if filled <= 0.75:
        cost = max(saving(1 - filled), min(1 - filled, 1 - usage.peak) if usage.seconds > 3 * RAMP_SECONDS else 0)
        yield _finding(usage, "divergence.block", cost, partial_warps(threads))
    idle, lanes = _idle_by_branch(usage, filled * WARP), total("threads", code) / executed
    if lanes > 0.75 * filled * WARP or not idle.total():
        return
    retrying = {each.line for each in usage.executed(r"ATOM\w*\.\S*CAST?")}  # That is contention, and found as such.
    branches = [each for each in code if (each.function, each.offset) in idle and each.line not in retrying]
    evidence = f"Warps split at this branch. Over the kernel, {figure(lanes)} of a warp's 32 threads are active."
    for line in _by_line(branches):
        share = sum(idle[each.function, each.offset] for each in line) / idle.total()
        yield _finding(usage, "divergence", share * saving(1 - lanes / (filled * WARP)), evidence, line)


def _atomics(usage: Usage) -> Found:
    if usage.contended and (updates := usage.executed(_ATOMICS)):
        evidence = (
            f"{total('enabled_threads', updates):,} atomic updates of global memory wait their turn, "
            "since an address takes them one at a time."
        )
        cost = usage.saving({"l2_atomic": usage.uses["l2_atomic"]})
        yield _finding(usage, "atomics", cost, evidence, _heaviest("enabled_threads", updates))
    for updates in _by_line(usage.executed("ATOMS")):
        # With no instruction for its type, an atomic is a loop of compare-and-swap, which threads leave one by one.
        line = [each for each in usage.executed() if each.line == updates[0].line]
        passes = total("wavefronts", updates) / total("executed", updates)
        tries = max(each.executed or 0 for each in updates) / min(each.executed or 1 for each in line)
        if ".CAS" in updates[0].text and tries >= 4:
            evidence = f"Threads update the same words of shared memory, and a warp tries {figure(tries)} times."
        elif passes >= 6:
            evidence = (
                f"Threads update the same words of shared memory, so a warp's atomic takes {figure(passes)} passes."
            )
        else:
            continue
        spared = {unit: usage.uses[unit] * usage.share("executed", line) for unit in (*COMPUTE, "load_store")}
        spared["l1"] = usage.uses["l1"] * usage.share("wavefronts", line)
        yield _finding(usage, "atomics.shared", usage.saving(spared), evidence, updates)


def _reread(usage: Usage) -> Found:
    loads, held = [each for each in usage.executed(_LOADS) if each.sectors], usage.launch.input_bytes
    if not loads or not held:
        return
    asked = total("ideal_sectors", loads) * SECTOR_BYTES
    read = min(usage.dram_read, asked)  # The rest is of spills, or of sectors that are only partly used.
    if read >= 1.25 * held and usage.busiest == "dram":
        # In the order of the code, it is the first line to ask for more than there is.
        lines = _by_line(loads)
        so_far = itertools.accumulate(total("ideal_sectors", line) * SECTOR_BYTES for line in lines)
        again = next(line for line, size in zip(lines, so_far, strict=True) if size >= 1.25 * held)
        spared = {unit: usage.uses[unit] * (read - held) / usage.dram_bytes for unit in ("dram", "l2")}
        evidence = f"{amount(usage.dram_read)} are read from DRAM, for inputs of {amount(held)}."
        yield _finding(usage, "reread", usage.saving(spared), evidence, again)
    elif asked >= 8 * held:
        spared = usage.without_sectors((asked - held) / SECTOR_BYTES) | _off_the_pipe(usage, loads)
        if total("wavefronts", usage.launch.instructions) > total("executed", loads):
            spared = {"l2": spared["l2"]}  # It has tiles already, and it is those that keep L1 busy.
        evidence = f"Loads ask the caches for {amount(asked)}, which is {figure(asked / held)} times the inputs."
        yield _finding(usage, "reread.cache", usage.saving(spared), evidence, _heaviest("ideal_sectors", loads))


def _barrier(usage: Usage) -> Found:
    if (share := usage.stalls.get("barrier", 0)) < 0.25 or usage.peak >= BUSY:
        return
    longest = max(usage.launch.instructions, key=lambda each: each.stalls.get("barrier", 0))
    evidence = f"Warps spend {share:.0%} of their time at a barrier, waiting for the rest of their block."
    yield _finding(usage, "barrier", min(share, 1 - usage.peak), evidence, [longest])


def _too_few_warps(usage: Usage) -> Found:
    launch, card = usage.launch, usage.multiprocessors
    blocks, fits, achieved = math.prod(launch.grid), launch.occupancy, launch.counters.get("achieved_occupancy", 1)
    # The rest of the time is the launch's own, however many warps there are.
    working = 1 - RAMP_SECONDS / usage.seconds
    if working < 0.6 or usage.peak >= BUSY or usage.contended or not fits.blocks:
        return
    waiting = usage.uses["issue"] < 0.3 * usage.active
    cost = working * (1 - max(usage.peak, achieved * usage.active))
    if blocks < 0.9 * card or (waiting and 2 * blocks <= card * fits.blocks):
        evidence = (
            f"The grid has {blocks:,} block{'s' * (blocks > 1)}, and the card's {card} multiprocessors "
            f"could hold {card * fits.blocks:,}."
        )
        yield _finding(usage, "small_grid", cost, evidence)
    elif waiting and achieved <= 0.4 and fits.fraction <= 0.5:
        evidence = (
            f"{resident_warps(fits)} On average it had {figure(achieved * fits.max_warps)}, too few to hide waits."
        )
        yield _finding(usage, f"occupancy.{fits.limiter}", cost, evidence)
    elif (idle := working - usage.active) >= 0.2:
        evidence = f"A multiprocessor has no work for {1 - usage.active:.0%} of the time, while others finish theirs."
        yield _finding(usage, "occupancy.uneven", idle, evidence)


_LOOKS = (_uncoalesced, _bank_conflicts, _spills, _fp64, _divergence, _atomics, _reread, _barrier, _too_few_warps)


def findings(launches: Sequence[Usage]) -> tuple[Finding, ...]:
    """The most costly first, each cost a share of all the launches' time."""
    seconds = sum(each.seconds for each in launches)
    found = ((usage, each) for usage in launches for look in _LOOKS for each in look(usage))
    weighed = (((each.cost or 0) * usage.seconds / seconds, each) for usage, each in found)
    return tuple(dataclasses.replace(each, cost=min(cost, 0.99)) for cost, each in ranked(weighed))
