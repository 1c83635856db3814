"""CUDA's functions that allocate, copy and set memory."""

from __future__ import annotations

from collections.abc import Callable

from workbench.runtime.backends.simulator.host.calls import Int, serves
from workbench.runtime.backends.simulator.host.memory import TOTAL_BYTES, Hold, Kind, Memory
from workbench.runtime.backends.simulator.host.mistakes import Lacking, Refused, Status
from workbench.runtime.backends.simulator.host.process import Process, Request
from workbench.runtime.limits import round_up
from workbench.simulator.memory import tensor_map

_PITCH = 512
_KINDS: dict[str, Kind] = {"cudaMallocManaged": "managed", "cudaMallocHost": "pinned", "cudaHostAlloc": "pinned"}
_MEMORY_TYPES = {"pinned": 1, "managed": 3}  # Of `cudaMemoryType`; the device's is 2.
_ELEMENT_BYTES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4)  # By `CUtensorMapDataType`.


class MemoryCalls:
    """`symbols` has each variable's device address, by the address of its stand-in on the host.

    `wait` is called by each function that waits for the device, and `hold` by each that leaves work queued.
    """

    def __init__(
        self, process: Process, memory: Memory, symbols: dict[int, int], wait: Callable[[], None], hold: Hold
    ) -> None:
        self._process, self._memory, self._symbols, self._wait, self._hold = process, memory, symbols, wait, hold

    @serves("cudaMalloc", "cudaMallocAsync", *_KINDS)
    def allocate(self, call: Request, result: int, size: int) -> None:
        if not result or ((holder := self._memory.at(result)) and not holder.mapped):
            raise Refused("needs the address of a pointer on the host, as in cudaMalloc(&pointer, bytes).")
        self._process.put(result, "Q", self._memory.allocate(_KINDS.get(call.name, "device"), size, call.frames))

    @serves("cudaMallocPitch")
    def allocate_rows(self, call: Request, result: int, pitch: int, width: int, height: int) -> None:
        self.allocate(call, result, round_up(width, _PITCH) * height)
        self._process.put(pitch, "Q", round_up(width, _PITCH))

    @serves("cudaFree", "cudaFreeAsync", "cudaFreeHost")
    def free(self, call: Request, address: int) -> None:
        self._waiting(call)
        self._memory.free(address, call.name.removesuffix("Async"), call.frames)

    def _waiting(self, call: Request) -> None:
        if not call.name.endswith("Async"):
            self._wait()

    @serves("cudaMemcpy", "cudaMemcpyAsync")
    def copy(self, call: Request, target: int, source: int, size: int, direction: Int) -> None:
        self._waiting(call)
        if any(each in self._symbols and not self._memory.at(each) for each in (target, source)):
            raise Refused("is given a variable of the device's. Use cudaMemcpyToSymbol or cudaMemcpyFromSymbol.")
        if size:
            self._memory.check_direction(target, source, direction)
            self._memory.copy(target, source, size)
            if call.name.endswith("Async") and self._memory.at(source):
                self._hold(target, call.name)

    @serves("cudaMemcpy2D", "cudaMemcpy2DAsync")
    def copy_rows(
        self, call: Request, target: int, to_pitch: int, source: int, pitch: int, width: int, rows: int, direction: Int
    ) -> None:
        if width > min(to_pitch, pitch):
            raise Refused(f"has rows of {width:,} bytes, and a pitch of only {min(to_pitch, pitch):,}.")
        if width and rows:
            self._memory.check_direction(target, source, direction)
            self._memory.span(target, to_pitch * (rows - 1) + width, "writes")
            self._memory.span(source, pitch * (rows - 1) + width, "reads")
        for row in range(rows):
            self.copy(call, target + row * to_pitch, source + row * pitch, width, direction)

    @serves("cudaMemset", "cudaMemsetAsync")
    def fill(self, call: Request, address: int, value: Int, size: int) -> None:
        if size:
            self._memory.fill(address, value, size)

    @serves("cudaMemset2D", "cudaMemset2DAsync")
    def fill_rows(self, call: Request, address: int, pitch: int, value: Int, width: int, rows: int) -> None:
        for row in range(rows):
            self.fill(call, address + row * pitch, value, width)

    def _symbol(self, symbol: int) -> int:
        if symbol not in self._symbols:
            cause = "needs a __constant__ or __device__ variable itself: not its address, nor its name in quotes."
            raise Refused(cause, Status.INVALID_SYMBOL)
        return self._symbols[symbol]

    @serves("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync")
    def copy_to_symbol(self, call: Request, symbol: int, source: int, size: int, offset: int, direction: Int) -> None:
        self.copy(call, self._symbol(symbol) + offset, source, size, direction)

    @serves("cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync")
    def copy_from_symbol(self, call: Request, target: int, symbol: int, size: int, offset: int, direction: Int) -> None:
        self.copy(call, target, self._symbol(symbol) + offset, size, direction)

    @serves("cudaGetSymbolAddress", "cudaGetSymbolSize")
    def symbol(self, call: Request, result: int, symbol: int) -> None:
        variable = self._memory.at(self._symbol(symbol))
        assert variable is not None
        self._process.put(result, "Q", variable.size if call.name.endswith("Size") else variable.address)

    @serves("cudaHostRegister")
    def register(self, call: Request, address: int, size: int) -> None:
        self._memory.registered.append(range(address, address + size))

    @serves("cudaHostGetDevicePointer")
    def device_pointer(self, call: Request, result: int, address: int) -> None:
        if self._memory.at(address) is None:
            raise Lacking("cudaHostGetDevicePointer for memory that cudaHostAlloc did not give")
        self._process.put(result, "Q", address)

    @serves("cudaPointerGetAttributes")
    def pointer_attributes(self, call: Request, result: int, address: int) -> None:
        if (found := self._memory.at(address)) is None or found.region is None:
            return self._process.put(result, "iiQQ", 0, -2, 0, address)
        self._process.put(result, "iiQQ", _MEMORY_TYPES.get(found.kind, 2), 0, address, address * found.mapped)

    @serves("cudaMemGetInfo")
    def info(self, call: Request, free: int, total: int) -> None:
        self._process.put(free, "Q", TOTAL_BYTES - self._memory.used)
        self._process.put(total, "Q", TOTAL_BYTES)

    @serves("cuTensorMapEncodeTiled")
    def encode_tensor_map(
        self,
        call: Request,
        result: int,
        element: Int,
        rank: Int,
        address: int,
        shape_at: int,
        strides_at: int,
        box_at: int,
        steps_at: int,
        interleave: Int,
        swizzle: Int,
        promotion: Int,
        fill: Int,
    ) -> None:
        if not 1 <= rank <= tensor_map.MOST_AXES:
            raise Refused(f"has a rank of {rank}; it must be from 1 to {tensor_map.MOST_AXES}.")
        get = self._process.get
        shape, strides, box = get(shape_at, f"{rank}Q"), get(strides_at, f"{rank - 1}Q"), get(box_at, f"{rank}I")
        if interleave or swizzle > 3 or element >= len(_ELEMENT_BYTES) or set(get(steps_at, f"{rank}I")) != {1}:
            raise Lacking("tensor maps with interleaving, element strides, packed types or Blackwell's swizzles")
        row = box[0] * _ELEMENT_BYTES[element]
        rules = {
            "an address and strides that are multiples of 16 bytes": not any(each % 16 for each in (address, *strides)),
            "a box of 1 to 256 elements along each axis": all(1 <= each <= 256 for each in box),
            "a box whose rows are a multiple of 16 bytes": not row % 16,
            "a box whose rows fit the swizzle's width": not swizzle or row <= 16 << swizzle,
        }
        if broken := next((rule for rule, holds in rules.items() if not holds), None):
            raise Refused(f"needs {broken}.")
        self._process.write(result, tensor_map.encode(address, element, shape, strides, box, swizzle, bool(fill)))
