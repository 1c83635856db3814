"""The functions that a module may call without defining them, because the driver does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from workbench.simulator import addresses
from workbench.simulator.faults import Fault
from workbench.simulator.memory import Access
from workbench.simulator.printf import load_string, load_word, vprintf
from workbench.simulator.regions import Region
from workbench.simulator.threads import Threads
from workbench.simulator.values import UNSIGNED, Array

HEAP_BYTES = 8 << 20  # The driver's default.
_HEAP_ALIGNMENT = 16


class Heap:
    """What `malloc` and `new` draw on. A freed piece is reused for the next request of its size."""

    def __init__(self) -> None:
        self.region = Region("global", "heap", addresses.HEAP, np.zeros(HEAP_BYTES, np.uint8))
        self._end = 0
        self._sizes: dict[int, int] = {}
        self._spare: defaultdict[int, list[int]] = defaultdict(list)

    def allocate(self, size: int) -> int:
        size = addresses.round_up(max(size, 1), _HEAP_ALIGNMENT)
        if self._spare.get(size):
            address = self._spare[size].pop()
        elif self._end + size <= HEAP_BYTES:
            address, self._end = addresses.HEAP + self._end, self._end + size
        else:
            return 0
        self._sizes[address] = size
        return address

    def free(self, address: int) -> bool:
        if size := self._sizes.pop(address, 0):
            self._spare[size].append(address)
        if not self._sizes:
            self._end = 0
            self._spare.clear()
        return bool(size) or not address


def _malloc(threads: Threads, arguments: tuple[Array, ...]) -> None:
    given = [threads.batch.run.heap.allocate(size) for size in load_word(threads, arguments[1], 8).tolist()]
    threads.batch.memory.store(
        threads, Access("writes", None, UNSIGNED[8]), arguments[0], 0, np.array(given, np.uint64)
    )


def _free(threads: Threads, arguments: tuple[Array, ...]) -> None:
    for thread, address in zip(threads.group.ids, load_word(threads, arguments[0], 8).tolist(), strict=True):
        if not threads.batch.run.heap.free(address):
            raise Fault(thread, "frees memory that malloc did not give, or that is free already.")


def _assert_fail(threads: Threads, arguments: tuple[Array, ...]) -> None:
    condition = load_string(threads, 0, int(load_word(threads, arguments[0], 8)[0]))
    raise Fault(threads.group.ids[0], f"Assertion `{condition}` failed.")


# Each gets the addresses of its result, if it has one, and of its parameters.
EXTERNALS: dict[str, Callable[[Threads, tuple[Array, ...]], None]] = {
    "vprintf": vprintf,
    "__assertfail": _assert_fail,
    "malloc": _malloc,
    "free": _free,
}
