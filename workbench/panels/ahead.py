"""Build ahead: while the user is idle, compile and disassemble the values next to a panel's knobs."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator

from workbench import compiler
from workbench.lru import Lru
from workbench.options import OPTIONS, Options
from workbench.panels import activity, controls
from workbench.panels.inspection import Inspection
from workbench.panels.preview import Preview
from workbench.panels.task_queue import TaskQueue
from workbench.runtime import Module

MOST_NEIGHBOURS = 8
MOST_PANELS = 4
MOST_SECONDS = 15.0  # For one build. A panel whose builds take longer is left alone.

_NICENESS = 10
# The move that takes up a build prints and dumps it.
_SILENT = {name: False for name, row in OPTIONS.items() if row.group == "diagnostics" and row.default is False}


def neighbours(base: Module, preview: Preview, last_moved: str) -> Iterator[Preview]:
    """One step either way in each widget's order, starting with the knob that was last moved."""
    for name in sorted(base.knob_space, key=lambda name: f"knob:{name}" != last_moved):
        knob = base.knob_space[name]
        words = [controls.spell(value) for value in controls.in_order(knob.values)]
        at = words.index(controls.spell(preview.knobs.get(name, knob.current)))
        for word in (*words[at + 1 : at + 2], *words[max(at - 1, 0) : at]):
            yield preview.moved(base, f"knob:{name}", word)


class BuildAhead:
    """One panel's. A move still asks the compiler, whose cache checks that no header has changed since."""

    def __init__(self, base: Module, inspect: Callable[[Module], Inspection]) -> None:
        self._base, self._inspect = base, inspect
        self._planned: list[Preview] = []
        self._tried: Lru[bool] = Lru(3 * MOST_NEIGHBOURS)
        self._ready: Lru[Inspection] = Lru(3 * MOST_NEIGHBOURS)
        self._too_slow = False

    def plan(self, previews: list[Preview], options: Options) -> None:
        allowed = options.build_ahead and options.offline_cache and not self._too_slow
        self._planned = previews if allowed else []
        if self._planned:
            with _lock:
                with contextlib.suppress(ValueError):
                    _recent.remove(weakref.ref(self))
                _recent.appendleft(weakref.ref(self))

    def ready(self, module: Module) -> Inspection | None:
        return self._ready.get(module.build.key)

    def has_built(self, preview: Preview) -> bool:
        return bool(self._tried.get(preview.key))

    def step(self) -> bool:
        """Builds the next neighbour. False if none is left."""
        if not (preview := next((each for each in self._planned if self._tried.get(each.key) is None), None)):
            return False
        self._tried.put(preview.key, False)
        began, options = time.monotonic(), {**preview.options, **_SILENT, "compile_timeout": MOST_SECONDS}
        with contextlib.suppress(Exception), compiler.speculating():  # A move there will show the error.
            built = self._inspect(self._base.rebuild(preview.knobs, **options))
            built.disassemble(lambda: None)
            if not built.sass_problem:
                self._ready.put(built.build.key, built)
                self._tried.put(preview.key, True)
        if time.monotonic() - began >= MOST_SECONDS:
            self._too_slow, self._planned = True, []
        return True


_lock = threading.Lock()
_recent: deque[weakref.ref[BuildAhead]] = deque(maxlen=MOST_PANELS)
# The delay lets the browser draw first, and outlasts the gap between two cells of a Run All.
queue = TaskQueue("workbench panel: build ahead", grace=10 * MOST_SECONDS, delay=0.15)


def _work() -> None:
    # On Linux each thread has its own priority, which the processes that it starts inherit.
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
    while activity.idle():
        with _lock:
            panels = [each for reference in _recent if (each := reference())]
        if not any(each.step() for each in panels):
            return


activity.on_idle.append(lambda: queue.submit(_work) if _recent else None)
