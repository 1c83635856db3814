"""Profiles as a panel shows them: figures, findings, stall heat and one warp's accesses, each against the pin's."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence

from workbench.measure.profile import stalls
from workbench.measure.profile.records import BASES, Counts, LaunchProfile, Profile, by_line
from workbench.measure.profile.units import COMPUTE
from workbench.measure.profile.wording import VERBS, amount
from workbench.panels import units
from workbench.panels.charts import roofline
from workbench.panels.code.listings import Row
from workbench.panels.payload import Access, Fact, Finding, Heat, KernelHeat, Profiles, Results, RivalProfile, Table
from workbench.simulator.counts import SECTOR_BYTES, WarpAccess

Rivals = Mapping[str, Profile]

_LEAST_HEAT = 0.002
_MOST_REASONS = 4
_MOST_ACCESSES = 48
_TITLES = {
    "uncoalesced": "Uncoalesced access",
    "bank_conflicts": "Bank conflicts",
    "spills": "Local memory",
    "fp64": "Stray float64",
    "divergence": "Divergence",
    "atomics": "Contended atomics",
    "reread": "Data read again",
    "occupancy": "Low occupancy",
    "small_grid": "Small grid",
    "barrier": "Waiting at a barrier",
}


def _percent(share: float) -> str:
    return f"{share:.0%}"


def _metric(name: str, form: Callable[[float], str]) -> Callable[[Profile], str]:
    return lambda profile: form(profile.metrics[name]) if name in profile.metrics else ""


def _over_ideal(count: str) -> Callable[[Profile], str]:
    def cell(profile: Profile) -> str:
        lines = [line for launch in profile.launches for line in launch.lines]
        moved, ideal = (sum(getattr(line, name) or 0 for line in lines) for name in (count, f"ideal_{count}"))
        return f"{units.figure(moved / ideal)}×" if ideal else ""

    return cell


_COLUMNS: dict[str, Callable[[Profile], str]] = {
    "time": lambda profile: "" if profile.seconds is None else units.duration(profile.seconds),
    "bound": lambda profile: profile.bound or "",
    "DRAM": _metric("dram_use", _percent),
    "DRAM read": _metric("dram_bytes_read", amount),
    "DRAM written": _metric("dram_bytes_written", amount),
    "L2 read": _metric("l2_bytes_read", amount),
    "L2 written": _metric("l2_bytes_written", amount),
    "L2 hits": _metric("l2_hit_rate", _percent),
    "occupancy": _metric("achieved_occupancy", _percent),
    "sectors": _over_ideal("sectors"),
    "wavefronts": _over_ideal("wavefronts"),
    **{
        label: _metric(f"{unit}_use", _percent)
        for unit, label in {"l2": "L2", "l1": "L1", "issue": "issue", "fma": "FP32", "fp64": "FP64"}.items()
    },
    "tensor": _metric("tensor_use", _percent),
}


def _facts(profile: Profile, old: Profile | None) -> Iterator[Fact]:
    metrics = profile.metrics

    def fact(label: str, cell: Callable[[Profile], str], detail: str) -> list[Fact]:
        now, before = cell(profile), cell(old) if old else ""
        return [Fact(label, now, detail, f"was {before}" * (before not in ("", now)))] if now else []

    if metrics:
        moved = " + ".join(_COLUMNS[name](profile) for name in ("DRAM read", "DRAM written"))
        pipe = max((unit for unit in COMPUTE if unit != "issue"), key=lambda unit: metrics[f"{unit}_use"])
        yield from fact("time", _COLUMNS["time"], f"{profile.bound}-bound")
        yield from fact("DRAM", _COLUMNS["DRAM"], f"of a copy; {moved}")
        yield from fact("warps", _COLUMNS["occupancy"], f"achieved, of {metrics['theoretical_occupancy']:.0%}")
        yield from fact(
            "arithmetic", _metric(f"{pipe}_use", _percent), f"of the busiest pipe: {pipe.replace('_', ' ')}"
        )
    yield from fact("sectors", _COLUMNS["sectors"], "the ideal, in global memory")
    yield from fact("wavefronts", _COLUMNS["wavefronts"], "the ideal, in shared memory")


def _findings(profile: Profile, old: Profile | None) -> Iterator[Finding]:
    own = {launch.kernel for launch in profile.launches if launch.own}
    several = len({launch.kernel for launch in profile.launches}) > 1
    for each in profile.findings:
        place = "whole kernel" if each.line is None else f"line {each.line}"
        is_new = old is not None and all(before.kind != each.kind for before in old.findings)
        yield Finding(
            _TITLES[each.kind],
            f"{each.kernel}, {place}" if several or each.kernel not in own else place,
            each.line if each.kernel in own else None,
            BASES[each.basis] if each.cost is None else f"about {each.cost:.0%} of the time",
            each.evidence,
            each.advice,
            is_new,
        )


def _heat(at: int, counts: Counts, samples: int) -> Heat:
    reasons = collections.Counter(counts.stalls).most_common(_MOST_REASONS)
    parts = (
        f"{count / counts.samples:.0%} {stalls.explain(reason)}"
        for reason, count in reasons
        if count >= counts.samples / 100
    )
    share = counts.samples / samples
    return Heat(at, round(share, 4), f"{share:.1%} of the samples: {'; '.join(parts)}.")


def _access(access: WarpAccess) -> Access:
    if access.space == "global":
        cost = (
            f"{units.count(access.moved, 'sector')} of {SECTOR_BYTES} bytes, where {access.ideal} would hold the data"
        )
    else:
        cost = f"{access.moved} pass{'es' * (access.moved > 1)} through the 32 banks, where {access.ideal} would do"
    title = f"line {access.line}: " * bool(access.line) + f"{VERBS[access.verb]} {access.array}"
    offsets = " ".join("-" if each is None else str(each) for each in access.offsets)
    return Access(access.line, title, cost, access.space, access.width, offsets, access.together)


def _is_on_show(launch: LaunchProfile, sass: Mapping[str, Sequence[Row]]) -> bool:
    """A Triton kernel may be built anew for the size that is profiled."""
    shown = [row.text for row in sass.get(launch.kernel, ()) if row.address is not None]
    return shown == [each.text for each in launch.instructions]


def _kernels(profile: Profile, sass: Mapping[str, Sequence[Row]]) -> Iterator[KernelHeat]:
    """A kernel that is launched several times shows its longest launch or, with no times, its most wasteful."""

    def weight(launch: LaunchProfile) -> float:
        return launch.seconds or sum(each.moved - each.ideal for each in launch.accesses)

    ranked = sorted((each for each in profile.launches if each.own), key=weight)
    for name, launch in {each.kernel: each for each in ranked}.items():
        samples = sum(each.samples for each in launch.instructions)
        hot = (each for each in by_line(launch.instructions) if each.samples > _LEAST_HEAT * samples)
        code = enumerate(launch.instructions if _is_on_show(launch, sass) else ())
        wasteful = sorted(launch.accesses, key=lambda each: each.ideal - each.moved)[:_MOST_ACCESSES]
        yield KernelHeat(
            name,
            tuple(_heat(each.line, each, samples) for each in hot if each.line is not None),
            tuple(_heat(index, each, samples) for index, each in code if each.samples > _LEAST_HEAT * samples),
            tuple(map(_access, wasteful)),
        )


def _counterpart(name: str, rivals: Rivals, pinned: Rivals) -> Profile | None:
    """A knob or an edit may have renamed a lone kernel."""
    return next(iter(pinned.values())) if len(rivals) == len(pinned) == 1 else pinned.get(name)


def _views(rivals: Rivals, pinned: Rivals, sass: Mapping[str, Sequence[Row]]) -> tuple[RivalProfile, ...]:
    def view(name: str, profile: Profile) -> RivalProfile:
        old, kinds = _counterpart(name, rivals, pinned), {each.kind for each in profile.findings}
        comparable = old if old and old.origin.kind == profile.origin.kind else None
        gone = dict.fromkeys(
            each.kind for each in (comparable.findings if comparable else ()) if each.kind not in kinds
        )
        return RivalProfile(
            name + ("" if profile.size is None else f" at {units.size(profile.size)}"),
            str(profile.origin),
            profile.summary,
            profile.done,
            tuple(_facts(profile, old)),
            tuple(_findings(profile, comparable)),
            tuple(_TITLES[kind] for kind in gone),
            tuple(_kernels(profile, sass)),
        )

    return tuple(view(name, profile) for name, profile in rivals.items())


def _results(rivals: Rivals, pinned: Rivals, notes: Sequence[str], problems: Sequence[str]) -> Results:
    """What the rivals share: the roofline, the table and the notes."""
    profiles = {**rivals, **{f"{name} (pinned)": each for name, each in pinned.items()}} if rivals else {}
    columns = {label: cell for label, cell in _COLUMNS.items() if any(map(cell, profiles.values()))}
    rows = tuple(
        (
            name,
            *(cell(each) or "–" for cell in columns.values()),
            " ".join(dict.fromkeys(f.kind for f in each.findings)),
        )
        for name, each in profiles.items()
    )
    drawn = roofline.figure(rivals, pinned)
    return Results(
        figures=(drawn,) if drawn else (),
        tables=(Table("The profile's figures", ("rival", *columns, "findings"), rows),) if rows else (),
        notes=tuple(dict.fromkeys([*(note for each in rivals.values() for note in each.notes), *notes])),
        problems=tuple(problems),
    )


def shown(
    rivals: Rivals,
    pinned: Rivals,
    sass: Mapping[str, Sequence[Row]],
    notes: Sequence[str] = (),
    problems: Sequence[str] = (),
) -> Profiles:
    """`sass` has the listings on show, by kernel."""
    return Profiles(_views(rivals, pinned, sass), _results(rivals, pinned, notes, problems))
