"""The functions that a module may call without defining them, because the driver does."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from workbench.simulator.access import Access, MemoryRequest
from workbench.simulator.execution.printf import load_string, load_word, vprintf
from workbench.simulator.faults import Fault
from workbench.simulator.machine.load_store import store
from workbench.simulator.machine.threads import Threads
from workbench.simulator.memory.regions import HEAP_ALIGNMENT
from workbench.simulator.values import UNSIGNED, Array


def _malloc(threads: Threads, arguments: tuple[Array, ...]) -> None:
    heap = threads.batch.run.heap
    given = [heap.allocate(size) for size in load_word(threads, arguments[1], 8).tolist()]
    if heap.region.shadow and len(pieces := np.concatenate([heap.pieces(address) for address in given])):
        heap.region.shadow.forget(MemoryRequest("writes", HEAP_ALIGNMENT, 0, None, threads.group, pieces, pieces))
    store(threads, Access("writes", None, UNSIGNED[8]), arguments[0], 0, np.array(given, np.uint64))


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
