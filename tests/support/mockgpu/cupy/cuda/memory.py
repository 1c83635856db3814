"""CuPy's pool would hand dropped memory to the next array on its stream. Here it is unmapped, so a late use faults."""

import gc
import types
import weakref

from tests.support.mockgpu import driver
from tests.support.mockgpu.status import Status

from . import runtime
from .stream import get_current_stream


class OutOfMemoryError(MemoryError):
    pass


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.size, self.device_id = ptr, size, device_id
        self._owner = owner


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


class PinnedMemory:
    def __init__(self, size, flags=0):
        self.ptr = runtime.hostAlloc(size, flags)


def _malloc(size):
    """As CuPy's pool does, it collects garbage before it gives up."""
    for _ in range(2):
        try:
            return runtime.malloc(size)
        except runtime.CUDARuntimeError as error:
            if error.status != Status.OUT_OF_MEMORY:
                raise
        gc.collect()
    raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")


def alloc(size):
    memory = UnownedMemory(_malloc(size) if size else 0, size, None, runtime.getDevice())
    if size:
        stream = runtime.stream_at(get_current_stream().ptr)
        weakref.finalize(memory, driver.release, memory.ptr, stream).atexit = False
    return MemoryPointer(memory, 0)


def get_default_memory_pool():
    return types.SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None)
