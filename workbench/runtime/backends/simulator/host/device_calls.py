"""CUDA's functions for the device, streams, events and errors. All work is done by the time that its call returns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from cuda.bindings import runtime

from workbench.runtime import limits
from workbench.runtime.backends.simulator.host.calls import Int, serves
from workbench.runtime.backends.simulator.host.mistakes import Lacking, Refused, Status
from workbench.runtime.backends.simulator.host.process import Process, Request
from workbench.runtime.shape import LARGEST

MULTIPROCESSORS = 8  # Few, so that a grid which is sized to fill the card is quick to simulate.
_DEFAULT_STREAMS = (0, 1, 2)
_NO_TIME = "Nothing is timed without a GPU, so cudaEventElapsedTime gave nan."
_FEATURES = (
    *("ConcurrentKernels", "CanMapHostMemory", "UnifiedAddressing", "ManagedMemory", "GpuOverlap"),
    *("ConcurrentManagedAccess", "CooperativeLaunch", "MemoryPoolsSupported", "AsyncEngineCount"),
)
_HINTS = (
    *("cudaDeviceSetCacheConfig", "cudaDeviceSetSharedMemConfig", "cudaSetDeviceFlags", "cudaStreamSetAttribute"),
    *("cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig", "cudaProfilerStart", "cudaProfilerStop", "cuInit"),
    *("cudaMemPrefetchAsync", "cudaMemAdvise", "cudaStreamAttachMemAsync", "cudaHostUnregister"),
)


def _attributes(arch: str) -> dict[int, int]:
    """The limits of the build's architecture. The rest are 0: the simulator has no clock, bus or cache."""
    sm, (major, minor) = limits.limits(arch), divmod(limits.capability(arch), 10)
    values = {
        **dict.fromkeys(_FEATURES, 1),
        **dict(zip(("MaxBlockDimX", "MaxBlockDimY", "MaxBlockDimZ"), LARGEST["block"], strict=True)),
        **dict(zip(("MaxGridDimX", "MaxGridDimY", "MaxGridDimZ"), LARGEST["grid"], strict=True)),
        "ComputeCapabilityMajor": major,
        "ComputeCapabilityMinor": minor,
        "ClusterLaunch": major >= 9,
        "MultiProcessorCount": MULTIPROCESSORS,
        "WarpSize": limits.WARP,
        "MaxThreadsPerBlock": limits.MAX_THREADS,
        "MaxThreadsPerMultiProcessor": sm.threads,
        "MaxBlocksPerMultiprocessor": sm.blocks,
        "MaxRegistersPerBlock": limits.REGISTERS,
        "MaxRegistersPerMultiprocessor": limits.REGISTERS,
        "MaxSharedMemoryPerBlock": limits.FREE_SHARED,
        "MaxSharedMemoryPerBlockOptin": sm.shared_per_block,
        "MaxSharedMemoryPerMultiprocessor": sm.shared_kib << 10,
        "ReservedSharedMemoryPerBlock": sm.shared_reserved,
        "TotalConstantMemory": 64 << 10,
        "MaxPitch": 2**31 - 1,
        "TextureAlignment": 512,
    }
    return {int(getattr(runtime.cudaDeviceAttr, f"cudaDevAttr{name}")): value for name, value in values.items()}


class DeviceCalls:
    """`last_errors` go by thread. `entry_point` is where the process has `cuTensorMapEncodeTiled`."""

    def __init__(self, process: Process, arch: str, version: int, wait: Callable[[], None]) -> None:
        self._process, self._version, self._wait = process, version, wait
        self._attributes = _attributes(arch)
        self._handles = itertools.count(0x1000, 0x10)
        self._streams = set(_DEFAULT_STREAMS)
        self._events: dict[int, bool] = {}  # Whether each has been recorded.
        self._limits = {0: 1 << 10, 1: 1 << 20, 2: 8 << 20}  # The stack, printf's buffer and the heap.
        self.last_errors: dict[int, Refused] = {}
        self.notes: dict[str, None] = {}
        self.entry_point = 0

    @serves(*_HINTS)
    def hint(self, call: Request) -> None:
        """These bear only on speed."""

    @serves("cudaGetLastError", "cudaPeekAtLastError")
    def last_error(self, call: Request) -> int:
        if (last := self.last_errors.get(call.thread)) is None:
            return 0
        last.seen = True
        if call.name == "cudaGetLastError":
            del self.last_errors[call.thread]
        return last.status

    @serves("cudaGetErrorString", "cudaGetErrorName")
    def error_text(self, call: Request, status: Int, result: int, room: int) -> None:
        if (last := self.last_errors.get(call.thread)) and last.status == status:
            last.seen = True
        try:
            text = getattr(runtime, call.name)(runtime.cudaError_t(status))[1]
        except ValueError:
            text = b"unrecognized error code"
        self._process.write(result, text[: room - 1] + b"\0")

    @serves("cudaGetDeviceCount", "cudaGetDevice")
    def devices(self, call: Request, result: int) -> None:
        self._process.put(result, "i", call.name == "cudaGetDeviceCount")

    @serves("cudaSetDevice")
    def set_device(self, call: Request, device: Int) -> None:
        if device:
            raise Refused(
                f"names device {device}, and the simulator has only device 0.", Status.INVALID_DEVICE, seen=True
            )

    @serves("cudaDeviceGetAttribute")
    def attribute(self, call: Request, result: int, attribute: Int, device: Int) -> None:
        self.set_device(call, device)
        self._process.put(result, "i", self._attributes.get(attribute, 0))

    @serves("cudaDriverGetVersion", "cudaRuntimeGetVersion")
    def version(self, call: Request, result: int) -> None:
        self._process.put(result, "i", self._version)

    @serves("cudaDeviceSetLimit")
    def set_limit(self, call: Request, limit: Int, value: int) -> None:
        self._limits[limit] = value

    @serves("cudaDeviceGetLimit")
    def limit(self, call: Request, result: int, limit: Int) -> None:
        self._process.put(result, "Q", self._limits.get(limit, 0))

    @serves("cudaGetDriverEntryPoint", "cudaGetDriverEntryPointByVersion")
    def driver_entry_point(self, call: Request, name_at: int, result: int) -> None:
        if (name := self._process.string(name_at)) != "cuTensorMapEncodeTiled":
            raise Lacking(name)
        self._process.put(result, "Q", self.entry_point)
        if status := call.arguments[3 + call.name.endswith("ByVersion")]:
            self._process.put(status, "i", 0)

    @serves("cudaDeviceSynchronize")
    def synchronize(self, call: Request) -> None:
        self._wait()

    @serves("cudaStreamCreate", "cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority")
    def create_stream(self, call: Request, result: int) -> None:
        self._streams.add(stream := next(self._handles))
        self._process.put(result, "Q", stream)

    @serves("cudaDeviceGetStreamPriorityRange")
    def priorities(self, call: Request, least: int, greatest: int) -> None:
        for result in filter(None, (least, greatest)):
            self._process.put(result, "i", 0)

    @serves("cudaStreamIsCapturing")
    def is_capturing(self, call: Request, stream: int, result: int) -> None:
        self._process.put(result, "i", 0)

    def require_stream(self, stream: int) -> None:
        if stream not in self._streams:
            raise Refused("is given a stream that was never created, or was destroyed.", Status.INVALID_HANDLE)

    @serves("cudaStreamSynchronize", "cudaStreamQuery")
    def wait_for_stream(self, call: Request, stream: int) -> None:
        self.require_stream(stream)
        self._wait()

    @serves("cudaStreamDestroy")
    def destroy_stream(self, call: Request, stream: int) -> None:
        self.require_stream(-1 if stream in _DEFAULT_STREAMS else stream)
        self._streams.remove(stream)

    @serves("cudaEventCreate", "cudaEventCreateWithFlags")
    def create_event(self, call: Request, result: int) -> None:
        self._events[event := next(self._handles)] = False
        self._process.put(result, "Q", event)

    def _require_event(self, event: int) -> None:
        if event not in self._events:
            raise Refused("is given an event that was never created, or was destroyed.", Status.INVALID_HANDLE)

    @serves("cudaEventRecord", "cudaEventRecordWithFlags", "cudaStreamWaitEvent")
    def record(self, call: Request, first: int, second: int) -> None:
        stream, event = (first, second) if call.name == "cudaStreamWaitEvent" else (second, first)
        self.require_stream(stream)
        self._require_event(event)
        self._events[event] |= call.name != "cudaStreamWaitEvent"

    @serves("cudaEventSynchronize", "cudaEventQuery")
    def wait_for_event(self, call: Request, event: int) -> None:
        self._require_event(event)
        self._wait()

    @serves("cudaEventDestroy")
    def destroy_event(self, call: Request, event: int) -> None:
        self._require_event(event)
        del self._events[event]

    @serves("cudaEventElapsedTime")
    def elapsed(self, call: Request, result: int, start: int, stop: int) -> None:
        if not (self._events.get(start) and self._events.get(stop)):
            raise Refused("is given an event that cudaEventRecord has not recorded.", Status.INVALID_HANDLE)
        self.notes[_NO_TIME] = None
        self._process.put(result, "f", math.nan)
