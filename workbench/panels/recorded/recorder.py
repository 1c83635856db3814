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
from workbench.panels.recorded import stored
from workbench.panels.recorded.identity import Settings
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


def _narrowing(points: Sequence[Moves]) -> str:
    values = {name.partition(":")[2]: list(dict.fromkeys(each[name] for each in points)) for name in points[0]}
    name = max(values, key=lambda each: len(values[each]))
    counts = ", ".join(f"{name} has {len(listed)}" for name, listed in values.items())
    example = f"--record '{name}={values[name][0]},{values[name][-1]}'"
    return f"{counts} values. Name fewer on the cell's first line, as in {example}, or rule some out with --where."


def _values(panel: Recordable, names: Sequence[str]) -> dict[str, str]:
    return {control.id: control.value for control in panel.payload.controls if control.id in names}


def record(panel: Recordable) -> Recording | None:
    """Leaves the panel as it found it, but showing the recording. None if it has nothing to record."""
    title, points = panel.payload.title, panel.points()
    if len(points) > MOST_POINTS:
        raise OptionError(
            f"{title} has {len(points):,} points to record, and the most is {MOST_POINTS}: {_narrowing(points)}"
        )
    if not points:
        return None
    identity = panel.identity()
    if panel.identity().change_from(identity):
        raise WorkbenchError(
            f"{title} cannot be recorded: its case reads an object that cannot be told from another, such as an open "
            "file or a generator, or calls eval or globals(). Make that object inside the case's function."
        )
    panel.wait()
    card = backend_for(resolve({"device": panel.settings()[1]["device"]})).name
    date, ways = datetime.date.today().isoformat(), panel.ways_to_show()
    own = _values(panel, [*points[0], *ways])
    shown = [dict(zip(ways, values, strict=True)) for values in itertools.product(*ways.values())]
    first = {name: own[name] for name in points[0]}
    # The cell's own point is measured already. It comes last, so that it is still on show at the end.
    views, kept = [], []
    for point in [*(each for each in points if each != first), first]:
        panel.set_all({**point, **shown[0]})
        panel.wait()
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
    made = Recording(digest(identity, packed), title, card, date, identity, tuple(kept), turning, packed)
    if (size := len(json.dumps(serial.to_json(made)))) > MOST_BYTES:
        advice = _narrowing(points) if len(points) > 1 else "show fewer kernels in this cell."
        raise OptionError(
            f"The recording of {title} takes {size / 2**20:.1f} MiB, and the most is {MOST_BYTES >> 20}: {advice}"
        )
    panel.recording = made
    panel.set_all({})
    return made
