"""The simulated address space. Every array and variable lies alone in the middle of a wide slot.

So an out-of-bounds access, even by a whole 32-bit index, stays in its slot, which identifies the array.
Shared memory has 32-bit addresses of its own, in narrower slots; its generic addresses add `SHARED`.
"""

from __future__ import annotations

SLOT_BITS = 40
SHARED_SLOT_BITS = 20
PEER_SHIFT = 27  # In a cluster, a shared address's bits from here are 0, or 1 + the rank of another block.


def slot_base(slot: int) -> int:
    return (2 * slot + 1) << SLOT_BITS - 1


def shared_base(slot: int) -> int:
    return (2 * slot + 1) << SHARED_SLOT_BITS - 1


SHARED_SLOT, LOCAL_SLOT, PARAMETER_SLOT, GRID_SLOT, FUNCTION_SLOT, HEAP_SLOT = range(1, 7)
FIRST_BUFFER_SLOT = 16
FIRST_VARIABLE_SLOT = 1 << 16
RESERVED_SHARED_SLOT, DYNAMIC_SHARED_SLOT = 0, 1
RESERVED_SHARED_BYTES = 1024  # The system's own, in which cooperative groups keep their scratch space.

SHARED = slot_base(SHARED_SLOT)
LOCAL = slot_base(LOCAL_SLOT)
PARAMETERS = slot_base(PARAMETER_SLOT)
GRID_WORKSPACE = slot_base(GRID_SLOT)
HEAP = slot_base(HEAP_SLOT)
FUNCTIONS = slot_base(FUNCTION_SLOT)
# LLVM keeps some pointers in 32 bits, which lose the slot. By state space, what they are offsets from.
SHORT_POINTERS: dict[str | None, int] = {"local": LOCAL, "param": PARAMETERS}


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
