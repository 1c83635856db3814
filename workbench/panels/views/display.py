"""Puts a panel in a cell's output, and closes the panels from that cell's earlier runs.

The output holds the payload under our own MIME type, the same panel as script-free HTML, and a summary.
"""

from __future__ import annotations

import sys
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench import serial
from workbench.panels import activity
from workbench.panels.payload import MIME, Payload, to_json
from workbench.panels.recorded import lookup, recorder, stored
from workbench.panels.recorded.replay import Recordable
from workbench.panels.state import PanelState
from workbench.panels.views import static, text

if TYPE_CHECKING:
    from workbench.panels.views.live import LiveView
    from workbench.panels.views.widget import PanelWidget

# Nothing tells a kernel that an output was cleared, so the oldest panels are closed, leaving their saved form.
_MOST_LIVE = 64


@dataclass(frozen=True)
class _LiveOutput:
    cell: str
    run: str
    view: LiveView


_live: list[_LiveOutput] = []


def bundle(payload: Payload, cover: str = "") -> dict[str, Any]:
    """`cover` is a class by which a live widget can hide the HTML."""
    html = str(static.html(payload, cover))
    return {MIME: to_json(payload), "text/html": html, "text/plain": text.summary(payload)}


def _execute_request() -> dict[str, Any] | None:
    """The message that asked for the running cell, or None outside a Jupyter kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    kernel = getattr(shell, "kernel", None)
    return dict(kernel.get_parent()) if kernel is not None else None


def _show_live(panel: PanelState, request: dict[str, Any]) -> None:
    from workbench.panels.views.live import LiveView

    metadata = request.get("metadata") or {}
    cell_id = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id") or ""
    cell = cell_id or panel.payload.title
    run = request.get("header", {}).get("msg_id", "")
    replaced = [old for old in _live if old.cell == cell and old.run != run]
    if replaced and replaced[-1].view.panel is not panel:
        panel.succeed(replaced[-1].view.panel)
    activity.follow(sys.modules["IPython"].get_ipython())
    view = LiveView(panel, bundle, cell_id)
    _live.append(_LiveOutput(cell, run, view))

    deleted = metadata.get("deletedCells") or ()
    gone = [old for old in _live if old in replaced or (old.cell in deleted and old.view is not view)]
    for old in gone + [old for old in _live if old not in gone][:-_MOST_LIVE]:
        _live.remove(old)
        old.view.close()
    try:
        panel.start()
    finally:
        view.flush()


class _SavedOutput:
    """A panel in a headless run of a notebook. It is finished before its cell ends.

    If it is to `record`, the recording leaves in the output's metadata, and `workbench record` moves it from there.
    """

    def __init__(self, panel: PanelState, record: bool) -> None:
        from IPython.display import DisplayHandle

        self._panel = panel
        self._handle: Any = DisplayHandle()  # type: ignore[no-untyped-call]
        self._metadata: dict[str, Any] = {}
        try:
            if record and isinstance(panel, Recordable) and (made := recorder.record(panel)):
                self._metadata[stored.KEY] = serial.to_json(made)
            panel.wait()
        finally:
            self._shown = panel.payload
            self._handle.display(bundle(self._shown), raw=True, metadata=self._metadata)  # type: ignore[no-untyped-call]

    def refresh(self) -> None:
        if (payload := self._panel.wait()) is not self._shown:
            self._shown = payload
            self._handle.update(bundle(payload), raw=True, metadata=self._metadata)


_saved: deque[_SavedOutput] = deque(maxlen=_MOST_LIVE)


def _refresh_saved(_: Any) -> None:
    """A generic kernel may get its types, and so its code, from a launch in a later cell."""
    for output in _saved:
        output.refresh()


def _show_saved(panel: PanelState, record: bool) -> None:
    output = _SavedOutput(panel, record)
    if panel.follows_launches:
        if not _saved:
            sys.modules["IPython"].get_ipython().events.register("post_run_cell", _refresh_saved)
        _saved.append(output)


def show(panel: PanelState) -> None:
    request = _execute_request()
    if request is None:
        print(panel)
        return
    metadata = request.get("metadata") or {}
    record = metadata.get(stored.KEY) == {stored.RECORD: True}
    if isinstance(panel, Recordable) and not record:
        own = lookup.knows_cell(metadata)
        panel.offer(stored.in_cell(metadata) if own else lookup.nearby(panel.payload.title), own_cell=own)
    if request.get("content", {}).get("allow_stdin") is False:
        # A headless run (nbclient, nbconvert, papermill) allows no stdin. Nobody will move a widget,
        # and whatever is not in the output when the cell ends is lost.
        _show_saved(panel, record)
    else:
        _show_live(panel, request)


def widget(panel: PanelState) -> PanelWidget:
    from workbench.panels.views.link import Link
    from workbench.panels.views.widget import PanelWidget

    if _execute_request() is not None:
        activity.follow(sys.modules["IPython"].get_ipython())
    made = PanelWidget(Link(panel))
    panel.start(here=False)
    return made
