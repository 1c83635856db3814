"""The ways in which one rival of a case can fail, and where."""

from __future__ import annotations

from workbench.compiler.bounds.message import quote_line
from workbench.errors import (
    CompileError,
    DeviceFault,
    LaunchError,
    OutOfBoundsError,
    WorkbenchError,
)
from workbench.measure.plan import Plan
from workbench.measure.records import Status

# What one rival can do wrong without the others being at fault.
FAILURES = (LaunchError, DeviceFault, OutOfBoundsError, CompileError)
FATAL = ("fault", "timeout")  # To the process that the kernel ran in.


def status_of(error: WorkbenchError) -> Status:
    if isinstance(error, DeviceFault) and error.timed_out:
        return "timeout"
    if isinstance(error, DeviceFault | OutOfBoundsError):
        return "fault"
    return "compile_error" if isinstance(error, CompileError) else "invalid"


def own_line(plan: Plan, line: int | None, message: str) -> int | None:
    """The line, if it is one of the module's own source: the message quotes the line that it means."""
    quoted = quote_line(plan.module.build.request.source, line)
    return line if quoted and f"{quoted}\n" in f"{message}\n" else None
