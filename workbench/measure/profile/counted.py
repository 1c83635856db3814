"""A profile from hardware counters: its metrics, its place under the roofline, and what limits it."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence

from workbench.measure.profile import costs, stalls, units
from workbench.measure.profile.advice import advice
from workbench.measure.profile.hardware import Collected
from workbench.measure.profile.ranking import LEAST_SHARE
from workbench.measure.profile.records import COUNTS, Finding, LaunchProfile, Profile, Roofline, by_line
from workbench.measure.profile.units import Usage, total
from workbench.measure.records import Size
from workbench.runtime import limits

_NEAR_CEILING, _LEAST_WORKING = 0.8, 0.85
_CEILINGS = {
    "dram": "the copy ceiling",
    **{unit: f"the peak of {units.COMPUTE[unit]}" for unit in ("fma", "fp64", "tensor")},
}
_BYTES = ("dram_bytes_read", "dram_bytes_written", "l2_bytes_read", "l2_bytes_written")
_SHARES = ("l2_hit_rate", "achieved_occupancy")
_ARITHMETIC = {"F": "float32", "D": "float64", "H": "float16"}
# ptxas also uses HFMA2 to load a constant, and HADD2.F32 to convert.
_FLOP = re.compile(r"(?:@\S+ )?([FDH])(ADD|MUL|FMA)(2?)(?:32I|_32I)?\b(?!\.F32|.* -RZ, RZ,)")
_FIRST_SPARSE = 80


def _metrics(usage: Usage) -> dict[str, float]:
    launch, counted = usage.launch, bool(usage.executed())
    return {
        **{name: launch.counters[name] for name in (*_BYTES, *_SHARES) if name in launch.counters},
        "theoretical_occupancy": launch.occupancy.fraction,
        **{f"{unit}_use": use for unit, use in usage.uses.items()},
        **{name: total(name, launch.instructions) for name in (*COUNTS, "local_sectors") if counted},
    }


def _together(launches: Sequence[LaunchProfile], seconds: float) -> dict[str, float]:
    metrics: dict[str, float] = collections.defaultdict(float)
    for launch in launches:
        for name, value in launch.metrics.items():
            is_share = name.endswith(("_use", "_rate", "_occupancy"))
            metrics[name] += value * (launch.seconds or 0) / seconds if is_share else value
    return dict(metrics)


def _tensor_ceiling(collected: Collected, operations: collections.Counter[str]) -> tuple[str, float] | None:
    """For the type that it multiplies most, or else for float16, at the clock of its longest launch."""
    counters = max((each.counters for each in collected.launches), key=lambda each: each["nanoseconds"])
    types = [name.partition(".")[2] for name, peak in counters.items() if name.startswith("tensor_peak.") and peak > 0]
    if not types:
        return None
    used = max(types, key=lambda name: (operations[name], name.startswith("fp16")))
    sparse = limits.capability(collected.origin.arch) >= _FIRST_SPARSE and used != "fp64"  # Its peak is then doubled.
    return used, counters[f"tensor_peak.{used}"] / (1 + sparse) * counters["cycles"] / counters["nanoseconds"] * 1e9


def _roofline(collected: Collected, usages: Sequence[Usage]) -> Roofline:
    flops: collections.Counter[str] = collections.Counter()
    tensor: collections.Counter[str] = collections.Counter()
    for launch in collected.launches:
        for each in launch.instructions:
            if found := _FLOP.match(each.text):
                lanes = (1 + (found[2] == "FMA")) * (1 + bool(found[3]))
                flops[_ARITHMETIC[found[1]]] += lanes * (each.enabled_threads or 0)
        for name, value in launch.counters.items():
            if name.startswith("tensor_operations."):
                tensor[name.removeprefix("tensor_operations.")] += round(value)
    flops["tensor"] = tensor.total()
    ceilings = dict(collected.ceilings.flops)
    origins = {"memory": "a copy, measured", **dict.fromkeys(ceilings, "FMAs, measured")}
    if peak := _tensor_ceiling(collected, tensor):
        origins["tensor"], ceilings["tensor"] = (
            f"dense {peak[0].partition('_')[0]}, the chip's peak at its clock",
            peak[1],
        )
    seconds, dram = sum(each.seconds for each in usages), round(sum(each.dram_bytes for each in usages))
    return Roofline(seconds, dram, dict(+flops), collected.ceilings.copy, ceilings, origins)


def _ceiling_reached(usage: Usage) -> str | None:
    """The ceilings are those of long launches, so a short one is allowed for some of its start and end."""
    unit = max(_CEILINGS, key=usage.uses.__getitem__)
    near = _NEAR_CEILING * max(1 - units.RAMP_SECONDS / usage.seconds, _LEAST_WORKING)
    return f"{usage.uses[unit]:.0%} of {_CEILINGS[unit]}" if usage.uses[unit] >= near else None


def _summary(usage: Usage, findings: Sequence[Finding], done: bool) -> str:
    if done:
        return f"It runs at {_ceiling_reached(usage)}, and wastes nothing that matters: it is done."
    if usage.seconds < 2.5 * units.RAMP_SECONDS:
        return "It is so short that starting and ending take most of its time. Profile a larger size."
    unit = usage.busiest
    name = (units.MEMORY | units.COMPUTE)[unit]
    use = f"{name}, at {usage.uses[unit]:.0%} of {'the copy ceiling' if unit == 'dram' else 'its peak'}"
    reason = next((each for each in usage.stalls if each not in ("selected", "not_selected")), None)
    if usage.bound != "latency":
        said = f"It is {usage.bound}-bound: the limit is {use}."
    else:
        said = f"It is latency-bound: the busiest unit is {use}."
        said += f" Warps spend {usage.stalls[reason]:.0%} of their time {stalls.explain(reason)}." if reason else ""
    if findings or not usage.executed():
        return said
    waits_for_loads = reason == "long_scoreboard" and (unit == "dram" or usage.bound == "latency")
    topic = "loads" if waits_for_loads else "shared" if unit in ("l1", "load_store") else usage.bound
    further = advice(f"further.{topic}", usage.launch.language) if topic in ("loads", "shared", "compute") else ""
    return f"{said} No fault was found. {further}".strip()


def _launch(usage: Usage) -> LaunchProfile:
    launch, code = usage.launch, usage.launch.instructions
    lines = by_line(each for each in code if each.executed or each.stalls)
    identity = launch.kernel, launch.grid, launch.block, launch.own
    return LaunchProfile(*identity, lines, code, usage.seconds, usage.bound, _metrics(usage))


def profile_of(collected: Collected, rival: str, size: Size) -> Profile:
    """Of several launches, the summary is of the kernel that takes longest."""
    usages = [Usage(each, collected.multiprocessors, collected.ceilings.copy) for each in collected.launches]
    if not usages:
        return Profile(collected.origin, rival, size, (), summary="Nothing was launched.")
    launches, findings = tuple(map(_launch, usages)), costs.findings(usages)
    seconds = sum(each.seconds for each in usages)
    short_of_it = [each for each in usages if not _ceiling_reached(each)]
    counted = all(each.executed() for each in usages)
    done = counted and not findings and sum(each.seconds for each in short_of_it) < LEAST_SHARE * seconds
    telling = [each for each in usages if _ceiling_reached(each)] if done else usages if findings else short_of_it
    by_kernel: dict[str, float] = collections.defaultdict(float)
    for each in usages:
        by_kernel[each.launch.kernel] += each.seconds
    main = max(telling or usages, key=lambda each: (by_kernel[each.launch.kernel], each.seconds))
    name = main.launch.kernel
    subject = f"{name} takes {by_kernel[name] / seconds:.0%} of the time. " * (len(by_kernel) > 1)
    return Profile(
        collected.origin,
        rival,
        size,
        launches,
        findings,
        subject + _summary(main, findings, done),
        done,
        main.bound,
        seconds,
        _together(launches, seconds),
        _roofline(collected, usages),
        collected.notes,
    )
