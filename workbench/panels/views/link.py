"""A panel's link to the browser: a widget with no view, whose custom messages carry the payload and the requests.

The JupyterLab extension listens to its comm, and `PanelWidget` to its model. It is not an anywidget, because one of
those drops every message for good if the page stalls for two seconds while it opens.
"""

from __future__ import annotations

import contextvars
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ipywidgets

from workbench.errors import OptionError
from workbench.panels.payload import Payload, changes, to_json
from workbench.panels.state import PanelState, describe
from workbench.panels.views import assets, page

# A move to a build that is cached is over in this time, and the browser then draws only its end.
_HOLD_SECONDS = 0.03

# Everything is sent from one thread, in order. ipykernel opens a socket for each thread that sends, and a drag
# starts threads faster than it closes them.
_sender = ThreadPoolExecutor(1, thread_name_prefix="workbench sender")


class Link:
    """`sent` is the last payload that has gone out. A subclass hears of each in `_changed`, on the sender's thread."""

    def __init__(self, panel: PanelState) -> None:
        self.panel = panel
        self.channel = ipywidgets.Widget()
        self.id: str = self.channel.model_id
        self.channel.on_msg(self._receive)
        self._context = contextvars.copy_context()  # It tells ipykernel which cell the messages belong to.
        self._built = threading.Event()
        self._closed = False
        self.sent = panel.subscribe(self._listen)

    def flush(self) -> None:
        """Waits until every queued message has been sent."""
        self.post(lambda: None).result()

    def close(self) -> None:
        self.panel.unsubscribe(self._listen)
        self.channel.on_msg(self._receive, remove=True)
        self.post(self._close).result()

    def post(self, send: Callable[..., None], *arguments: Any) -> Future[None]:
        try:
            return _sender.submit(self._context.run, lambda: None if self._closed else send(*arguments))
        except RuntimeError:  # The interpreter is exiting, with a job still at work.
            unsent: Future[None] = Future()
            unsent.set_result(None)
            return unsent

    def _close(self) -> None:
        self._closed = True
        self.channel.close()

    def _changed(self) -> None:
        pass

    def _greeted(self, hello: Mapping[str, Any]) -> None:
        pass

    def _listen(self, payload: Payload) -> None:
        (self._built.clear if payload.status.activity == "Building" else self._built.set)()
        self.post(self._send_patch)

    def _send_patch(self) -> None:
        """Of the newest payload: those that a slow browser or a fast drag has made stale are never sent."""
        if self.panel.payload is not self.sent:
            self._built.wait(_HOLD_SECONDS)
            old, self.sent = self.sent, self.panel.payload
            self.channel.send({"type": "patch", "base": old.revision, "changes": changes(old, self.sent)})
            self._changed()

    def _send_payload(self, hello: Mapping[str, Any]) -> None:
        self.channel.send({"type": "payload", "payload": to_json(self.sent)})
        self._greeted(hello)

    def _receive(self, _: Any, message: Mapping[str, Any], buffers: Any) -> None:
        try:
            answer = dict(self._answer(message))
        except (Exception, KeyboardInterrupt) as error:
            answer = {"error": describe(error)}
        self.post(self.channel.send, {"type": "reply", "request": message.get("request"), "answer": answer})

    def _answer(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        kind, name = message["type"], str(message.get("name", ""))
        if kind == "hello":
            self.post(self._send_payload, message)
            return {}
        if kind == "script":
            return {"text": assets.plotly() if name == "plotly" else assets.read("view.js")}
        if kind == "set":
            self.panel.set(name, message["value"])
            return {}
        if kind == "act" and name == "export":
            payload = self.panel.payload
            stem = re.sub(r"\W+", "_", payload.title).strip("_")[:60] or "panel"
            return {"file": f"{stem}.html", "text": page.panel_page(payload, self.panel)}
        if kind == "act":
            return self.panel.act(name, str(message.get("value", "")))
        raise OptionError(f"The panel got a request that it does not know: {kind!r}.")
