"""The panel of `%kernel_init`."""

from __future__ import annotations

import dataclasses
from typing import Any

from workbench import options
from workbench.panels import controls, machine
from workbench.panels.base import Panel
from workbench.panels.payload import Action, Payload, Status

_ORIGIN = "the %kernel_init panel"


class InitPanel(Panel):
    """Unlike a kernel's widgets, these are no preview: each move sets the option for later builds."""

    def _move(self, control: str, value: Any) -> None:
        name = control.removeprefix("option:")
        moved = {key: given.value for key, given in options.resolve().given.items() if given.origin == _ORIGIN}
        moved[name] = controls.option_value(name, value)
        forgotten = dict.fromkeys(moved)
        needed = controls.without_implied(moved, lambda some: options.if_initialised(forgotten | dict(some), _ORIGIN))
        options.set_initial(forgotten | needed, _ORIGIN)

    def _press(self, action: str, argument: str) -> None:
        options.set_initial({}, _ORIGIN, reset=True)
        self._refusal = ""

    def _actions(self) -> tuple[Action, ...]:
        return ("reset",)

    def _options(self) -> options.Options:
        return options.resolve()

    def _compose(self) -> Payload:
        present = self._options()
        widgets = tuple(
            dataclasses.replace(control, help=f"{control.help} From {present.origin(control.label)}.")
            for control in controls.option_controls(present, present.given)
        )
        return Payload(
            title="Init options",
            context=(machine.device_name(present),),
            controls=widgets,
            actions=self._actions(),
            status=Status(error=self._refusal),
            notes=("These apply to everything built from now on. A cell's own flags come first.",),
        )
