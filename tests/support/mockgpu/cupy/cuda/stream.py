"""Devices, streams and events. Each thread has a current stream for each device."""

import collections
import threading
import weakref

from tests.support.mockgpu import card, driver
from tests.support.mockgpu.status import Status

from . import runtime


class Device:
    def __init__(self, index=None):
        self.id = runtime.getDevice() if index is None else int(index)
        self.attributes = {"MultiProcessorCount": card.MULTIPROCESSORS, "L2CacheSize": card.L2_BYTES}
        self._previous = []

    def use(self):
        runtime.setDevice(self.id)
        return self

    def __enter__(self):
        self._previous.append(runtime.getDevice())
        return self.use()

    def __exit__(self, *error):
        runtime.setDevice(self._previous.pop())

    def synchronize(self):
        with self:
            runtime.deviceSynchronize()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.ptr = runtime.eventCreateWithFlags(runtime.eventDisableTiming * disable_timing)
        weakref.finalize(self, _destroy, self.ptr).atexit = False

    def record(self, stream=None):
        runtime.eventRecord(self.ptr, (stream or get_current_stream()).ptr)

    def synchronize(self):
        runtime.eventSynchronize(self.ptr)


def get_elapsed_time(start, stop):
    return runtime.eventElapsedTime(start.ptr, stop.ptr)


def _destroy(handle):
    with driver.call():
        driver.destroy(handle)


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False):
        self.ptr = runtime.streamPerThread if ptds else 0
        self.device_id = -1 if null or ptds else runtime.getDevice()
        if not null and not ptds:
            self.ptr = runtime.streamCreateWithFlags(runtime.streamNonBlocking * non_blocking)
            weakref.finalize(self, _destroy, self.ptr).atexit = False

    @classmethod
    def from_external(cls, owner):
        stream = cls(null=True)
        stream.ptr, stream._owner = owner.__cuda_stream__()[1], owner
        return stream

    def __cuda_stream__(self):
        return 0, self.ptr

    def __enter__(self):
        if self.device_id not in (-1, device := runtime.getDevice()):
            raise RuntimeError(f"The stream is on device {self.device_id}, and the current device is {device}.")
        _current.entered.append(device)
        _current.stacks[device].append(self)
        return self

    def __exit__(self, *error):
        _current.stacks[_current.entered.pop()].pop()

    @property
    def done(self):
        try:
            runtime.streamQuery(self.ptr)
        except runtime.CUDARuntimeError as error:
            if error.status != Status.NOT_READY:
                raise
            return False
        return True

    def synchronize(self):
        runtime.streamSynchronize(self.ptr)

    def record(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        runtime.streamWaitEvent(self.ptr, event.ptr)


Stream.null, Stream.ptds = Stream(null=True), Stream(ptds=True)


class _Current(threading.local):
    def __init__(self):
        self.stacks = collections.defaultdict(lambda: [Stream.null])
        self.entered = []


_current = _Current()


def get_current_stream(device_id=-1):
    return _current.stacks[runtime.getDevice() if device_id == -1 else device_id][-1]
