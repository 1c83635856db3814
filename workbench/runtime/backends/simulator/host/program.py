"""One build's host code as it runs: calls into it, and what it asks of CUDA meanwhile."""

from __future__ import annotations

import dataclasses
import re
import signal
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.compiler import host, symbols
from workbench.compiler.bounds.message import NULL_BYTES, quote_line
from workbench.errors import DeviceFault, UnsupportedError, WorkbenchError
from workbench.runtime import host_results
from workbench.runtime.backends.simulator.host import calls
from workbench.runtime.backends.simulator.host.calls import Int, serves
from workbench.runtime.backends.simulator.host.device_calls import DeviceCalls
from workbench.runtime.backends.simulator.host.kernel_calls import KernelCalls, Launcher
from workbench.runtime.backends.simulator.host.memory import Memory, SharedMemory
from workbench.runtime.backends.simulator.host.memory_calls import MemoryCalls
from workbench.runtime.backends.simulator.host.mistakes import Lacking, Refused, Stop
from workbench.runtime.backends.simulator.host.process import Ended, Frames, Process, Request, Unmapped
from workbench.runtime.job import HostStep
from workbench.runtime.limits import round_up
from workbench.simulator import device
from workbench.simulator.memory.regions import Region

_MOST_MISTAKES = 5
_CLOCKS = re.compile(r"clock|clock_gettime|gettimeofday|omp_get_wtime|_ZNSt6chrono.*3nowEv")
_HOST_TIME = "The host's clock times the simulator here, and says nothing of a GPU's speed."
_READS_INPUT = re.compile(r"(__isoc\d+_)?scanf|_ZSt3cin")
_NO_INPUT = "The program has no input: scanf and std::cin get the end of the file."
_PACKED = "With so many managed and pinned allocations at once, the later ones had no bounds checks in kernels."
_LOST_OUTPUT = "What a kernel printed is lost, as on a GPU: main() must call cudaDeviceSynchronize() before it ends."
_UNCHECKED = " Nothing checked that: call cudaGetLastError() after a launch."


class HostProgram:
    """`loaded` is the code's PTX with its variables, and `launch` runs a kernel of it. `poll` may raise."""

    def __init__(
        self,
        step: HostStep,
        gpu: device.Device,
        loaded: device.Program,
        shared: SharedMemory,
        checked: bool,
        launch: Launcher,
        poll: Callable[[], None],
    ) -> None:
        self._code, self._gpu, self._loaded = step.code, gpu, loaded
        self._source = step.code.build.request.source
        self._process = process = Process(step.binary, self._source, shared.descriptor, poll)
        self.memory = Memory(gpu, process, shared, checked)
        self._symbols: dict[int, int] = {}
        self._variables: dict[str, Region] = {}
        major, minor = map(int, re.findall(r"\d+", step.code.build.compiler)[:2])
        self._device = DeviceCalls(process, step.code.build.arch, 1000 * major + 10 * minor, self._flush)
        kernels = KernelCalls(process, self.memory, self._device, step.code, loaded.image.module, launch, self._hold)
        memory = MemoryCalls(process, self.memory, self._symbols, self._flush, self._hold)
        self._handlers = calls.handlers(self, self._device, kernels, memory)
        self._refusals: list[Refused] = []
        self._scratch = range(0)
        self._ready: Request | None = None
        self.ended = False

    def close(self) -> None:
        self._process.close()

    def call(self, step: HostStep, slots: Sequence[bytearray], prepare: Callable[[], None]) -> Any:
        """Gives what the function returns. `prepare` is called once the process can be given memory."""
        try:
            returned = self._call(step, slots, prepare)
            if any(not refusal.seen for refusal in self._refusals):
                raise DeviceFault("")
        except WorkbenchError as error:
            raise self._explained(error) from None
        finally:
            self._process.relay()
            self._device.notes |= dict.fromkeys([_PACKED] * self.memory.packs)
            for note in self._device.notes:
                self._process.printer.note(note)
        for refusal in self._distinct():
            self._process.printer.note(self._placed(refusal.cause, refusal.frames)[0].partition("\n")[0])
        self._refusals.clear()
        self._device.notes.clear()
        return returned

    def _call(self, step: HostStep, slots: Sequence[bytearray], prepare: Callable[[], None]) -> Any:
        process, function = self._process, step.function
        try:
            self._ready = self._ready or self._serve()
            prepare()
            self._place(slots)
            process.reply(function.number)
            self._ready = self._serve()
            self._flush()
        except Ended:
            self.ended = True
            if self._gpu.take_output():
                self._device.notes[_LOST_OUTPUT] = None
            if (status := process.status()) or function.number != host.MAIN:
                raise DeviceFault(host_results.ending(function, status)) from None
            return None
        except Lacking as lack:
            raise UnsupportedError(f"{function.name}: the simulator lacks {lack.what}.") from None
        _, size = process.get(self._scratch.start, "2Q")
        data = process.read(self._scratch.start + 16, min(size, host_results.MOST_BYTES)).tobytes()
        return host_results.read(function, bool(self._ready.arguments[0]), size, data, process.read)

    def _place(self, slots: Sequence[bytearray]) -> None:
        """A table of pointers, then what they point to, in the second half of the scratch space."""
        start = self._scratch.start + len(self._scratch) // 2
        data = bytearray(8 * len(slots))
        for number, slot in enumerate(slots):
            data += bytes(round_up(len(data), 128) - len(data))
            struct.pack_into("<Q", data, 8 * number, start + len(data))
            data += slot
        if len(data) > len(self._scratch) // 2:
            raise Lacking(f"room for arguments of over {len(self._scratch) >> 11} KiB")
        self._process.write(start, bytes(data))

    def _serve(self) -> Request:
        """Answers the process until it is ready for a call."""
        while (request := self._process.request()).name != "ready":
            request = dataclasses.replace(request, name=calls.plain_name(request.name))
            subject = f"{request.name} " * request.name.startswith("cu")
            try:
                if (handler := self._handlers.get(request.name)) is None:
                    raise Lacking(request.name)
                result = handler(request) or 0
            except Refused as refusal:
                if not refusal.is_launch:
                    refusal.cause, refusal.frames = subject + refusal.cause, request.frames
                self._refusals.append(refusal.with_traceback(None))
                self._device.last_errors[request.thread], result = refusal, refusal.status
            except Stop as stop:
                text, line = self._placed(subject + stop.cause, stop.frames or request.frames)
                raise DeviceFault(text, line=line) from None
            except Unmapped as error:
                cause = f"{subject}is given the address {error.args[0]:#x}, where the host has no memory."
                text, line = self._placed(cause, request.frames)
                raise DeviceFault(text, line=line) from None
            except Lacking as lack:
                cause = f"the simulator lacks {lack.what}, so this program needs a GPU."
                raise UnsupportedError(self._placed(cause, lack.frames or request.frames)[0]) from None
            self._process.reply(result)
        return request

    def _flush(self) -> None:
        """What kernels print appears only once the host waits for them."""
        self._process.print(self._gpu.take_output())
        self.memory.settle()

    def _hold(self, address: int, writer: str) -> None:
        if not self._code.libraries:  # PyTorch's operators would be queued behind the writer.
            self.memory.hold(address, writer)

    def _placed(self, cause: str, frames: Frames) -> tuple[str, int | None]:
        line = self._process.line(frames)
        return f"{self._source.name}{f', line {line}' if line else ''}: {cause}{quote_line(self._source, line)}", line

    def _distinct(self) -> list[Refused]:
        """A loop repeats its mistake."""
        first: dict[Frames, Refused] = {}
        for refusal in self._refusals:
            first.setdefault(refusal.frames, refusal)
        return list(first.values())[:_MOST_MISTAKES]

    def _explained(self, error: WorkbenchError) -> WorkbenchError:
        """The mistakes in their order, since a later one often follows from the first."""
        causes = [
            (each.cause + _UNCHECKED * (each.is_launch and not each.seen), each.frames) for each in self._distinct()
        ]
        placed = [self._placed(*each) for each in [*causes, *filter(None, [vars(error).pop("host", None)])]]
        error.args = ("\n".join(filter(None, [*(text for text, _ in placed), str(error)])),)
        if placed and hasattr(error, "line"):
            error.line = placed[0][1]
        self._process.relay()
        self._process.printer.write(self._gpu.take_output().encode())
        return error

    @serves("start")
    def start(self, call: Request, first: int, last: int, scratch: int, size: int, entry_point: int) -> None:
        self._process.text, self._scratch = range(first, last), range(scratch, scratch + size)
        self._device.entry_point = entry_point
        if any(map(_CLOCKS.fullmatch, self._code.imports)) and not self._code.libraries:
            self._device.notes[_HOST_TIME] = None
        if any(map(_READS_INPUT.fullmatch, self._code.imports)):
            self._device.notes[_NO_INPUT] = None

    @serves("__cudaRegisterFatBinary", "__cudaInitModule")
    def register_module(self, call: Request) -> int:
        return 1

    @serves("__cudaRegisterFatBinaryEnd", "__cudaUnregisterFatBinary")
    def finish_module(self, call: Request) -> None:
        """Nothing was loaded."""

    @serves("__cudaRegisterVar", "__cudaRegisterManagedVar")
    def register_variable(
        self, call: Request, module: int, stand_in: int, _: int, name: int, __: Int, size: int
    ) -> None:
        if (region := self._loaded.variable(symbol := self._process.string(name))) is None:
            return
        self._variables[symbol] = region
        self._symbols[stand_in] = self.memory.adopt("variable", region, symbols.array_name(symbol)).address
        if "Managed" in call.name:  # The host reaches it through a pointer, and both share the bytes.
            mapped = self._gpu.region(address := self.memory.allocate("managed", region.size, ()))
            mapped.data[:] = region.data
            self._loaded.move_variable(symbol, mapped.data)
            self._symbols[address] = address
            self._process.put(stand_in, "Q", address)

    @serves("cudaDeviceReset")
    def reset(self, call: Request) -> None:
        self._flush()
        self.memory.reset(call.frames)
        for symbol, region in self._variables.items():
            region.data[:] = np.frombuffer(self._loaded.initial(symbol), np.uint8)

    @serves("free")
    def free(self, call: Request, address: int) -> None:
        if found := self.memory.at(address):
            fix = "cudaFreeHost" if found.kind == "pinned" else "cudaFree"
            raise Stop(f"free or delete is given {self.memory.describe(found)}. What CUDA gave goes back by {fix}.")

    @serves("signal")
    def crash(self, call: Request, number: Int, addressless: Int, address: int, state: int, size: int) -> None:
        registers = self._process.get(state, f"{size // 8}Q")
        # The instruction that faulted is no return address, and has its own line.
        frames = tuple(frame + (frame in registers) for frame in call.frames)
        if writer := self.memory.pending(address):
            cause = f"on a GPU, {writer} may still be writing this memory. Wait first, as with cudaDeviceSynchronize()."
            self._device.notes[self._placed(cause, frames)[0].partition("\n")[0]] = None
            return self.memory.settle()
        if int(number) not in (signal.SIGSEGV, signal.SIGBUS):
            raise Stop(f"the host code ended on signal {number} ({signal.strsignal(number)}).", frames)
        # x86 does not tell an address that no process could map. One of the registers holds it.
        suspects = filter(None, map(self.memory.at, registers if addressless else [address]))
        if found := next((each for each in suspects if not (addressless and each.mapped)), None):
            cause = f"the host reads or writes {self.memory.describe(found)}."
            if found.freed is None:
                outside = "It is past the end." if found.mapped else "Only kernels can: copy it with cudaMemcpy."
                cause += f" {outside}"
        elif addressless or address >= NULL_BYTES:
            cause = "the host code crashed on a bad address. An array on its stack may also be too large."
        else:
            cause = "the host code reads or writes through a null pointer."
        raise Stop(cause, frames)
