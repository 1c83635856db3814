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
from workbench.runtime.interop import Bytes
from workbench.runtime.job import Job, Report

T = TypeVar("T")

_ARENA_BYTES = 256 << 20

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


def warm_up(options: Options) -> None:
    """Starts the device worker without waiting for it."""
    if options.isolate != "never" and not worker.in_worker():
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
    if options.isolate == "never" or worker.in_worker():
        with worker.listening(on_event), explaining_memory(subject):
            return _serve(options, function, arguments)
    try:
        with explaining_memory(subject):
            result: T = device_worker(options).call(_serve, options, function, arguments, on_event=on_event)
        return result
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
