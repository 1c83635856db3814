"""Device memory and L2. Device addresses lie above the host's, so the host cannot follow one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tests.support.mockgpu import card, simulated
from tests.support.mockgpu.status import Status, require

_UNWRITTEN = 0xCD


@dataclass(eq=False)
class Allocation:
    context: Any
    address: int
    data: np.ndarray


class Memory:
    """One address space for all the cards, as with unified addressing."""

    def __init__(self):
        self._allocations = {}
        self._addresses = simulated.buffer_addresses()

    def available(self, context):
        used = sum(each.data.size for each in self._allocations.values() if each.context is context)
        return card.MEMORY_BYTES - used

    def allocate(self, context, size):
        require(size <= self.available(context), Status.OUT_OF_MEMORY)
        address = next(address for address in self._addresses if not self.near(address))
        return self.map(context, address, np.full(size, _UNWRITTEN, np.uint8)).address

    def map(self, context, address, data):
        allocation = self._allocations[simulated.slot_of(address)] = Allocation(context, address, data)
        return allocation

    def unmap(self, address):
        require(self._allocations.pop(simulated.slot_of(address), None))

    def near(self, address):
        """The only allocation that `address` could be in, or None."""
        return self._allocations.get(simulated.slot_of(address))

    def bytes_at(self, address, size):
        allocation = self.near(address)
        require(allocation and 0 <= address - allocation.address <= allocation.data.size - size)
        return allocation.data[address - allocation.address :][:size]


class L2:
    """Holds whole allocations, and drops the least recently used."""

    def __init__(self):
        self._held = {}

    def touch(self, address, size):
        """Returns the bytes that missed."""
        slot = simulated.slot_of(address)
        missed = max(size - self._held.pop(slot, 0), 0)
        self._held[slot] = size
        while sum(self._held.values()) > card.L2_BYTES:
            del self._held[next(iter(self._held))]
        return missed
