"""The runtime API. On a thread with no context, a call makes that of GPU 0 current."""

import functools
import types

from tests.support.mockgpu import card, driver, streams
from tests.support.mockgpu.status import Failure, Status, require

memcpyDefault = 4
cudaLimitStackSize = 0
streamLegacy, streamPerThread = 1, 2
streamNonBlocking = 1
eventDisableTiming = 2

_MOST_STACK = 512 << 10
_HOST_ALLOC_MAPPED = 2

_mapped = {}  # The device's address for each of the host's.


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"cudaError{Status(status).name.title().replace('_', '')}")
        self.status = int(status)

    def __reduce__(self):
        return type(self), (self.status,)


def _api(function):
    @functools.wraps(function)
    def called(*arguments):
        try:
            with driver.call():
                if not driver.thread.stack:
                    driver.thread.stack.append(driver.contexts[0].create())
                return function(*arguments)
        except Failure as failure:
            raise CUDARuntimeError(failure.status) from None

    return called


def getDeviceCount():
    return card.COUNT


def getDevice():
    return driver.thread.stack[-1].index if driver.thread.stack else 0


def setDevice(index):
    """Since CUDA 12, it creates the card's context."""
    try:
        driver.thread.stack[-1:] = [driver.card_at(index).create()]
    except Failure as failure:
        raise CUDARuntimeError(failure.status) from None


@_api
def deviceSynchronize():
    driver.synchronize(driver.current())


@_api
def deviceGetLimit(limit):
    require(limit == cudaLimitStackSize)
    return driver.current().stack_limit


@_api
def deviceSetLimit(limit, value):
    require(limit == cudaLimitStackSize and value <= _MOST_STACK)
    driver.current().stack_limit = value


@_api
def malloc(size):
    return driver.allocate(size)


@_api
def free(address):
    context = driver.current()
    if address:
        driver.synchronize(context)
        driver.memory.unmap(address)


@_api
def hostAlloc(size, flags):
    """Memory that both the host and kernels reach, each by an address of its own. It is never freed."""
    require(flags == _HOST_ALLOC_MAPPED)
    address = driver.allocate(size)
    on_host = driver.memory.bytes_at(address, size).ctypes.data
    _mapped[on_host] = address
    return on_host


@_api
def pointerGetAttributes(address):
    require(address in _mapped)
    return types.SimpleNamespace(devicePointer=_mapped[address])


@_api
def memGetInfo():
    return driver.memory.available(driver.current()), card.MEMORY_BYTES


@_api
def memcpy(target, source, size, kind):
    require(kind == memcpyDefault)
    driver.copy(target, source, size, driver.stream_at(0), asynchronous=False)


@_api
def memcpyAsync(target, source, size, kind, stream):
    require(kind == memcpyDefault)
    driver.copy(target, source, size, driver.stream_at(stream), asynchronous=True)


@_api
def memsetAsync(address, value, size, stream):
    driver.fill(address, value, size, driver.stream_at(stream))


def memset(address, value, size):
    memsetAsync(address, value, size, 0)


@_api
def streamCreateWithFlags(flags):
    return driver.create_stream(blocking=not flags & streamNonBlocking)


@_api
def streamSynchronize(stream):
    driver.synchronize_stream(driver.stream_at(stream))


@_api
def streamIsCapturing(stream):
    return getattr(driver.stream_at(stream), "capturing", False)


@_api
def streamQuery(stream):
    driver.query(driver.stream_at(stream))


@_api
def streamWaitEvent(stream, event):
    driver.wait_event(driver.stream_at(stream), driver.find(streams.Event, event))


@_api
def eventCreateWithFlags(flags):
    return driver.register(streams.Event(driver.current(), timed=not flags & eventDisableTiming))


@_api
def eventRecord(event, stream):
    driver.record(driver.find(streams.Event, event), driver.stream_at(stream))


@_api
def eventSynchronize(event):
    event = driver.find(streams.Event, event)
    driver.wait(event.context, [event.work] if event.work else [])


@_api
def eventElapsedTime(start, stop):
    return 1e3 * driver.elapsed(driver.find(streams.Event, start), driver.find(streams.Event, stop))


@_api
def stream_at(handle):
    """Not in CuPy: the driver's own object."""
    return driver.stream_at(handle)


@_api
def queue_kernel(stream, run):
    """Not in CuPy: queues a Python function, which returns its seconds, as a kernel."""
    stream = driver.stream_at(stream)
    require(stream.context is driver.current(), Status.INVALID_HANDLE)
    driver.queue(stream, run)
