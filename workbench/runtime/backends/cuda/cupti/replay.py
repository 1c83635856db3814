"""What each of CUPTI's collectors runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass


@dataclass(frozen=True)
class Replay:
    """`rewind` restores the inputs and flushes L2. It and each of the `launches` wait for the card.

    `reloaded` gives the same launches from new copies of their modules, good for one run inside the block.
    """

    device: int
    context: int
    rewind: Callable[[], None]
    launches: Sequence[Callable[[], None]]
    reloaded: Callable[[], AbstractContextManager[Sequence[Callable[[], None]]]]
