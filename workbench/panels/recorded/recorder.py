"""Turns a panel through its points on a GPU, and keeps what it measures and shows at each."""

from __future__ import annotations

import dataclasses
import datetime
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from workbench import serial
from workbench.errors import OptionError, WorkbenchError
from workbench.measure.records import Bench
from workbench.measure.tuning.fingerprint import digest
from workbench.options import resolve
from workbench.panels.payload import Payload
from workbench.panels.recorded import stored
from workbench.panels.recorded.identity import Identity, Settings
from workbench.panels.recorded.replay import Moves, Recordable, Replayed
from workbench.panels.recorded.stored import Measured, Point, Recording
from workbench.runtime import backend_for

MOST_POINTS = 64
MOST_BYTES = 4 << 20  # A cell's metadata goes to the kernel in one message, and Jupyter's server takes 10 MiB.


def taken(card: str, date: str, settings: Settings, arch: str, compiler: str, measured: Measured) -> Replayed:
    """With the date in every origin, which is what marks a figure as recorded."""

    def dated(record: Any) -> Any:
        return dataclasses.replace(record, origin=dataclasses.replace(record.origin, recorded=date))

    bench: Bench | None = measured.bench and dated(measured.bench)
    profiles = {name: dated(each) for name, each in measured.profiles.items()}
    measured = dataclasses.replace(measured, bench=bench, profiles=profiles)
    point = Point(settings, arch, compiler, bench is not None, stored.pack(serial.to_json(measured)))
    return Replayed(card, date, point, measured)


def _narrowing(values: Mapping[str, Sequence[str]]) -> str:
    name = max(values, key=lambda each: len(values[each]))
    counts = ", ".join(f"{name} has {len(listed):,}" for name, listed in values.items())
    return (
        f"{counts} values. Name fewer on the cell's first line, as in --record '{name}={values[name][0]},"
        f"{values[name][-1]}', or rule some out with --where. For wb.panel, build the module with fewer."
    )


def too_many(title: str, count: int, values: Mapping[str, Sequence[str]]) -> OptionError:
    return OptionError(f"{title} has {count:,} points to record, and the most is {MOST_POINTS}: {_narrowing(values)}")


def _axes(points: Sequence[Moves]) -> dict[str, list[str]]:
    return {name.partition(":")[2]: list(dict.fromkeys(each[name] for each in points)) for name in points[0]}


def _steady_identity(panel: Recordable) -> Identity:
    """Runs the case at the cell's own setting. No reader could match a case that changes as it runs."""
    title, identity = panel.payload.title, panel.identity()
    if identity.unreadable:
        raise WorkbenchError(
            f"{title} cannot be recorded: its case reads {identity.unreadable}, so an edit would go unseen. "
            "Make that inside the case's function."
        )
    panel.wait()
    if panel.identity().change_from(identity):
        raise WorkbenchError(
            f"{title} cannot be recorded: its case changes a variable that it reads, as a dict of kept results does. "
            "To keep results, use functools.cache."
        )
    return identity


def _has_failed(view: Payload) -> bool:
    return bool(view.status.error or view.results.problems)


def record(panel: Recordable) -> Recording | None:
    """Leaves the panel as it found it, but showing the recording. None if it has nothing to record."""
    if panel.recording:  # It is being shown again.
        return panel.recording
    title, points = panel.payload.title, panel.points()
    if len(points) > MOST_POINTS:
        raise too_many(title, len(points), _axes(points))
    if not points:
        return None
    identity = _steady_identity(panel)
    backend = backend_for(resolve({"device": panel.settings()[1]["device"]}))
    card, date = backend.name if backend.hardware else f"the {backend.name}", datetime.date.today().isoformat()
    ways = panel.ways_to_show()
    own = {control.id: control.value for control in panel.payload.controls if control.id in (*points[0], *ways)}
    shown = [dict(zip(ways, values, strict=True)) for values in itertools.product(*ways.values())]
    first = {name: own[name] for name in points[0]}
    views, kept, failed = [], [], 0
    # The cell's own point comes last, so that it is on show at the end.
    for point in [*(each for each in points if each != first), first]:
        panel.set_all({**point, **shown[0]})
        failed += _has_failed(panel.wait())
        if replayed := panel.take(card, date):
            kept.append(replayed.point)
        for way in shown:
            panel.set_all(way)
            views.append(panel.wait())
    panel.set_all({name: own[name] for name in ways})

    choices: Mapping[str, list[str]] = {name: [] for name in own}
    for control in (control for view in views for control in view.controls if control.id in own):
        choices[control.id].append(control.value)
    turning = {name: tuple(dict.fromkeys(values)) for name, values in choices.items() if len(set(values)) > 1}
    packed = stored.pack_views(views) if turning else b""
    made = Recording(digest(identity, packed), title, card, date, identity, tuple(kept), turning, packed, failed)
    if (size := len(json.dumps(serial.to_json(made)))) > MOST_BYTES:
        advice = _narrowing(_axes(points)) if len(points) > 1 else "show fewer kernels in this cell."
        raise OptionError(
            f"The recording of {title} takes {size / 2**20:.1f} MiB, and the most is {MOST_BYTES >> 20}: {advice}"
        )
    panel.recording = made
    panel.set_all({})  # For a payload that names it.
    return made
