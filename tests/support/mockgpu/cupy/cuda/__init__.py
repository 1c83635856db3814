from . import driver, memory, runtime
from .memory import MemoryPointer, PinnedMemory, UnownedMemory, alloc
from .stream import Device, Event, Stream, get_current_stream, get_elapsed_time

__all__ = [
    "Device",
    "Event",
    "MemoryPointer",
    "PinnedMemory",
    "Stream",
    "UnownedMemory",
    "alloc",
    "driver",
    "get_current_stream",
    "get_elapsed_time",
    "memory",
    "runtime",
]
