"""Where work runs: on which device, and in this process or the device worker."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from workbench import worker
from workbench.errors import DeviceFault, DeviceWorkerKilled, explaining_memory
from workbench.options import Options, adopting
from workbench.runtime.backends import Backend, backend_for
from workbench.runtime.backends.backend import warn_once
from workbench.runtime.interop import Bytes
from workbench.runtime.job import Job, Report
from workbench.runtime.progress import Position, note_position

T = TypeVar("T")

# Its pages stay with the worker once they have been used, so it is held to a sixteenth of the machine's memory.
_ARENA_BYTES = min(max(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 16, 256 << 20), 2 << 30)

_workers: dict[Backend, worker.Worker] = {}


def device_worker(options: Options) -> worker.Worker:
    """Each device has its own, so that a fault on one GPU costs the others nothing."""
    backend = backend_for(options)
    if backend not in _workers:
        # Each call brings its options; the variables of this moment must not outlive it.
        blanked = {name: "" for name in os.environ if name.startswith("WB_")}
        made = worker.Worker("device", preload=[__name__, backend.preload], env=blanked, arena_bytes=_ARENA_BYTES)
        _workers.setdefault(backend, made)
    return _workers[backend]


def runs_here(options: Options) -> bool:
    """Whether device work stays in this process. A worker would lock the user's own arrays out of an exclusive GPU."""
    if options.isolate == "never" or worker.in_worker():
        return True
    if options.isolate != "auto" or not (backend := backend_for(options)).exclusive:
        return False
    notice = (
        f'{backend.name} is in exclusive-process mode, so kernels run in this process, as under isolate="never": '
        "a fault needs a restart, and launch_timeout cannot stop one."
    )
    warn_once(backend.name, [notice])
    return True


def warm_up(options: Options) -> None:
    """Starts the device worker without waiting for it."""
    if not runs_here(options):
        device_worker(options).start()


def _serve(options: Options, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    with adopting(options.replace({"isolate": "never"}, "the device worker")), backend_for(options).serving():
        return function(*arguments)


def run_on_device(
    options: Options,
    function: Callable[..., T],
    *arguments: Any,
    on_event: Callable[[Any], None] | None = None,
    subject: str = "The kernel",
) -> T:
    """Calls `function` where the device is: in the device worker, or here under `isolate="never"`.

    It runs with `options` in force and the device current. What it gives to `worker.emit` reaches `on_event`.
    """
    position: Position | None = None

    def listen(event: Any) -> None:
        nonlocal position
        position = event if isinstance(event, Position) else position
        if on_event:
            on_event(event)

    try:
        with explaining_memory(subject):
            if runs_here(options):
                with worker.listening(on_event and listen):
                    return _serve(options, function, arguments)
            result: T = device_worker(options).call(_serve, options, function, arguments, on_event=listen)
        return result
    except (KeyboardInterrupt, worker.Cancelled) as stop:
        note_position(stop, position, subject)
        raise
    except worker.WorkerTimeout:
        message = f"{subject} did not finish within launch_timeout ({options.launch_timeout:g} s) and was stopped."
        raise DeviceFault(message, timed_out=True) from None
    except worker.WorkerDied as error:
        if -(error.status or 0) in worker.OUTSIDE_SIGNALS:
            cause = "its process was killed from outside, perhaps for lack of memory"
            raise DeviceWorkerKilled(f"{subject} could not finish: {cause}. {error}") from None
        raise DeviceFault(f"{subject} could not finish. {error}") from None


@dataclass(frozen=True)
class Outcome:
    """`buffers` holds, by index, the writable buffers that travelled with the job."""

    report: Report
    buffers: dict[int, Bytes]
    variables: dict[str, bytes]


def execute(job: Job) -> Outcome:
    """Runs a job of one program, and gives back all that it may have changed."""
    with backend_for(job.options).open(job) as session:
        report = session.run()
        changed = [i for i, buffer in enumerate(job.buffers) if buffer.written and buffer.address is None]
        return Outcome(report, {i: session.read(i) for i in changed}, session.read_variables(job.steps[0].program))
