"""What each of CUPTI's collectors runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Replay:
    """`rewind` restores the inputs and flushes L2. It and each of the `launches` wait for the card.

    `for_sampler` gives the same launches for one run, from copies of their modules that nothing else launches.
    """

    device: int
    context: int
    rewind: Callable[[], None]
    launches: Sequence[Callable[[], None]]
    for_sampler: Callable[[], Sequence[Callable[[], None]]]
