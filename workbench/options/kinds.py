"""The kinds of value that an option takes. Each parses Python values and text alike, and strictly.

`parse` raises `ValueError` with no message: the caller knows where the value came from, and says what is
`allowed`. `format` gives the text that parses back to the value.
"""

from __future__ import annotations

import numbers
import os
import re
import shlex
from typing import Any

_TRUE = ("1", "true", "on", "yes")
_FALSE = ("0", "false", "off", "no")


class Kind:
    metavar = "VALUE"  # Stands for the value in help text.
    allowed: str  # Completes "Give ..." in an error.

    def parse(self, value: Any) -> Any:
        raise NotImplementedError

    def format(self, value: Any) -> str:
        return str(value)


class Switch(Kind):
    allowed = "on or off (also true, false, yes, no, 1, 0)"

    def parse(self, value: Any) -> bool:
        word = str(value).strip().lower()
        if word not in _TRUE + _FALSE:
            raise ValueError
        return word in _TRUE

    def format(self, value: Any) -> str:
        return "on" if value else "off"


def _whole(value: Any) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, str) and re.fullmatch(r"[+-]?[0-9]{1,18}", value.strip()):
        return int(value)
    raise ValueError


class Integer(Kind):
    """A whole number from `low` to `high`, or `unset`, the value that leaves the choice to the tool."""

    metavar = "N"

    def __init__(self, low: int, high: int, unset: int | None = None) -> None:
        self.low, self.high, self.unset = low, high, unset
        span = f"a whole number from {low} to {high}"
        self.allowed = span if unset is None else f"{span}, or {unset} (auto)"

    def parse(self, value: Any) -> int:
        if self.unset is not None and isinstance(value, str) and value.strip().lower() == "auto":
            return self.unset
        number = _whole(value)
        if number != self.unset and not self.low <= number <= self.high:
            raise ValueError
        return number


class Seconds(Kind):
    metavar = "SECONDS"
    longest = 86400
    allowed = f"a number of seconds above 0 and at most {longest}"

    def parse(self, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real) or "_" in str(value):
            raise ValueError
        seconds = float(value)
        if not 0 < seconds <= self.longest:
            raise ValueError
        return seconds

    def format(self, value: Any) -> str:
        return f"{value:g}"


class Choice(Kind):
    def __init__(self, values: tuple[str | int, ...]) -> None:
        self.values = values
        self.metavar = "|".join(map(str, values))
        self.allowed = "one of " + ", ".join(map(str, values))

    def parse(self, value: Any) -> str | int:
        for choice in self.values:
            if str(value).strip().lower() == str(choice):
                return choice
        raise ValueError


class Device(Kind):
    metavar = "auto|sim|INDEX"
    allowed = "auto, sim, or a GPU's index such as 0"

    def parse(self, value: Any) -> str | int:
        if isinstance(value, str) and value.strip().lower() in ("auto", "sim"):
            return value.strip().lower()
        return Integer(0, 1023).parse(value)


class Arch(Kind):
    """Only the spelling is checked here; which targets exist is the compiler's knowledge."""

    metavar = "sm_XX"
    allowed = "auto, or a target such as sm_80, sm_90 or sm_90a"

    def parse(self, value: Any) -> str:
        if isinstance(value, str) and re.fullmatch(r"auto|sm_[0-9]{2,3}[af]?", value.strip().lower()):
            return value.strip().lower()
        raise ValueError


class FilePath(Kind):
    """Kept absolute, since a worker's directory does not follow the notebook's."""

    metavar = "PATH"
    allowed = "a path"

    def parse(self, value: Any) -> str:
        if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fspath(value):
            raise ValueError
        return os.path.abspath(os.path.expanduser(os.fspath(value)))


class PathList(Kind):
    metavar = "PATH:PATH"
    allowed = f"a list of paths, or paths joined by {os.pathsep!r}"

    def parse(self, value: Any) -> tuple[str, ...]:
        if isinstance(value, str):
            value = [part for part in value.split(os.pathsep) if part]
        elif isinstance(value, os.PathLike):
            value = [value]
        if not isinstance(value, list | tuple):
            raise ValueError
        return tuple(FilePath().parse(part) for part in value)

    def format(self, value: Any) -> str:
        return os.pathsep.join(value)


class Words(Kind):
    metavar = "'WORDS'"
    allowed = "a list of words, or one string that is split as a shell would"

    def parse(self, value: Any) -> tuple[str, ...]:
        words = shlex.split(value) if isinstance(value, str) else value
        if not isinstance(words, list | tuple) or not all(isinstance(w, str) and "\0" not in w for w in words):
            raise ValueError
        return tuple(words)

    def format(self, value: Any) -> str:
        return shlex.join(value)
