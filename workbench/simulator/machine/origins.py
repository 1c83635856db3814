"""Where undefined values came from. An origin packs the read's cause, its thread and its byte into one integer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.simulator.faults import Hazard, at_line
from workbench.simulator.races.stamps import THREAD, THREAD_BITS
from workbench.simulator.values import Array

_PLACE_BITS = 28
_CAUSE_SHIFT = _PLACE_BITS + THREAD_BITS
_MOST_CAUSES = (1 << 63 - _CAUSE_SHIFT) - 1


class Cause(NamedTuple):
    """`what` gives, for a byte or a lane, what the thread did. `cure` follows the account of where the value went."""

    line: int | None
    what: Callable[[int], str]
    cure: str
    fatal: bool = False


class Origins:
    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._causes: list[Cause] = []

    def make(self, key: object, cause: Cause, ids: Array | None = None, places: Array | int = 0) -> Array:
        """`key` tells the causes of one line apart. With no `ids`, the thread that uses the value is taken."""
        if (key := (key, cause.line, cause.fatal)) not in self._numbers:
            self._causes.append(cause)
            self._numbers[key] = min(len(self._causes), _MOST_CAUSES)
        threads = np.array([THREAD]) if ids is None else ids
        return np.asarray(self._numbers[key] << _CAUSE_SHIFT | places % (1 << _PLACE_BITS) << THREAD_BITS | threads)

    def hazard(self, origin: int, user: int, use: str, line: int | None) -> Hazard:
        """For a value that thread `user` puts to some `use` at `line`."""
        cause, thread = self._causes[(origin >> _CAUSE_SHIFT) - 1], origin & THREAD
        what = cause.what(origin >> THREAD_BITS & (1 << _PLACE_BITS) - 1)
        return Hazard(
            user if thread == THREAD else thread,
            f"undefined value: {what}, and that {use}{at_line(line)}. {cause.cure}",
            ("undefined", cause.line),
            fatal=cause.fatal,
            line=cause.line,
        )
