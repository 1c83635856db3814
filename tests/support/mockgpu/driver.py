"""The driver's state and operations. Call them inside `with driver.call():`; they raise `Failure`."""

import collections
import contextlib
import ctypes
import gc
import itertools
import threading

import numpy as np

from tests.support.mockgpu import card, simulated, streams
from tests.support.mockgpu.memory import L2, Memory
from tests.support.mockgpu.modules import Function, Module
from tests.support.mockgpu.status import Failure, Status, require

_LEGACY, _PER_THREAD = 1, 2
_POLLS_TO_FINISH = 10


class Context:
    """A card's primary context. After a fault, every call in it gives that fault's status."""

    def __init__(self, index):
        self.index = index
        self.legacy = streams.Stream(self, blocking=True)
        self.streams = [self.legacy]
        self.per_thread = threading.local()
        self.processor = simulated.Processor()
        self.l2 = L2()
        self.stack_limit = 1024
        self.fault = None
        self.created = False

    def create(self):
        require(self.index not in card.HELD_ELSEWHERE, Status.DEVICE_UNAVAILABLE)
        self.created = True
        return self

    def check(self):
        require(self.fault is None, self.fault)
        return self


class _Thread(threading.local):
    def __init__(self):
        self.stack = []  # Of contexts: the last is current.
        self.calls = 0


contexts = [Context(index) for index in range(card.COUNT)]
memory = Memory()
clock = streams.Clock()
thread = _Thread()

_lock = threading.RLock()
_objects = {}
_handles = itertools.count(0x1000, 0x10)
_dropped = collections.deque()
_retiring = []


@contextlib.contextmanager
def call():
    """One call at a time. Finalisers make calls too, so the collector must not start in the middle of one."""
    with _lock:
        thread.calls += 1
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


def current():
    require(thread.stack, Status.INVALID_CONTEXT)
    return thread.stack[-1].check()


def card_at(index):
    require(0 <= index < card.COUNT, Status.INVALID_DEVICE)
    return contexts[index]


def register(thing):
    _objects[handle := next(_handles)] = thing
    return handle


def find(kind, handle):
    thing = _objects.get(int(handle))
    require(isinstance(thing, kind), Status.INVALID_HANDLE)
    return thing


def destroy(handle):
    """Work that is queued on a stream, or waits for an event, goes on without its handle."""
    _objects.pop(int(handle), None)


def create_stream(*, blocking):
    context = current()
    context.streams = [each for each in context.streams if each in _objects.values() or not _idle(each)]
    context.streams.append(stream := streams.Stream(context, blocking=blocking))
    return register(stream)


def _idle(stream):
    return stream is not stream.context.legacy and (stream.last is None or stream.last.end is not None)


def stream_at(handle):
    if int(handle) in (0, _LEGACY):
        return current().legacy
    if int(handle) == _PER_THREAD:
        own = current().per_thread
        own.handle = getattr(own, "handle", None) or create_stream(blocking=True)
        handle = own.handle
    return find(streams.Stream, handle)


def queue(stream, run, *, after=(), call_seconds=card.LAUNCH_CALL_SECONDS):
    """`run` returns its seconds on GPU 0. A `Failure` from it is a fault, after which its context runs nothing."""
    context = stream.context.check()

    def guarded():
        try:
            return 0.0 if context.fault else run() * (1 + context.index)
        except Failure as failure:
            context.fault = Status.ILLEGAL_ADDRESS if failure.status == Status.INVALID_VALUE else failure.status
            return 0.0

    clock.now += call_seconds
    return stream.queue(guarded, clock.now, after)


def wait(context, works):
    streams.finish(works, clock)
    _reclaim()
    context.check()


def synchronize_stream(stream):
    wait(stream.context, stream.earlier())


def synchronize(context):
    wait(context, [stream.last for stream in context.streams if stream.last])


def query(stream):
    """Asking runs nothing at first, and yet a loop that polls must end."""
    stream.context.check()
    stream.polls += 1
    if stream.polls >= _POLLS_TO_FINISH:
        synchronize_stream(stream)
    require(streams.finished(stream.earlier()), Status.NOT_READY)


def record(event, stream):
    require(event.context is stream.context, Status.INVALID_HANDLE)
    event.work = queue(stream, lambda: card.EVENT_SECONDS, call_seconds=card.CALL_SECONDS)


def wait_event(stream, event):
    queue(stream, lambda: 0.0, after=[event.work] if event.work else [], call_seconds=card.CALL_SECONDS)


def elapsed(start, stop):
    start.context.check()
    require(start.work and stop.work and start.timed and stop.timed, Status.INVALID_HANDLE)
    require(streams.finished([start.work, stop.work]), Status.NOT_READY)
    return stop.work.end - start.work.end


def allocate(size):
    context = current()
    _reclaim()
    if size > memory.available(context):
        synchronize(context)
    return memory.allocate(context, size)


def release(address, stream):
    """As a pool does: the memory is good for the work already ordered before `stream`, and for no other.

    A finaliser may call this at any time.
    """
    _dropped.append((address, stream.earlier()))


def _reclaim():
    while _dropped:
        _retiring.append(_dropped.popleft())
    for entry in [entry for entry in _retiring if streams.finished(entry[1])]:
        _retiring.remove(entry)
        memory.unmap(entry[0])


def _on_device(address):
    return address >= simulated.LOWEST_ADDRESS


def _bytes_at(address, size):
    if _on_device(address):
        return memory.bytes_at(address, size)
    require(address)
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


def copy(target, source, size, stream, *, asynchronous):
    """Host memory is pageable. A copy to it ends before the call does; a copy from it is only staged by then."""
    if not size:
        return
    _bytes_at(target, size)
    data = _bytes_at(source, size)
    if not _on_device(source):
        if not asynchronous:
            synchronize_stream(stream)
        data = data.copy()

    def run():
        _bytes_at(target, size)[:] = _bytes_at(source, size) if _on_device(source) else data
        for address in filter(_on_device, (source, target)):
            stream.context.l2.touch(address, size)
        return 2 * size / card.BYTES_PER_SECOND

    work = queue(stream, run)
    if not _on_device(target):
        wait(stream.context, [work])


def fill(address, value, size, stream):
    def run():
        memory.bytes_at(address, size)[:] = value & 0xFF
        stream.context.l2.touch(address, size)
        return size / card.BYTES_PER_SECOND

    if size:
        memory.bytes_at(address, size)
        queue(stream, run)


def load(cubin):
    return register(Module(current(), memory, cubin))


def unload(handle):
    module = find(Module, handle)
    module.loaded = False
    for variable in module.variables.values():
        memory.unmap(variable.address)
    for each in [each for each, thing in _objects.items() if module in (thing, getattr(thing, "module", None))]:
        destroy(each)


def launch(function_handle, shape, stream_handle, table):
    context, function, stream = current(), find(Function, function_handle), stream_at(stream_handle)
    require(function.context is context and stream.context is context, Status.INVALID_HANDLE)
    shape, parameters = function.checked(shape), function.read_parameters(table)

    def run():
        require(function.module.loaded, Status.ILLEGAL_ADDRESS)
        used = context.processor.run(function.module.code, function.symbol, shape, parameters, function.static_shared)
        return card.kernel_seconds(shape.threads, sum(context.l2.touch(*each) for each in used))

    queue(stream, run)
