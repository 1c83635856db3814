"""A live panel in a cell's output.

There are two outputs. The second is the saved view, which is kept up to date, and which the JupyterLab extension
brings to life. The first is for front ends without the extension: a widget that covers the saved view while it works.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from IPython.display import DisplayHandle, display

from workbench.panels.payload import MIME, SCHEMA, Payload
from workbench.panels.state import PanelState
from workbench.panels.views.link import Link
from workbench.panels.views.widget import LinkedWidget

# Dragging a slider makes many payloads a second. The saved view follows at most once in this many seconds.
_SAVE_DELAY = 0.4
_SAVE_SHARE = 0.1  # Of the time, at most: the HTML of a long kernel takes a while to write.


class LiveView(Link):
    """`cell` is the front end's id for the cell, by which a copy of the output knows that it is one."""

    def __init__(self, panel: PanelState, bundle: Callable[[Payload, str], dict[str, Any]], cell: str) -> None:
        self._bundle, self._cell = bundle, cell
        self._has_extension = False
        self._save_delay = _SAVE_DELAY
        self._save_timer: threading.Timer | None = None
        self._output: Any = DisplayHandle()  # type: ignore[no-untyped-call]
        super().__init__(panel)
        self._cover = f"wb-saved-{self.id}"
        self._widget = LinkedWidget(self, self._cover)
        data, metadata = self._widget._repr_mimebundle_() or ({}, {})  # Colab picks its widget manager by the metadata.
        data |= {"text/plain": "", MIME: {"schema": SCHEMA, "widget": True}}
        display(data, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        self._saved = self.sent
        self._output.display(self._output_data(), raw=True)  # type: ignore[no-untyped-call]

    def flush(self) -> None:
        """Also brings the saved view up to date."""
        self.post(self._save).result()

    def _close(self) -> None:
        if self._save_timer:
            self._save_timer.cancel()
        super()._close()
        self._widget.close()

    def _output_data(self) -> dict[str, Any]:
        data = self._bundle(self._saved, self._cover)
        data[MIME] |= {"live": self.id, "cell": self._cell}
        return data

    def _changed(self) -> None:
        if self._save_timer is None:
            self._save_timer = threading.Timer(self._save_delay, self.post, [self._save])
            self._save_timer.daemon = True
            self._save_timer.start()

    def _greeted(self, hello: Mapping[str, Any]) -> None:
        self._has_extension = bool(hello.get("extension"))
        if self._has_extension and hello.get("revision") != self.sent.revision:
            self._save(again=True)

    def _save(self, *, again: bool = False) -> None:
        if self._save_timer:
            self._save_timer.cancel()
        self._save_timer = None
        if self._saved is self.sent and not again:
            return
        self._saved, began = self.sent, time.thread_time()
        data = self._output_data()
        self._save_delay = max(_SAVE_DELAY, (time.thread_time() - began) / _SAVE_SHARE)
        if self._has_extension:  # A display handle stops working when the page is reloaded.
            self.channel.send({"type": "saved", "html": data["text/html"], "text": data["text/plain"]})
        else:
            self._output.update(data, raw=True)
