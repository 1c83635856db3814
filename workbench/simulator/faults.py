"""What stops a launch. Instructions raise these; the scheduler adds the kernel, the line and the thread."""

from __future__ import annotations


class Unsupported(Exception):
    """An instruction, or a form of one, that the simulator has no model of. The text, if any, says which part."""


class Fault(Exception):
    """`thread` counts through the batch."""

    def __init__(self, thread: int, what: str) -> None:
        super().__init__(what)
        self.thread = int(thread)


class OutOfBounds(Fault):
    def __init__(
        self, thread: int, what: str, argument: str | None = None, index: int | None = None, extent: int | None = None
    ) -> None:
        super().__init__(thread, what)
        self.argument = argument
        self.index = index
        self.extent = extent


def at_line(line: int | None) -> str:
    return f" at line {line}" if line else ""
