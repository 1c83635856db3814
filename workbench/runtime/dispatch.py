"""Where work runs: on which device, and in this process or the device worker."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from workbench import worker
from workbench.errors import DeviceFault, UnsupportedError
from workbench.options import Options, adopting
from workbench.runtime.backends.cuda.cards import Card, card
from workbench.runtime.interop.arrays import Bytes
from workbench.runtime.job import Job, Program, Report, Session

T = TypeVar("T")

_KEPT_POOL_BYTES = _ARENA_BYTES = 256 << 20

_workers: dict[int | None, worker.Worker] = {}
_announced = False


def device_worker(options: Options) -> worker.Worker:
    """Each device has its own, so that a fault on one GPU costs the others nothing."""
    gpu = card(options)
    key = gpu.index if gpu else None
    if key not in _workers:
        preload = [
            __name__,
            "workbench.runtime.backends.cuda.session" if gpu else "workbench.runtime.backends.simulator",
        ]
        # Each call brings its options; the variables of this moment must not outlive it.
        blanked = {name: "" for name in os.environ if name.startswith("WB_")}
        _workers.setdefault(key, worker.Worker("device", preload=preload, env=blanked, arena_bytes=_ARENA_BYTES))
    return _workers[key]


def warm_up(options: Options) -> None:
    """Starts the device worker without waiting for it."""
    if options.isolate != "never" and not worker.in_worker():
        device_worker(options).start()


def announce_simulator(options: Options) -> None:
    """Says once that `device="auto"` fell back on the simulator."""
    global _announced
    if not _announced and options.device == "auto" and card(options) is None:
        _announced = True
        print("No NVIDIA GPU was found: kernels run in the simulator, and nothing is timed.", file=sys.stderr)


def _serve(options: Options, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    gpu = card(options)
    with adopting(options.replace({"isolate": "never"}, "the device worker")):
        if gpu is None:
            return function(*arguments)
        import cupy

        from workbench.runtime.backends.cuda.session import on_card

        with on_card(gpu, "The work on the GPU"):
            result = function(*arguments)
            # What the pool hoards here, the notebook's own arrays cannot have.
            pool = cupy.get_default_memory_pool()
            if worker.in_worker() and pool.free_bytes() > _KEPT_POOL_BYTES:
                pool.free_all_blocks()
            return result


def run_on_device(
    options: Options,
    function: Callable[..., T],
    *arguments: Any,
    on_event: Callable[[Any], None] | None = None,
    subject: str = "The kernel",
) -> T:
    """Calls `function` where the device is: in the device worker, or here under `isolate="never"`.

    It runs with `options` in force and the GPU current. What it gives to `worker.emit` reaches `on_event`.
    """
    if options.isolate == "never" or worker.in_worker():
        with worker.listening(on_event):
            return _serve(options, function, arguments)
    try:
        result: T = device_worker(options).call(_serve, options, function, arguments, on_event=on_event)
        return result
    except worker.WorkerTimeout:
        message = f"{subject} did not finish within launch_timeout ({options.launch_timeout:g} s) and was stopped."
        raise DeviceFault(message, timed_out=True) from None
    except worker.WorkerDied as error:
        raise DeviceFault(f"{subject} could not finish. {error}") from None


def refusal(arch: str, gpu: Card | None) -> str | None:
    """Why a build for `arch` cannot run on `gpu`, if it cannot. The simulator runs any."""
    if gpu is None or gpu.runs(arch):
        return None
    return (
        f"This build is for {arch}, which {gpu.name} ({gpu.arch}) cannot run: it can be viewed, not launched. "
        f'Build with arch="{gpu.arch}", or run it with device="sim".'
    )


@contextlib.contextmanager
def open_session(job: Job) -> Iterator[Session]:
    """Sets the job up on its device, in this process."""
    gpu = card(job.options)
    for step in job.steps:
        if reason := refusal(step.program.build.arch, gpu):
            raise UnsupportedError(reason)
    if gpu is None:
        from workbench.runtime.backends.simulator import SimulatedSession

        yield SimulatedSession(job)
    else:
        from workbench.runtime.backends.cuda import session as on_gpu

        with on_gpu.open_session(job, gpu) as session:
            yield session


@dataclass(frozen=True)
class Outcome:
    """`buffers` holds, by index, the writable buffers that travelled with the job."""

    report: Report
    buffers: dict[int, Bytes]
    variables: dict[str, bytes]


def execute(job: Job) -> Outcome:
    """Runs a job of one program, and gives back all that it may have changed."""
    with open_session(job) as session:
        report = session.run()
        changed = [i for i, buffer in enumerate(job.buffers) if buffer.written and buffer.address is None]
        return Outcome(report, {i: session.read(i) for i in changed}, session.read_variables(job.steps[0].program))


def load_time(program: Program, gpu: Card) -> float:
    from workbench.runtime.backends.cuda import session as on_gpu

    return on_gpu.load(program, gpu).seconds


def initial_variables(program: Program, gpu: Card | None) -> dict[str, bytes]:
    """By symbol, what the source puts in each variable."""
    if gpu is None or refusal(program.build.arch, gpu):
        from workbench.runtime.backends import simulator

        return simulator.initial_variables(program)
    from workbench.runtime.backends.cuda import session as on_gpu

    return on_gpu.load(program, gpu).initial
