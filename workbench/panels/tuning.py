"""The state behind a panel's Tune button."""

from __future__ import annotations

import dataclasses
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench import measure
from workbench.errors import OptionError
from workbench.measure.records import Size
from workbench.measure.tuning.sweep import Sweep, Trial
from workbench.panels import controls, units
from workbench.panels.base import download
from workbench.panels.charts import sweeps, trials
from workbench.panels.payload import Control, Results
from workbench.panels.preview import Preview
from workbench.panels.state import describe
from workbench.panels.task_queue import TaskQueue
from workbench.runtime import Kernel, Module

# Trials can end faster than plots can be drawn.
_REDRAW_SECONDS = 0.3


class Tuning:
    """`changed` is called, on any thread, whenever the panel has something new to show."""

    def __init__(
        self, base: Module, case: Any, sizes: Sequence[Size], where: Any, queue: TaskQueue, changed: Callable[[], None]
    ) -> None:
        self._base, self._case, self._where = base, case, where
        self._sizes = {units.size(size): size for size in sizes}
        self._queue, self._changed = queue, changed
        self._settings = {"size": "auto", "budget": "", "options": "" if base.knob_space else "fast_math=off,on"}
        self._run: object | None = None
        self._drawn = 0.0
        self.sweep: Sweep | None = None
        self.results = Results()
        self._showing: Sweep | None = None
        self._around = self._shown_around = Preview()  # The options that all trials of a sweep share.

    @property
    def running(self) -> bool:
        return self._run is not None

    @property
    def progress(self) -> float | None:
        return self.sweep.done / self.sweep.planned if self.sweep else None

    def controls(self) -> tuple[Control, ...]:
        helps = {
            "size": "The size at which trials run. auto: the last on a GPU, and the first in the simulator.",
            "budget": "A number of points, or a time such as 90s, to search within. Empty: try every point.",
            "options": "Init options to sweep with the knobs, as in: fast_math=off,on gpu_max_reg=32,64",
        }
        size, *typed = (
            Control(f"tune:{name}", f"tune {name}", "text", value, group="tune", help=helps[name])
            for name, value in self._settings.items()
        )
        return (dataclasses.replace(size, kind="select", choices=("auto", *self._sizes)), *typed)

    def set(self, name: str, value: Any) -> None:
        text = str(value).strip()
        if name not in self._settings or (name == "size" and text not in ("auto", *self._sizes)):
            raise OptionError(f"Tune's {name} cannot be {value!r}.")
        if name == "options":
            controls.axes_in(text, "Tune")
        self._settings[name] = text

    def start(self, target: Callable[[], Module | Kernel], around: Preview, on_gpu: bool) -> None:
        """`target` builds what is to be tuned, which `around` describes; it is called on the queue."""
        sizes = list(self._sizes.values()) or [None]
        size = self._sizes.get(self._settings["size"], sizes[-1 if on_gpu else 0])
        self._run, self.sweep, self._around = object(), None, around
        self._queue.submit(functools.partial(self._tune, self._run, target, size))

    def cancel(self) -> None:
        if self.running:
            self._queue.drop(at_once=True)
            self._run = None
            self._draw()
            self.results = dataclasses.replace(self.results, notes=("Stopped. Tune goes on from here.",))

    def _trials(self) -> Sequence[Trial]:
        return self._showing.trials if self._showing else ()

    def trial(self, key: str) -> tuple[Preview, str]:
        """The settings and the rival of the trial that a mark or a row of the results on show stands for."""
        if (trial := next((each for each in self._trials() if trials.key(each) == key), None)) is None:
            raise OptionError(f"The sweep has no trial {key!r}.")
        return self._shown_around.at(self._base, trial.knobs), trial.rival

    def keys_at(self, preview: Preview) -> tuple[str, ...]:
        """Of the trials that ran with these settings."""
        knobs = (self._base.knobs | dict(preview.knobs)).items()
        near = (trial for trial in self._trials() if knobs <= trial.knobs.items())
        around = dataclasses.replace(self._shown_around, counts=preview.counts)
        return tuple(trials.key(trial) for trial in near if around.at(self._base, trial.knobs).key == preview.key)

    def download(self, form: str) -> Mapping[str, str]:
        return download(self._showing, form)

    @property
    def downloadable(self) -> bool:
        return self._showing is not None

    def _draw(self) -> None:
        if sweep := self.sweep:
            self.results, self._drawn = sweeps.results(sweep, self._base.knobs), time.monotonic()
            self._showing, self._shown_around = sweep, self._around

    def _tune(self, run: object, target: Callable[[], Module | Kernel], size: Size) -> None:
        def progress(so_far: Sweep) -> None:
            if self._run is run:
                self.sweep = so_far
                if time.monotonic() - self._drawn > _REDRAW_SECONDS:
                    self._draw()
                    self._changed()

        budget = self._settings["budget"]
        knobs = {name: knob.values for name, knob in self._base.knob_space.items()}
        try:
            sweep = measure.tune(
                target(),
                self._case,
                knobs=knobs | controls.axes_in(self._settings["options"], "Tune"),
                where=self._where,
                budget=int(budget) if budget.isdecimal() else budget or None,
                size=size,
                on_progress=progress,
                stands_for=self._base,
            )
            if self._run is run:
                self.sweep = sweep
                self._draw()
        except Exception as error:
            if self._run is run:
                self._draw()
                self.results = dataclasses.replace(self.results, problems=(describe(error),))
        finally:
            if self._run is run:
                self._run = None
