"""How a kernel panel's widgets differ from the module that it was given."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.errors import OptionError
from workbench.options import OPTIONS, Options, at_launch
from workbench.panels import controls, machine
from workbench.panels.payload import Control
from workbench.runtime import Module

_COUNTS_HELP = "Also run the case in the simulator, to count sectors, bank conflicts and divergence."


def in_force(base: Module, moved: Mapping[str, Any]) -> Options:
    return at_launch(base.options.replace(moved))


@dataclass(frozen=True)
class Preview:
    """A widget that is moved back leaves no trace, so one setting has one `key` however it was reached."""

    knobs: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    counts: bool = False

    @property
    def key(self) -> str:
        return repr((sorted(self.knobs.items()), sorted(self.options.items()), self.counts))

    def moved(self, base: Module, control: str, value: Any) -> Preview:
        kind, _, name = control.partition(":")
        if kind == "knob" and name in base.knob_space:
            knob = base.knob_space[name]
            knobs = {**self.knobs, name: controls.chosen(name, knob.values, value)}
            if repr(knobs[name]) == repr(knob.current):
                del knobs[name]
            return dataclasses.replace(self, knobs=knobs)
        if kind == "option":
            options = {**self.options, name: controls.option_value(name, value)}
            return dataclasses.replace(
                self, options=controls.without_implied(options, functools.partial(in_force, base))
            )
        if control == "measure:counts":
            return dataclasses.replace(self, counts=controls.chosen("counts", (False, True), value))
        raise OptionError(f"The panel has no widget {control!r}.")

    def at(self, base: Module, values: Mapping[str, Any]) -> Preview:
        """Moved to a sweep's point, which names knobs and options alike."""
        preview = self
        for name, value in values.items():
            preview = preview.moved(base, f"{'knob' if name in base.knob_space else 'option'}:{name}", value)
        return preview

    def widgets(self, base: Module, options: Options, kept: Preview, *, runs: bool) -> tuple[Control, ...]:
        """Those that differ from `kept`, which is what the cell's text says, are marked as changed."""
        knobs = (
            controls.choice_control(
                f"knob:{name}",
                name,
                knob.values,
                self.knobs.get(name, knob.current),
                changed=self.knobs.get(name) != kept.knobs.get(name),
            )
            for name, knob in base.knob_space.items()
        )
        moved = [name for name in OPTIONS if self.options.get(name, ...) != kept.options.get(name, ...)]
        widgets = (*knobs, *controls.option_controls(options, moved))
        counts = Control("measure:counts", "counts", "switch", "on" if self.counts else "off", help=_COUNTS_HELP)
        return (*widgets, counts) if runs and machine.can_time(options) else widgets
