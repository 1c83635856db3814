"""The base class of the panels: their state, with the methods that show it."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench import files
from workbench.measure.exports import Exports
from workbench.panels.state import PanelState
from workbench.panels.views import display, page, text

if TYPE_CHECKING:
    from workbench.panels.views.widget import PanelWidget


def download(result: Exports | None, form: str) -> dict[str, str]:
    """The answer to a button that saves a result as `csv` or `json`."""
    assert result is not None
    return {
        "file": f"{type(result).__name__.lower()}.{form}",
        "text": result.to_csv() if form == "csv" else result.to_json(),
    }


class Panel(PanelState):
    """Shown by ending a cell with it, `show`, `print` or `export`. `set` and `act` drive it from a script."""

    @functools.cached_property
    def widget(self) -> PanelWidget:
        """The live panel as an ipywidgets widget, for `HBox`, `observe` and `link`.

        Its traits `knobs` and `options` are dicts of every widget's value. Assigning one moves the widgets that it
        names, as in `panel.widget.knobs = {"BLOCK": 128}`, and a bad name or value raises `OptionError`.
        """
        return display.widget(self)

    def show(self) -> None:
        """Displays the panel: live in a notebook, finished in a headless run, and as text in a terminal."""
        display.show(self)

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Waits for the panel, then writes it as one HTML page that works offline: `panel.export("fill.html")`.

        Args:
            path: The file to write or replace.

        Returns:
            `path`, as a `Path`.

        Raises:
            OSError: The file cannot be written.
        """
        file = Path(path)
        files.write(file, page.panel_page(self.wait(), self))
        return file

    def _ipython_display_(self) -> None:
        self.show()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return display.bundle(self.wait())

    def __str__(self) -> str:
        return text.summary(self.wait())

    def __repr__(self) -> str:
        return f"<Panel {self.payload.title}>"
