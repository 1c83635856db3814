"""`--run`: a whole program's `main`, in a process of its own."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.compiler import Request, host, lexical
from workbench.errors import DeviceFault, OptionError, WorkbenchError

if TYPE_CHECKING:
    from workbench.runtime import Module


def has_main(request: Request) -> bool:
    return lexical.has_main(lexical.code_of(request.source.text))


def run_if_asked(module: Module, asked: bool) -> None:
    """Runs `main`, or says in one line why not."""
    from workbench import runtime

    request = module.build.request
    if not has_main(request):
        if asked:
            call = "".join(f", or call m.host[{name!r}](...)" for name in list(module.host)[-1:])
            raise OptionError(
                f"--run runs main(), and this source has none. Launch a kernel as k[grid, block](...){call}."
            )
        return
    backend = runtime.backend_for(request.options)
    if not asked:
        print("main() was not run: --run runs it.")
    elif (gpu := backend.hardware) is None:
        module.host["main"]()
    elif backend.refusal(request.options.arch):
        print(f"main() was not run: it is built for {request.options.arch}, and the GPU is {backend.arch}.")
    else:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        chosen = visible.split(",")[gpu.index] if visible else str(gpu.index)
        # With device=auto the program sees every card, as it would from a shell.
        environment = {} if request.options.device == "auto" else {"CUDA_VISIBLE_DEVICES": chosen}
        execute(host.executable(host.build(request, simulated=False)), request.options.launch_timeout, environment)


def execute(executable: bytes, timeout: float, environment: Mapping[str, str]) -> None:
    """Prints the program's output as it comes, and raises unless it ends with status 0."""
    with tempfile.TemporaryDirectory(prefix="workbench-") as directory:
        path = Path(directory, "main")
        path.write_bytes(executable)
        path.chmod(0o700)
        # On a terminal the C library flushes each line, so a crash loses nothing that was printed.
        ours, theirs = os.openpty()
        try:
            process = subprocess.Popen(
                [path],
                stdin=subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                env={**os.environ, **environment},
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        try:
            deadline = time.monotonic() + timeout
            _relay(ours, deadline)
            status = process.wait(max(deadline - time.monotonic(), 0.01))
        except subprocess.TimeoutExpired:
            message = f"main() did not finish within launch_timeout ({timeout:g} s) and was stopped."
            raise DeviceFault(message, timed_out=True) from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            os.close(ours)
    if status < 0:
        raise WorkbenchError(f"main() ended on signal {-status} ({signal.strsignal(-status)}).")
    if status:
        raise WorkbenchError(f"main() returned {status}.")


def _relay(terminal: int, deadline: float) -> None:
    from workbench.runtime import program_output

    printer = program_output.Printer(program_output.echo)
    while (left := deadline - time.monotonic()) > 0 and select.select([terminal], [], [], left)[0]:
        try:
            data = os.read(terminal, 1 << 16)
        except OSError:  # How a terminal says that its other end has closed.
            return
        if not data:
            return
        printer.write(data.replace(b"\r", b""))
