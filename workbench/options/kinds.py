"""The kinds of value that an option takes. Each parses Python values and text alike, and strictly.

`parse` raises `ValueError` with no message: the caller knows where the value came from, and says what is
`allowed`. `format` gives the text that parses back to the value.
"""

from __future__ import annotations

import math
import numbers
import os
import re
import shlex
from dataclasses import dataclass
from typing import Any

_TRUE = ("1", "true", "on", "yes")
_FALSE = ("0", "false", "off", "no")


class Kind:
    metavar = "VALUE"  # Stands for the value in help text.

    @property
    def allowed(self) -> str:
        raise NotImplementedError

    def parse(self, value: Any) -> Any:
        raise NotImplementedError

    def format(self, value: Any) -> str:
        return str(value)


@dataclass(frozen=True)
class Switch(Kind):
    @property
    def allowed(self) -> str:
        return "on or off (also true, false, yes, no, 1, 0)"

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


@dataclass(frozen=True)
class Integer(Kind):
    """A whole number from `low` to `high`, or `unset`, the value that leaves the choice to the tool."""

    metavar = "N"

    low: int
    high: int
    unset: int | None = None

    @property
    def allowed(self) -> str:
        span = f"a whole number from {self.low} to {self.high}"
        return span if self.unset is None else f"{span}, or {self.unset} (auto)"

    def parse(self, value: Any) -> int:
        if self.unset is not None and isinstance(value, str) and value.strip().lower() == "auto":
            return self.unset
        number = _whole(value)
        if number != self.unset and not self.low <= number <= self.high:
            raise ValueError
        return number


@dataclass(frozen=True)
class Seconds(Kind):
    metavar = "SECONDS"
    longest = 86400

    @property
    def allowed(self) -> str:
        return f"a number of seconds above 0 and at most {self.longest}"

    def parse(self, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real) or "_" in str(value):
            raise ValueError
        seconds = float(value)
        if not (math.isfinite(seconds) and 0 < seconds <= self.longest):
            raise ValueError
        return seconds

    def format(self, value: Any) -> str:
        return f"{value:g}"


@dataclass(frozen=True)
class Choice(Kind):
    values: tuple[str | int, ...]

    @property
    def metavar(self) -> str:  # type: ignore[override]
        return "|".join(map(str, self.values))

    @property
    def allowed(self) -> str:
        return "one of " + ", ".join(map(str, self.values))

    def parse(self, value: Any) -> str | int:
        for choice in self.values:
            if str(value).strip().lower() == str(choice):
                return choice
        raise ValueError


@dataclass(frozen=True)
class Device(Kind):
    metavar = "auto|sim|INDEX"

    @property
    def allowed(self) -> str:
        return "auto, sim, or a GPU's index such as 0"

    def parse(self, value: Any) -> str | int:
        if isinstance(value, str) and value.strip().lower() in ("auto", "sim"):
            return value.strip().lower()
        return Integer(0, 1023).parse(value)


@dataclass(frozen=True)
class Arch(Kind):
    """Only the spelling is checked here; which targets exist is the compiler's knowledge."""

    metavar = "sm_XX"

    @property
    def allowed(self) -> str:
        return "auto, or a target such as sm_80, sm_90 or sm_90a"

    def parse(self, value: Any) -> str:
        if isinstance(value, str) and re.fullmatch(r"auto|sm_[0-9]{2,3}[af]?", value.strip().lower()):
            return value.strip().lower()
        raise ValueError


@dataclass(frozen=True)
class FilePath(Kind):
    """Kept absolute, since a worker's directory does not follow the notebook's."""

    metavar = "PATH"

    @property
    def allowed(self) -> str:
        return "a path"

    def parse(self, value: Any) -> str:
        if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fspath(value):
            raise ValueError
        return os.path.abspath(os.path.expanduser(os.fspath(value)))


@dataclass(frozen=True)
class PathList(Kind):
    metavar = "PATH:PATH"

    @property
    def allowed(self) -> str:
        return f"a list of paths, or paths joined by {os.pathsep!r}"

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


@dataclass(frozen=True)
class Words(Kind):
    metavar = "'WORDS'"

    @property
    def allowed(self) -> str:
        return "a list of words, or one string that is split as a shell would"

    def parse(self, value: Any) -> tuple[str, ...]:
        words = shlex.split(value) if isinstance(value, str) else value
        if not isinstance(words, list | tuple) or not all(isinstance(w, str) and "\0" not in w for w in words):
            raise ValueError
        return tuple(words)

    def format(self, value: Any) -> str:
        return shlex.join(value)
