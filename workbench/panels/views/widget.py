"""A live panel as an ipywidgets widget. Its script fetches the drawing code from the kernel, once a page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

import anywidget
import ipywidgets
import traitlets

from workbench.errors import OptionError
from workbench.options import table
from workbench.panels import controls
from workbench.panels.views import assets
from workbench.panels.views.link import Link


class LinkedWidget(anywidget.AnyWidget):
    """Draws what its link sends. With `covers`, it stands in front of the saved view that has this class."""

    _esm = assets.read("widget.js")
    _channel = traitlets.Instance(ipywidgets.Widget).tag(sync=True, **ipywidgets.widget_serialization)
    _covers = traitlets.Unicode().tag(sync=True)

    def __init__(self, link: Link, covers: str = "", **traits: Any) -> None:
        super().__init__(_channel=link.channel, _covers=covers, **traits)

    def close(self) -> None:
        if self.comm is not None:
            self.layout.close()
        super().close()


class _Values(dict[str, Any]):
    """A trait cannot see a change in place, which would move nothing and leave the dict untrue."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise OptionError(
            'This dict cannot be changed in place. Assign one, as in: panel.widget.knobs = {"BLOCK": 128}'
        )

    __setitem__ = __delitem__ = clear = pop = popitem = setdefault = update = _refuse

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        return self | other

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class PanelWidget(LinkedWidget):
    """`knobs` and `options` follow the panel's widgets, and assigning some of their entries moves those."""

    knobs = traitlets.Dict().tag(sync=True)
    options = traitlets.Dict().tag(sync=True)

    def __init__(self, link: Link) -> None:
        self._link, self._panel = link, link.panel
        knobs, options = self._panel.settings()
        # In an HBox, a panel has no width of its own: it takes an equal share.
        super().__init__(
            link, knobs=knobs, options=options, layout={"flex": "1 1 0", "min_width": "0", "width": "100%"}
        )
        self._panel.follow(self._follow)

    def close(self) -> None:
        if self.comm is not None:
            self._link.close()
        super().close()

    def __del__(self) -> None:
        """ipywidgets keeps each open widget, so this is the interpreter's exit, when nothing can be sent."""

    def __repr__(self) -> str:
        """What a page without the kernel shows in its place."""
        return f"<Widget of the panel {self._panel.payload.title}: it needs its kernel. Show the panel to save it.>"

    def _follow(self) -> None:
        self.knobs = self._panel.settings()[0]
        self.options = self._panel.settings()[1]  # An observer of the knobs may have moved these.

    @traitlets.validate("knobs")
    def _whole_knobs(self, proposal: Any) -> dict[str, Any]:
        space = self._panel.knob_values()
        if unknown := [name for name in proposal.value if name not in space]:
            raise OptionError(f"The panel has no knob {unknown[0]!r}. It has {', '.join(space) or 'none'}.")
        given = {name: controls.chosen(name, space[name], value) for name, value in proposal.value.items()}
        return self._move("knob", given, 0)

    @traitlets.validate("options")
    def _whole_options(self, proposal: Any) -> dict[str, Any]:
        given = {}
        for name, value in proposal.value.items():
            row = table.find(name, "The panel")
            given[name] = None if value is None else row.parse(value, "The panel")
        return self._move("option", given, 1)

    def _move(self, kind: str, given: Mapping[str, Any], which: int) -> dict[str, Any]:
        """Only the entries that differ, so that an option which another implies follows that one."""
        now = self._panel.settings()[which]
        if moved := {f"{kind}:{name}": value for name, value in given.items() if repr(value) != repr(now[name])}:
            self._panel.set_all(moved)
        return _Values(self._panel.settings()[which])
