"""A panel that can be recorded, and can show a recording in place of a GPU's measurements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.options.table import IMPLIES
from workbench.panels.recorded import stored
from workbench.panels.recorded.identity import Identity, Settings
from workbench.panels.recorded.stored import Measured, Point, Recording
from workbench.panels.state import PanelState

Moves = Mapping[str, str]  # Widgets' values, by id.


@dataclass(frozen=True)
class Replayed:
    """One point of a recording, unpacked."""

    card: str
    date: str
    point: Point
    measured: Measured

    def note(self, arch: str, compiler: str) -> str:
        """`arch` and `compiler` are those of the code on show."""
        note = f"Times and errors were recorded on {self.card} on {self.date}, from this source, settings and case."
        if (self.point.arch, self.point.compiler) != (arch, compiler):
            note += f" That build was {self.point.compiler}'s for {self.point.arch}; this is {compiler}'s for {arch}."
        return note


def _distance(settings: Settings, point: Point) -> list[str]:
    """The names in which they differ. To choose the card's own target changes nothing."""
    recorded = point.settings | ({"arch": point.arch} if "arch" in settings else {})
    return [name for name in {**settings, **recorded} if settings.get(name) != recorded.get(name)]


def _unrecorded(settings: Settings, nearest: Point) -> str:
    """As a clause, without the options that only follow from another; or nothing."""
    names = _distance(settings, nearest)
    implied = {follower for name in names for follower in IMPLIES.get(name, ())}
    words = [f"{n}={settings[n]}" if n in settings else f"the default {n}" for n in names if n not in implied]
    return f"nothing was recorded with {', '.join(words)}" if words else ""


def _unreadable(error: ValueError) -> str:
    return f"This cell's recording cannot be read: {error}."


class Recordable(PanelState):
    """`recording` is the one that is of this panel's source and case, as `_replayed` last found."""

    def __init__(self) -> None:
        super().__init__()
        self.recording: Recording | None = None
        self._offered: list[Recording] = []
        self._unreadable = ""
        self._own_cell = False

    def identity(self) -> Identity:
        raise NotImplementedError

    def points(self) -> list[Moves]:
        """The settings to record, which all name the same widgets. Raises `OptionError`."""
        raise NotImplementedError

    def ways_to_show(self) -> Mapping[str, Sequence[str]]:
        """The values of the widgets that only choose what is on show. The first of each shows the most."""
        return {}

    def take(self, card: str, date: str) -> Replayed | None:
        """What has been measured at the widgets' values. From now on the panel shows it as recorded."""
        raise NotImplementedError

    def offer(self, recordings: Sequence[Any], *, own_cell: bool) -> None:
        """Gives it recordings, as JSON, to choose from. Of those of its own cell, it says why none serves."""
        with self._lock:
            self._offered, self._unreadable, self._own_cell = [], "", own_cell
            for each in recordings:
                try:
                    self._offered.append(stored.read(each))
                except ValueError as error:
                    self._unreadable = _unreadable(error) if own_cell else ""

    def _recording_id(self, on_record: bool) -> str:
        """For the payload."""
        return self.recording.id if on_record and self.recording and self.recording.controls else ""

    def _replayed(self, settings: Settings) -> tuple[Replayed | None, str]:
        """The recorded point, or else a note on why there is none."""
        if not self._offered:
            return None, self._unreadable
        now, title = self.identity(), self.payload.title

        def unlikeness(recording: Recording) -> tuple[bool, int, bool]:
            nearest = min((len(_distance(settings, each)) for each in recording.points), default=0)
            return bool(now.change_from(recording.identity)), nearest, recording.title != title

        recording = min(self._offered, key=unlikeness)
        change = now.change_from(recording.identity)
        self.recording = None if change else recording
        if not recording.points or (change and not self._own_cell):
            return None, ""
        point = min(recording.points, key=lambda each: len(_distance(settings, each)))
        if not (change := change or _unrecorded(settings, point)):
            try:
                return Replayed(recording.card, recording.date, point, point.measured()), ""
            except ValueError as error:
                return None, _unreadable(error)
        if not any(each.timed for each in recording.points):
            return None, ""
        return None, f"The speeds recorded on {recording.card} are not shown: {change}."
