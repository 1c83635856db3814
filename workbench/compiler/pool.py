"""The compiler's workers: one kept warm, and up to `num_compile_threads` while builds overlap."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from workbench import worker
from workbench.compiler import scratch
from workbench.errors import CompileError, CompilerStopped, MachineError
from workbench.options import Options

T = TypeVar("T")

_PRELOAD = ("workbench.compiler.toolchain.preload",)
_GIB = 1 << 30
# Half the machine, so that it is the compiler that goes, and not the notebook by the kernel's choice.
MEMORY_LIMIT = min(8 * _GIB, max(2 * _GIB, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2))

_LEAST_SCRATCH_BYTES = 1 << 20
_EXHAUSTED = (errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EAGAIN, errno.EMFILE, errno.ENFILE)
# What nvcc, its shell, gcc and NVIDIA's tools print. Anchored, since a log also quotes the user's source.
_MACHINE_FAILED = re.compile(
    r"""^(?:nvcc\ error.*died\ due\ to\ signal\ (?:1|2|9|15)\b.* | Killed | Terminated
    | \S+:\ fatal\ error:\ (?:Killed|Terminated)\ signal.*
    | \S.*:\ (?:No\ space\ left\ on\ device|Disk\ quota\ exceeded|Cannot\ allocate\ memory)
    | (?:cc1plus|LLVM\ ERROR|.*[Cc]atastrophic\ error):\ out\ of\ memory.*
    | \w+\ fatal\ *:\ Memory\ allocation\ failure | terminate\ called.*'std::bad_alloc')$""",
    re.MULTILINE | re.VERBOSE,
)

_changed = threading.Condition()
_workers: list[worker.Worker] = []
_busy: set[worker.Worker] = set()
_speculating: ContextVar[bool] = ContextVar("workbench_speculating", default=False)


def _new_worker() -> worker.Worker:
    return worker.Worker("compiler", preload=_PRELOAD, env={"TMPDIR": scratch.directory()})


_spare_worker = functools.cache(_new_worker)


def _add_worker() -> worker.Worker:
    _workers.append(_new_worker())
    return _workers[-1]


@contextlib.contextmanager
def speculating() -> Iterator[None]:
    """Builds inside the block go to a worker of their own, so that no build that was asked for waits behind one."""
    token = _speculating.set(True)
    try:
        yield
    finally:
        _speculating.reset(token)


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


def _stopped(cause: object, log: str = "") -> CompilerStopped:
    advice = "The source is not at fault: check the free memory and the space in TMPDIR, and build again."
    return CompilerStopped(f"The machine stopped the compiler: {cause}.\n{advice}", log=log)


def check_machine(log: str, status: int | None = None) -> None:
    """Raises `CompilerStopped` if a failed compiler's output or exit status shows that the machine failed."""
    for number in worker.OUTSIDE_SIGNALS:
        if status in (-number, 128 + number):  # The second is how a shell reports it.
            raise _stopped(f"it was killed from outside ({number.name})", log) from None
    if said := _MACHINE_FAILED.search(log):
        raise _stopped(said[0], log) from None
    # nvcc does not always say so: it reads back its own empty files, and fails on those.
    if status and worker.in_worker() and shutil.disk_usage(os.environ["TMPDIR"]).free < _LEAST_SCRATCH_BYTES:
        raise _stopped(f"the disk of {os.environ['TMPDIR']} is full", log) from None


def call(options: Options, function: Callable[..., T], *arguments: Any, crash_hint: str = "") -> T:
    """`function(*arguments)` in a worker, within the limits on time and memory."""
    lent = contextlib.nullcontext(_spare_worker()) if _speculating.get() else _borrow(options.num_compile_threads)
    with lent as chosen:
        chosen.memory_limit = MEMORY_LIMIT
        try:
            scratch.directory()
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
            check_machine(error.output, error.status)
            raise CompileError(f"The compiler crashed on this input. {crash_hint}{error}", log=error.output) from None
        except CompileError as error:
            if not isinstance(error, MachineError):
                check_machine(error.log)
            raise
        except MemoryError:
            raise _stopped("out of memory") from None
        except OSError as error:
            if error.errno not in _EXHAUSTED:
                raise
            raise _stopped(error) from None


def _after_fork() -> None:
    global _changed
    _changed = threading.Condition()
    _busy.clear()


os.register_at_fork(after_in_child=_after_fork)
