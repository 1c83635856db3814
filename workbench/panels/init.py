"""The panel of `%kernel_init`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from workbench import options
from workbench.errors import WorkbenchError
from workbench.panels import controls, machine
from workbench.panels.base import Panel
from workbench.panels.payload import Payload, Status
from workbench.panels.state import describe

_ORIGIN = "the %kernel_init panel"


class InitPanel(Panel):
    """Unlike a kernel's widgets, these are no preview: each move sets the option for later builds."""

    def __init__(self) -> None:
        super().__init__()
        self._error = ""

    def set(self, control: str, value: Any) -> None:
        name = control.removeprefix("option:")
        with self._lock:
            try:
                options.set_initial({name: controls.option_value(name, value)}, _ORIGIN)
                self._error = ""
            except WorkbenchError as error:
                self._error = describe(error)
            self._publish()

    def act(self, action: str, argument: str = "") -> Mapping[str, str]:
        if action != "reset":
            return super().act(action, argument)
        with self._lock:
            options.set_initial({}, _ORIGIN, reset=True)
            self._error = ""
            self._publish()
        return {}

    def _compose(self) -> Payload:
        present = options.resolve()
        widgets = tuple(
            dataclasses.replace(control, help=f"{control.help} From {present.origin(control.label)}.")
            for control in controls.option_controls(present, present.given, machine.gpu_count())
        )
        return Payload(
            title="Init options",
            context=(machine.device_name(present),),
            controls=widgets,
            actions=("reset",),
            status=Status(error=self._error),
            notes=("These apply to everything built from now on. A cell's own flags come first.",),
        )
