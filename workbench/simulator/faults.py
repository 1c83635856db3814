"""What stops a launch. Instructions raise these; the scheduler adds the kernel, the line and the thread."""

from __future__ import annotations

from workbench.compiler.bounds.message import Target, Verb


class Unsupported(Exception):
    """An instruction, or a form of one, that the simulator has no model of. The text, if any, says which part."""


class Fault(Exception):
    """`thread` counts through the batch."""

    def __init__(self, thread: int, what: str) -> None:
        super().__init__(what)
        self.thread = int(thread)


class Hazard(Fault):
    """A mistake that the launch can outlive. One is reported for each `subject`, at `line` or else the current one.

    A `fatal` one stops the launch under `sim_checks="auto"` too.
    """

    def __init__(self, thread: int, what: str, subject: object, *, fatal: bool, line: int | None = None) -> None:
        super().__init__(thread, what)
        self.subject = subject
        self.fatal = fatal
        self.line = line


class LostBytes(Fault):
    """An mbarrier has had all its arrivals, and not the number of bytes that it expects."""


class OutOfBounds(Fault):
    """`offset` is in bytes from the start of `target`, or with no target, the address."""

    def __init__(self, thread: int, verb: Verb, target: Target | None, offset: int) -> None:
        super().__init__(thread, "out of bounds")
        self.verb = verb
        self.target = target
        self.offset = offset


def at_line(line: int | None) -> str:
    return f" at line {line}" if line else ""
