"""A panel's *profile* tick box, and the profiles that are on show."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.panels import controls
from workbench.panels.charts import profiles
from workbench.panels.code.listings import Row
from workbench.panels.payload import Control, Profiles
from workbench.panels.profiling import Profiling
from workbench.panels.running import Run

_HELP = "Say why the kernel is slow, at its line: from the card's counters, or else from the simulator's counts."
_UNPINNED = Profiling()


class Profiler:
    CONTROL = "measure:profile"

    def __init__(self, on: bool) -> None:
        self.on = on
        self._last, self._drawn_from = Profiles(), tuple[object, ...]()

    def tick(self, value: Any) -> None:
        self.on = controls.chosen("profile", (False, True), value)

    def control(self) -> Control:
        return Control(self.CONTROL, "profile", "switch", "on" if self.on else "off", help=_HELP)

    def awaits(self, run: Run | None) -> bool:
        """Whether the run is over, and its profile is still to come."""
        return self.on and run is not None and run.done and not run.profiling.done

    def view(self, run: Run | None, pinned: Run | None, sass: Mapping[str, Sequence[Row]] | None) -> Profiles:
        """Until a build's first profile has come, the last build's stay."""
        if not self.on:
            return Profiles()
        if run is None or not (run.profiling.rivals or run.profiling.done):
            return dataclasses.replace(self._last, stale=True)
        now, old = run.profiling, pinned.profiling if pinned else _UNPINNED
        parts = now.rivals, old.rivals, sass, now.notes, now.problems, old.problems
        # Each part is replaced rather than changed. A panel composes many payloads, and a long kernel's heat is slow.
        if list(map(id, parts)) != list(map(id, self._drawn_from)):
            notes = (*now.notes, *(f"Of the pinned build: {each}" for each in old.problems))
            self._last = profiles.shown(now.rivals, old.rivals, sass or {}, notes, now.problems)
            self._drawn_from = parts
        return self._last
