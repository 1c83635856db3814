"""The compiler's workers: one kept warm, and up to `num_compile_threads` while builds overlap."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from workbench import worker
from workbench.compiler import scratch
from workbench.errors import CompileError
from workbench.options import Options

T = TypeVar("T")

_PRELOAD = ("workbench.compiler.toolchain.preload",)
_GIB = 1 << 30
# Half the machine, so that it is the compiler that goes, and not the notebook by the kernel's choice.
MEMORY_LIMIT = min(8 * _GIB, max(2 * _GIB, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2))

_changed = threading.Condition()
_workers: list[worker.Worker] = []
_busy: set[worker.Worker] = set()


def _add_worker() -> worker.Worker:
    _workers.append(worker.Worker("compiler", preload=_PRELOAD, env={"TMPDIR": scratch.directory()}))
    return _workers[-1]


def warm_up() -> None:
    """Starts the first worker, without waiting for it."""
    with _changed:
        first = _workers[0] if _workers else _add_worker()
    first.start()


@contextlib.contextmanager
def _borrow(limit: int) -> Iterator[worker.Worker]:
    chosen = None
    try:
        with _changed:
            while len(_busy) >= limit:
                _changed.wait(0.05)
                worker.check_cancelled()
            # The earliest has the precompiled headers.
            chosen = next((each for each in _workers if each not in _busy), None) or _add_worker()
            _busy.add(chosen)
        yield chosen
    finally:
        with _changed:
            if chosen:
                _busy.discard(chosen)
            _changed.notify()


def call(options: Options, function: Callable[..., T], *arguments: Any, crash_hint: str = "") -> T:
    """`function(*arguments)` in a worker, within the limits on time and memory."""
    with _borrow(options.num_compile_threads) as chosen:
        chosen.memory_limit = MEMORY_LIMIT
        scratch.directory()
        try:
            return chosen.call(function, *arguments, timeout=options.compile_timeout)
        except worker.WorkerTimeout:
            raise CompileError(
                f"The build was stopped after {options.compile_timeout:g} s. Look for runaway templates or "
                "unrolling, or raise compile_timeout."
            ) from None
        except worker.WorkerMemoryError:
            raise CompileError(
                f"The build was stopped when the compiler grew past its limit of {MEMORY_LIMIT >> 20} MiB. "
                "Look for runaway templates, macros or unrolling."
            ) from None
        except worker.WorkerDied as error:
            raise CompileError(f"The compiler crashed on this input. {crash_hint}{error}", log=error.output) from None


def _after_fork() -> None:
    global _changed
    _changed = threading.Condition()
    _busy.clear()


os.register_at_fork(after_in_child=_after_fork)
