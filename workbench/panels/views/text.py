"""A payload as text, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.panels.payload import Control, KernelView, Payload, Results, RivalProfile, Table


def settings(payload: Payload) -> list[Control]:
    """The widgets that a static view lists: those outside "more options", and any that was changed."""
    return [control for control in payload.controls if not control.group or control.changed]


def _table(table: Table) -> Iterator[str]:
    rows = (table.columns, *table.rows)
    widths = [max(len(row[column]) for row in rows) for column in range(len(table.columns))]
    yield ""
    yield table.title
    for first, *rest in rows:
        yield "  " + "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])


def _kernel(kernel: KernelView) -> Iterator[str]:
    yield ""
    yield kernel.name
    yield from [f"  {kernel.note}"] * bool(kernel.note)
    yield from (f"  {pane.note}" for pane in kernel.panes if pane.note and not kernel.facts)
    for fact in kernel.facts:
        change = f"  {fact.change} against the pin" if fact.change else ""
        yield f"  {fact.label:<10}{fact.value:>10}  {fact.detail}{change}".rstrip()
    if kernel.mix:
        classes = ", ".join(f"{bar.value:.0f} {bar.label}" for bar in kernel.mix if bar.value)
        yield f"  {'SASS':<10}{sum(bar.value for bar in kernel.mix):>10.0f}  instructions: {classes}"


def _results(results: Results) -> Iterator[str]:
    for table in results.tables:
        yield from _table(table)
    remarks = (
        results.headline,
        *results.findings,
        *results.problems,
        *results.warnings,
        *results.notes,
        results.output.rstrip(),
    )
    if any(remarks):
        yield ""
        yield from filter(None, remarks)


def _profile(profile: RivalProfile) -> Iterator[str]:
    yield ""
    yield f"Profile of {profile.title}: {profile.summary}"
    for number, each in enumerate(profile.findings, 1):
        yield f"  {number}. {each.title}, {each.place} ({each.cost}): {each.evidence} {each.advice}"
    yield from (f"  Gone since the pin: {title}" for title in profile.mended)


def summary(payload: Payload) -> str:
    lines = ["  ".join([payload.title, " · ".join(payload.context)])]
    lines.append("  ".join(f"{control.label}={control.value}" for control in settings(payload)))
    if payload.pinned:
        lines.append(f"Pinned: {payload.pinned}")
    if payload.status.error:
        lines += ["", payload.status.error]
    for kernel in payload.kernels:
        lines += _kernel(kernel)
    lines += _results(payload.results)
    for profile in payload.profiles.rivals:
        lines += _profile(profile)
    lines += [*_results(payload.profiles.results), *_results(payload.sweep), *payload.notes]
    return "\n".join(lines)
