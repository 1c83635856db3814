"""The exceptions. All of them survive pickling, because most are raised in a worker process."""

from __future__ import annotations

import contextlib
import errno
import platform
import sys
from collections.abc import Iterator, Sequence
from typing import Any


class WorkbenchError(Exception):
    """Base of every error that the workbench raises on purpose."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback: the cause lies in the cell, not in our frames."""
        text = "\n".join([str(self), *getattr(self, "__notes__", ())])
        return f"\x1b[31m{type(self).__name__}\x1b[0m: {text}".split("\n")


class OptionError(WorkbenchError, ValueError):
    """An option, flag, knob or size that is unknown or has a value it cannot take."""


class CompileError(WorkbenchError):
    """The source did not build. `log` is the compiler's whole output; `line` is the first error's."""

    def __init__(self, message: str, *, log: str = "", line: int | None = None) -> None:
        super().__init__(message)
        self.log = log
        self.line = line


class UndefinedVariableError(CompileError, UnboundLocalError):
    """A Python kernel reads a variable that some path does not assign."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, self.__dict__


class LaunchError(WorkbenchError, ValueError):
    """A launch was refused before it ran: its arguments or its shape do not suit the kernel or the card."""


class DeviceFault(WorkbenchError):
    """A kernel faulted, failed an `assert` or outlasted `launch_timeout` (then `timed_out` is set).

    `line` is where it stopped, if that is known.
    """

    def __init__(self, message: str, *, timed_out: bool = False, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line
        self.timed_out = timed_out


class OutOfBoundsError(WorkbenchError):
    """A kernel reached outside a buffer. `index` and `extent` count the argument's elements."""

    def __init__(
        self,
        message: str,
        *,
        kernel: str = "",
        line: int | None = None,
        block: tuple[int, int, int] | None = None,
        thread: tuple[int, int, int] | None = None,
        argument: str | None = None,
        index: int | None = None,
        extent: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kernel = kernel
        self.line = line
        self.block = block
        self.thread = thread
        self.argument = argument
        self.index = index
        self.extent = extent


class UnsupportedError(WorkbenchError):
    """The request is sound, but this device, compiler or platform cannot serve it."""


class UnknownNameError(WorkbenchError, KeyError):
    """A module has no kernel or variable of that name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would show the message's repr.


class MachineError(WorkbenchError):
    """The machine failed, not the kernel, so the same call may succeed later. It is never cached or stored."""


class CompilerStopped(MachineError, CompileError):
    """The compiler was killed from outside, or ran out of memory or disk."""


class DeviceWorkerKilled(MachineError, DeviceFault):
    """The process that ran the kernel was killed from outside."""


class OutOfMemoryError(MachineError, LaunchError, MemoryError):
    """An allocation failed, which Python would report as a bare `MemoryError`."""


class GpuMemoryError(MachineError, LaunchError):
    """The driver or CuPy found no room on the GPU."""


class WorkbenchWarning(UserWarning):
    """Something was ignored or done another way, and the work went on."""


@contextlib.contextmanager
def explaining_memory(subject: str) -> Iterator[None]:
    """Turns a failed allocation inside the block into an `OutOfMemoryError`."""
    try:
        yield
    except WorkbenchError:
        raise
    except Exception as error:
        # PyTorch's is a RuntimeError, and mmap's an OSError.
        named = type(error).__name__ == "OutOfMemoryError"
        if not (named or isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM):
            raise
        message = f"{subject}: out of memory. Try a smaller size, or free some memory. {error}"
        raise OutOfMemoryError(message.rstrip()) from None


@contextlib.contextmanager
def explaining_files(kind: type[WorkbenchError], failure: str, advice: str = "") -> Iterator[None]:
    """Turns an `OSError` inside the block into a `kind` that gives `failure`, the system's reason and `advice`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror}.{advice}") from None


def describe_value(value: Any) -> str:
    """For a message about a wrong argument: its type, and the value too if that is short."""
    text = repr(value)
    return f"{type(value).__name__} {text}" if len(text) <= 24 else f"a {type(value).__name__}"


def wrong_count(kernel: str, parameters: Sequence[str], given: int) -> LaunchError:
    missing = f" {parameters[given]} is missing." if given < len(parameters) else ""
    takes = f"{len(parameters)} argument{'s' * (len(parameters) != 1)}"
    return LaunchError(f"{kernel}({', '.join(parameters)}) takes {takes}, and got {given}.{missing}")


def require_served_platform() -> None:
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        way = (
            "Install it under WSL 2" if sys.platform == "win32" else "Use a Linux container or a remote Jupyter server"
        )
        raise UnsupportedError(
            f"Kernel Workbench compiles with NVIDIA's tools for Linux on x86-64 or Arm64, and this is {sys.platform} "
            f"on {platform.machine()}. {way}; no GPU is needed. Saved notebooks still open here."
        )
