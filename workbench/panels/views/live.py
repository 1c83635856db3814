"""A panel's link to the browser: one small widget, whose custom messages carry the payload and the requests.

The JupyterLab extension draws the saved payload and then listens to this widget's comm. A front end without
the extension shows the widget itself, which fetches the same drawing code from here, once a page.
"""

from __future__ import annotations

import contextvars
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import anywidget
from IPython.display import DisplayHandle

from workbench.errors import OptionError
from workbench.panels.payload import MIME, Payload, changes, to_json
from workbench.panels.state import PanelState, describe
from workbench.panels.views import assets, page

_WIDGET_MIME = "application/vnd.jupyter.widget-view+json"

# Dragging a slider finishes many builds a second. Only the last is saved, after this many seconds.
_SAVE_DELAY = 0.25

# Everything is sent from one thread, in order. ipykernel opens a socket for each thread that sends, and a drag
# starts threads faster than it closes them.
_sender = ThreadPoolExecutor(1, thread_name_prefix="workbench sender")


class PanelWidget(anywidget.AnyWidget):
    _esm = assets.read("widget.js")


class LiveView:
    def __init__(self, panel: PanelState, bundle: Callable[[Payload], dict[str, Any]]) -> None:
        self.panel = panel
        self._bundle = bundle
        self._widget = PanelWidget()
        self._id = self._widget.model_id
        self._has_extension = False
        self._user_acted = False
        self._save_timer: threading.Timer | None = None
        self._context = contextvars.copy_context()  # It tells ipykernel which cell the messages belong to.
        self._sent = panel.payload
        self._output: Any = DisplayHandle()  # type: ignore[no-untyped-call]
        self._output.display(self._output_data(self._sent), raw=True)  # type: ignore[no-untyped-call]
        self._widget.on_msg(self._receive)
        panel.subscribe(self._listen)

    def flush(self) -> None:
        """Waits until every queued message has been sent."""
        self._post(lambda: None).result()

    def close(self) -> None:
        self.panel.unsubscribe(self._listen)
        self._widget.on_msg(self._receive, remove=True)
        self._post(self._close_widget).result()

    def _post(self, send: Callable[..., None], *arguments: Any) -> Future[None]:
        return _sender.submit(self._context.run, send, *arguments)

    def _listen(self, payload: Payload) -> None:
        self._post(self._send_patch, payload)

    def _close_widget(self) -> None:
        if self._save_timer:
            self._save_timer.cancel()
        self._widget.layout.close()
        self._widget.close()

    def _output_data(self, payload: Payload) -> dict[str, Any]:
        data = self._bundle(payload)
        data[MIME]["live"] = self._id
        return {**data, _WIDGET_MIME: {"model_id": self._id, "version_major": 2, "version_minor": 0}}

    def _send_patch(self, payload: Payload) -> None:
        old, self._sent = self._sent, payload
        self._widget.send({"type": "patch", "base": old.revision, "changes": changes(old, payload)})
        if self._save_timer:
            self._save_timer.cancel()
        if payload.status.activity:
            return
        if self._user_acted:
            self._save_timer = threading.Timer(_SAVE_DELAY, self._post, [self._save, payload])
            self._save_timer.daemon = True
            self._save_timer.start()
        else:
            self._save(payload)

    def _save(self, payload: Payload) -> None:
        """Brings the stored output up to date, so that saving the notebook keeps what is on the screen."""
        if self._has_extension:
            # A display handle stops working when the page is reloaded, so the extension stores these itself.
            data = self._bundle(payload)
            forms = {"html": data["text/html"], "text": data["text/plain"]}
            self._widget.send({"type": "saved", "revision": payload.revision, **forms})
        elif not self._user_acted:  # An update would recreate a plain widget's view while the user is using it.
            self._output.update(self._output_data(payload), raw=True)

    def _send_payload(self, revision: Any) -> None:
        payload = self._sent
        self._widget.send({"type": "payload", "payload": to_json(payload)})
        if self._has_extension and revision != payload.revision and not payload.status.activity:
            self._save(payload)

    def _receive(self, _: Any, message: Mapping[str, Any], buffers: Any) -> None:
        try:
            answer = dict(self._answer(message))
        except Exception as error:
            answer = {"error": describe(error)}
        self._post(self._widget.send, {"type": "reply", "request": message.get("request"), "answer": answer})

    def _answer(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        kind, name = message["type"], str(message.get("name", ""))
        if kind == "hello":
            self._has_extension |= bool(message.get("extension"))
            self._post(self._send_payload, message.get("revision"))
            return {}
        if kind == "script":
            return {"text": assets.plotly() if name == "plotly" else assets.read("view.js")}
        self._user_acted = True
        if kind == "set":
            self.panel.set(name, message["value"])
            return {}
        if kind == "act" and name == "export":
            payload = self.panel.payload
            stem = re.sub(r"\W+", "_", payload.title).strip("_")[:60] or "panel"
            return {"file": f"{stem}.html", "text": page.panel_page(payload)}
        if kind == "act":
            return self.panel.act(name, str(message.get("value", "")))
        raise OptionError(f"The panel got a request that it does not know: {kind!r}.")
