"""Records as text, for a terminal or a cell's output."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.measure.records import Bench, Check, Mismatch, Origin, Point, Timing
    from workbench.measure.tuning.sweep import Sweep, Trial


def seconds(value: float) -> str:
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:.4g} {unit}"


def time_with_spread(timing: Timing | None) -> str:
    return f"{seconds(timing.median)} ±{(timing.high - timing.low) / 2 / timing.median:.1%}" if timing else ""


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned lines, without the columns that are empty in every row."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in columns)
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def describe_origin(origin: Origin) -> str:
    parts = [origin.card, origin.arch, origin.driver and f"driver {origin.driver}", origin.method]
    return " · ".join(filter(None, [*parts, origin.recorded and f"recorded {origin.recorded}"]))


def describe_mismatch(mismatch: Mismatch) -> str:
    place = f"{mismatch.argument}[{', '.join(map(str, mismatch.index))}]"
    got = "was never written" if mismatch.unwritten else f"is {mismatch.got}"
    allowed = f" ± {mismatch.allowed:.2g}" if mismatch.allowed else ""
    others = f"; {mismatch.count:,} elements are wrong" if mismatch.count > 1 else ""
    return f"{place} {got}, expected {mismatch.expected}{allowed}{others}"


def describe_check(check: Check) -> str:
    if len(check.rivals) > 1:
        return "\n".join(f"{name}: {describe_check(rival)}" for name, rival in check.rivals.items())
    figures = f"max abs {check.max_abs:.3g}, relative L2 {check.rel_l2:.3g}, max {check.max_ulp:.3g} ulp"
    modelled = "; approximate instructions were modelled" if check.modelled else ""
    return f"{'ok' if check.ok else f'WRONG: {check.mismatch}'} ({figures}{modelled})"


def _status(status: str, message: str) -> str:
    return f"{status}: {message.splitlines()[0]}" if message else status


def _row(point: Point, copy: float | None) -> list[str]:
    rate, flops = point.bytes_per_second, point.flops_per_second
    requests = sum(line.global_requests for line in point.counts)
    return [
        "" if point.size is None else str(point.size),
        point.rival,
        time_with_spread(point.timing),
        f"{rate / 1e9:,.1f}" if rate else "",
        f"{rate / copy:.0%}" if rate and copy else "",
        f"{flops / 1e9:,.1f}" if flops else "",
        f"{sum(line.global_sectors for line in point.counts) / requests:.2f}" if requests else "",
        f"{sum(line.bank_conflicts for line in point.counts):,}" if point.counts else "",
        "" if point.check is None else f"{point.check.rel_l2:.2g}",
        _status(point.status, point.message),
    ]


def describe_bench(bench: Bench) -> str:
    header = ["size", "rival", "time", "GB/s", "of copy", "GFLOP/s", "sectors/request", "bank conflicts"]
    copy = bench.ceilings.copy if bench.ceilings else None
    lines = table([*header, "relative L2", "status"], [_row(point, copy) for point in bench.points])
    if bench.ceilings:
        rates = (f", {name} FMA {rate / 1e9:,.0f} GFLOP/s" for name, rate in bench.ceilings.flops.items())
        lines.append(f"Measured ceilings: copy {bench.ceilings.copy / 1e9:,.0f} GB/s{''.join(rates)}.")
    return "\n".join([describe_origin(bench.origin), *lines, *bench.notes])


def _trial_row(trial: Trial, names: Sequence[str], rival: bool) -> list[str]:
    counts = trial.counts
    return [
        *(str(trial.knobs.get(name, "")) for name in names),
        trial.rival if rival else "",
        time_with_spread(trial.timing),
        str(trial.resources.registers) if trial.resources else "",
        str(trial.resources.spill_stores or "") if trial.resources else "",
        f"{trial.occupancy.fraction:.0%}" if trial.occupancy else "",
        f"{counts.global_sectors:,}" if counts else "",
        f"{counts.bank_conflicts:,}" if counts else "",
        "" if trial.check is None else f"{trial.check.rel_l2:.2g}",
        _status(trial.status, trial.message),
    ]


def describe_sweep(sweep: Sweep, shown: int = 12) -> str:
    """Each kind of card has its own table, fastest first."""
    tally = Counter(trial.status for trial in sweep.trials)
    lines = [f"{sweep.done} of {sweep.planned} points: {', '.join(f'{n} {status}' for status, n in tally.items())}"]
    header = [*sweep.space, "rival", "time", "registers", "spilled", "occupancy", "sectors", "bank conflicts"]
    rivals = len({trial.rival for trial in sweep.trials if trial.rival}) > 1
    for card, origin in {trial.origin.card: trial.origin for trial in sweep.trials}.items():
        trials = [trial for trial in sweep.trials if trial.origin.card == card]
        trials.sort(key=lambda trial: (trial.status != "ok", trial.seconds or 0))
        rows = [_trial_row(trial, list(sweep.space), rivals) for trial in trials[:shown]]
        lines += [describe_origin(origin), *table([*header, "relative L2", "status"], rows)]
        lines += [f"... and {len(trials) - shown} more in .trials"] * (len(trials) > shown)
    lines += [
        f"Baseline {p.rival}: {time_with_spread(p.timing)} {_status(p.status, p.message)}" for p in sweep.baselines
    ]
    if tally["ok"] and not sweep.cards:
        lines.append("Nothing was timed, so no trial is named fastest.")
    return "\n".join([*lines, *sweep.notes])
