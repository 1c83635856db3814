"""What a card's performance counters say of a launch."""

from __future__ import annotations

from dataclasses import dataclass, field

from workbench.errors import UnsupportedError

Place = tuple[str, int]  # A function's symbol, and an instruction's offset in it.


class CountersUnavailable(UnsupportedError):
    """The counters cannot be read. The message is one line on why, and on how to open them."""


@dataclass(frozen=True)
class LaunchCounters:
    """`metrics` are of the whole launch, under the names in `cupti/metrics.py`. A card may lack some.

    `counts` and `stalls` go by instruction. Either is empty if it could not be collected, and `notes` then say why.
    Samples that belong to no instruction are at `("", 0)`.
    """

    metrics: dict[str, float]
    counts: dict[Place, dict[str, int]] = field(default_factory=dict)
    stalls: dict[Place, dict[str, int]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
