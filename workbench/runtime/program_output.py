"""What a program prints, passed on as it comes."""

from __future__ import annotations

import codecs
import sys
from collections.abc import Callable
from dataclasses import dataclass

from workbench import worker

MOST_BYTES = 1 << 20
_LINES_IN_ERRORS = 8


@dataclass(frozen=True)
class Printed:
    """An event."""

    text: str


def echo(event: object) -> None:
    if isinstance(event, Printed):
        sys.stdout.write(event.text)
        sys.stdout.flush()


def last_lines(output: str) -> list[str]:
    """For an error's message: the end of `output` under a heading, or nothing."""
    last = output.splitlines()[-_LINES_IN_ERRORS:]
    return ["The last that it printed:", *last] if last else []


class Printer:
    def __init__(self, emit: Callable[[Printed], None] = worker.emit) -> None:
        self._emit = emit
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._room = MOST_BYTES
        self._in_line = False

    def write(self, data: bytes) -> None:
        if self._room > 0 and (text := self._decoder.decode(data[: self._room])):
            self._emit(Printed(text))
            self._in_line = not text.endswith("\n")
        if 0 < self._room <= len(data):
            self._line(f"[Output past {MOST_BYTES >> 20} MiB is left out.]")
        self._room -= len(data)

    def note(self, text: str) -> None:
        self._line(f"[simulator] {text}")

    def _line(self, text: str) -> None:
        self._emit(Printed("\n" * self._in_line + f"{text}\n"))
        self._in_line = False
