"""CUDA's functions that register, describe and launch kernels."""

from __future__ import annotations

import functools
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from workbench import ptx
from workbench.compiler import symbols
from workbench.compiler.bounds import stores
from workbench.compiler.bounds.stores import Place
from workbench.compiler.host import HostCode
from workbench.compiler.inspect import declared_types
from workbench.compiler.inspect.debug_types import Layout
from workbench.compiler.model import Entry, compute_capability
from workbench.errors import DeviceFault, LaunchError, OutOfBoundsError
from workbench.runtime import limits
from workbench.runtime.backends.simulator.host.calls import Int, serves
from workbench.runtime.backends.simulator.host.device_calls import MULTIPROCESSORS, DeviceCalls
from workbench.runtime.backends.simulator.host.memory import Hold, Memory
from workbench.runtime.backends.simulator.host.mistakes import Lacking, Refused, Status
from workbench.runtime.backends.simulator.host.process import Frames, Process, Request
from workbench.runtime.job import Program, Step
from workbench.runtime.shape import Dim3, Shape, checked_shape
from workbench.simulator.launch import Argument
from workbench.simulator.memory import addresses

_MAX_DYNAMIC_SHARED = 8  # Of `cudaFuncAttribute`.
_COOPERATIVE, _CLUSTER = 2, 4  # Of `cudaLaunchAttributeID`.
_ATTRIBUTE_BYTES = 72
_NEAR = 1 << 36  # How far from a pointer a kernel's index can take it.

Launcher = Callable[[Step, dict[Place, Argument]], None]


@dataclass(frozen=True)
class _Configuration:
    """What stands between `<<<` and `>>>`, and where."""

    shape: Shape
    stream: int
    frames: Frames
    chevrons: bool = False


def _dim3(xy: int, z: int) -> Dim3:
    """A struct of 12 bytes takes two words."""
    return xy % 2**32, xy >> 32, z % 2**32


class KernelCalls:
    def __init__(
        self,
        process: Process,
        memory: Memory,
        device: DeviceCalls,
        code: HostCode,
        image: ptx.Module,
        run: Launcher,
        hold: Hold,
    ) -> None:
        self._process, self._memory, self._device, self._run = process, memory, device, run
        self._hold = hold
        self._code, self._image, self._arch = code, image, code.build.arch
        self._symbols: dict[int, str] = {}  # By the address of each kernel's stand-in on the host.
        self._pushed: defaultdict[int, list[_Configuration]] = defaultdict(list)  # By thread, as is the next.
        self._popped: dict[int, _Configuration] = {}
        self._shared_allowed: dict[str, int] = {}
        self._entry = functools.cache(self._entry_of)
        self._declared = functools.cache(self._declared_by)

    @serves("__cudaRegisterFunction")
    def register(self, call: Request, module: int, stand_in: int, _: int, name: int) -> None:
        self._symbols[stand_in] = self._process.string(name)

    @serves("__cudaGetKernel", "cudaGetKernel")
    def handle(self, call: Request, result: int, stand_in: int) -> None:
        self._process.put(result, "Q", stand_in)

    def _entry_of(self, stand_in: int) -> Entry:
        if (symbol := self._symbols.get(stand_in)) is None:
            raise Refused("is given something that is not a __global__ function.", Status.INVALID_FUNCTION)
        if symbol not in self._image.kernels:
            raise Lacking(f"the PTX of {symbols.demangle(symbol)}")
        if own := next((entry for entry in self._code.build.entries if entry.symbol == symbol), None):
            return own
        name = symbols.without_arguments(symbols.declaration(symbol).name)
        return Entry(f"{name.partition('::')[0]}::{symbols.bare_name(name)}", symbol, self._code.resources[symbol])

    def _declared_by(self, stand_in: int) -> list[tuple[str, Layout]]:
        entry = self._entry(stand_in)
        declared = declared_types.parameters(self._code.build, entry, self._image.kernels[entry.symbol])
        return [(name or f"arg{number}", layout) for number, (name, layout) in enumerate(declared)]

    def _shared_limit(self, entry: Entry) -> int:
        return self._shared_allowed.get(entry.symbol, limits.FREE_SHARED - entry.resources.shared_bytes)

    @serves("cudaFuncSetAttribute")
    def set_attribute(self, call: Request, stand_in: int, attribute: Int, value: Int) -> None:
        entry = self._entry(stand_in)
        if attribute == _MAX_DYNAMIC_SHARED:
            if value > (most := limits.limits(self._arch).shared_per_block - entry.resources.shared_bytes):
                raise Refused(f"asks for {value:,} bytes of shared memory, and the most on {self._arch} is {most:,}.")
            self._shared_allowed[entry.symbol] = value

    @serves("cudaFuncGetAttributes")
    def attributes(self, call: Request, result: int, stand_in: int) -> None:
        entry, version = self._entry(stand_in), compute_capability(self._arch)
        used = entry.resources
        threads = min(entry.max_threads or limits.MAX_THREADS, limits.warps_by_registers(used.registers) * limits.WARP)
        fields = threads, used.registers, version, version, 0, self._shared_limit(entry), -1
        self._process.put(result, "3Q7i", used.shared_bytes, 0, used.stack_bytes, *fields)

    def _resident(self, entry: Entry, threads: int, shared: int) -> int:
        return limits.occupancy(self._arch, entry.resources, max(threads, 1), shared, entry.max_threads).blocks

    @serves(*(f"cudaOccupancyMaxActiveBlocksPerMultiprocessor{each}" for each in ("", "WithFlags")))
    def occupancy(self, call: Request, result: int, stand_in: int, threads: Int, shared: int) -> None:
        self._process.put(result, "i", self._resident(self._entry(stand_in), threads, shared))

    @serves("__cudaPushCallConfiguration")
    def push(self, call: Request) -> None:
        words = call.arguments
        shape = Shape(_dim3(*words[:2]), _dim3(*words[2:4]), words[4])
        self._pushed[call.thread].append(_Configuration(shape, words[5], call.frames, chevrons=True))

    @serves("__cudaPopCallConfiguration")
    def pop(self, call: Request) -> None:
        """The stub only hands the configuration back, so it need not be told of it."""
        self._popped[call.thread] = self._pushed[call.thread].pop()

    @serves("__cudaLaunchKernel", "cudaLaunchKernel", "cudaLaunchCooperativeKernel")
    def launch(self, call: Request, stand_in: int) -> None:
        words = call.arguments
        shape = Shape(_dim3(*words[1:3]), _dim3(*words[3:5]), words[6], cooperative="Cooperative" in call.name)
        given = self._popped.pop(call.thread, None) or _Configuration(shape, words[7], call.frames)
        self._launch(stand_in, given, words[5])

    @serves("cudaLaunchKernelExC")
    def launch_with_attributes(self, call: Request, configuration: int, stand_in: int, arguments: int) -> None:
        *sizes, shared, stream, listed, count = self._process.get(configuration, "6I3QI")
        shape = Shape((sizes[0], sizes[1], sizes[2]), (sizes[3], sizes[4], sizes[5]), shared)
        for number in range(count):
            attribute, x, y, z = self._process.get(listed + number * _ATTRIBUTE_BYTES, "i4x3I")
            if attribute in (_COOPERATIVE, _CLUSTER):
                shape = (
                    replace(shape, cluster=(x, y, z)) if attribute == _CLUSTER else replace(shape, cooperative=bool(x))
                )
        self._launch(stand_in, _Configuration(shape, stream, call.frames), arguments)

    def _checked(self, entry: Entry, given: _Configuration) -> Shape:
        asked = given.shape
        self._device.require_stream(given.stream)
        # CUDA 13 has dropped the status of its own.
        status = Status.INVALID_VALUE if "__cudaLaunchKernel" in self._code.imports else Status.INVALID_CONFIGURATION
        try:
            shape = checked_shape(
                entry, self._arch, asked.grid, asked.block, asked.shared, asked.cluster, asked.cooperative
            )
        except LaunchError as error:
            raise Refused(f"failed: {str(error).removeprefix(f'{entry.name}: ')}", status) from None
        if not shape.blocks:
            raise Refused(f"failed: its grid {shape.grid} is empty. Round the division up.", status)
        if shape.shared > (most := self._shared_limit(entry)):
            raise Refused(
                f"failed: it asks for {shape.shared:,} bytes of dynamic shared memory, and may have {most:,}. Allow "
                "more with cudaFuncSetAttribute and cudaFuncAttributeMaxDynamicSharedMemorySize."
            )
        if shape.cooperative and shape.blocks > (
            most := self._resident(entry, shape.threads, shape.shared) * MULTIPROCESSORS
        ):
            cause = f"failed: a cooperative launch needs its {shape.blocks:,} blocks at once, and {most} fit."
            raise Refused(cause, Status.COOPERATIVE_LAUNCH_TOO_LARGE)
        return shape

    def _launch(self, stand_in: int, given: _Configuration, table: int) -> None:
        entry = self._entry(stand_in)
        try:
            shape = self._checked(entry, given)
        except Refused as refusal:
            failure = f"the launch of {entry.name} {refusal.cause}"
            raise Refused(failure, refusal.status, given.frames, is_launch=True, seen=not given.chevrons) from None
        sizes = [each.size for each in self._image.kernels[entry.symbol].parameters]
        places = self._process.get(table, f"{len(sizes)}Q")
        slots = tuple(self._process.read(at, size).tobytes() for at, size in zip(places, sizes, strict=True))
        pointers = list(_pointers(self._declared(stand_in), slots))
        arguments = {
            place: Argument(name, found.address, found.size, itemsize or 1, padded=not itemsize)
            for place, name, address, itemsize in pointers
            if (found := self._memory.at(address)) and found.region
        }
        try:
            self._run(Step(Program(self._code.build), entry, shape, slots, ()), arguments)
        except (DeviceFault, OutOfBoundsError) as error:
            line = self._process.line(given.frames)
            cause = self._bad_pointer(error, pointers, given.frames) if isinstance(error, OutOfBoundsError) else None
            text = str(error).replace("as shared=", "third between <<< and >>>")
            if cause:
                vars(error).update(host=(f"{entry.name} is given {cause}", given.frames))
            error.args = (text + f"\nIt was launched on line {line}." * bool(line and not cause),)
            raise
        if mapped := [
            place for place, each in arguments.items() if (found := self._memory.at(each.address)) and found.mapped
        ]:
            written, _ = stores.traced(self._code.build.ptx, entry.symbol, tuple(arguments))
            for place in written.intersection(mapped):
                self._hold(arguments[place].address, entry.name)

    def _bad_pointer(
        self, error: OutOfBoundsError, pointers: Sequence[tuple[Place, str, int, int]], frames: Frames
    ) -> str | None:
        if (address := vars(error).get("address")) is None:
            return None
        near = [(abs(address - value), name, value) for _, name, value, _ in pointers if abs(address - value) < _NEAR]
        if found := self._memory.at(address):
            return f"{self._memory.describe(found)}{f', as {min(near)[1]}' if near else ''}."
        if any(address in each for each in self._memory.registered):
            raise Lacking("a kernel's access to memory from cudaHostRegister", frames)
        if not self._process.is_mapped(min(near)[2] if near else address):
            return None
        given = f"a host pointer as {min(near)[1]}" if near else "memory that holds a host pointer"
        return f"{given}. A kernel cannot reach it: copy the data to memory from cudaMalloc, and pass that."


def _pointers(declared: Sequence[tuple[str, Layout]], slots: Sequence[bytes]) -> Iterator[tuple[Place, str, int, int]]:
    """Each word that may be a pointer, in a struct too: its place, name and value, and its element's size if known."""
    for slot, ((name, layout), data) in enumerate(zip(declared, slots, strict=True)):
        for at, (word,) in enumerate(struct.iter_unpack("<Q", data[: len(data) // 8 * 8])):
            if word >> addresses.SLOT_BITS:
                yield (slot, 8 * at), name, word, layout.get("target", {}).get("size", 0)
