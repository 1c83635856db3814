"""The simulated GPU: memory that lasts from one launch to the next, and launches cut into batches."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from workbench import ptx
from workbench.compiler.cpp.unit import file_name
from workbench.compiler.model import Source
from workbench.compiler.symbols import array_name, demangle
from workbench.errors import LaunchError, UnsupportedError
from workbench.simulator.checks import Checks
from workbench.simulator.counts import LineCounts
from workbench.simulator.decoding.symbol_table import parameter_offsets
from workbench.simulator.execution.code import DecodedImage
from workbench.simulator.execution.scheduler import Scheduler
from workbench.simulator.launch import Argument, Launch
from workbench.simulator.machine.batch import Batch
from workbench.simulator.machine.console import Console
from workbench.simulator.machine.run import Run
from workbench.simulator.machine.tally import Tally
from workbench.simulator.memory import addresses
from workbench.simulator.memory.definedness import Definedness
from workbench.simulator.memory.regions import Heap, Region
from workbench.simulator.memory.texture import Texture
from workbench.simulator.values import Array

__all__ = ["Argument", "Checks", "Device", "Launch", "Program"]

# Enough threads to hide the interpreter's cost, and few enough for a register to stay in the CPU's cache.
BATCH_THREADS = 1 << 15
BATCH_BYTES = 128 << 20
# What an H100 holds at once.
COOPERATIVE_THREADS = 132 * 2048
COOPERATIVE_SHARED_BYTES = 132 * 228 << 10

_SHADOW_FACTOR = 8  # Shared memory with its stamps, over shared memory alone.
_STAMP_BYTES = 8  # For each element of an array that is written.
_RECURSION_BYTES = 32 << 10  # What a thread is assumed to need where the depth of calls is not known.
_image_of = functools.lru_cache(maxsize=16)(DecodedImage)

# Once it has freed so large a block, glibc keeps smaller ones. Otherwise each register's pages would be mapped anew.
np.empty(30 << 20, np.uint8)


class Program:
    """A PTX module with its variables. `source` is the text whose lines errors and counts refer to."""

    def __init__(self, text: str, source: Source, values: Mapping[str, bytes] | None = None) -> None:
        self.image = _image_of(text, file_name(source.name))
        self.source = source
        self._values = values or {}
        self._regions: dict[int, Region] = {}
        self._shared: dict[str, tuple[Region, Region]] = {}
        self._slots = {variable.name: slot for slot, variable in self.image.variables.items()}

    def region(self, slot: int) -> Region | None:
        if slot not in self._regions and (variable := self.image.variables.get(slot)):
            given = self._values.get(variable.name)
            data = self.image.initial_bytes(variable) if given is None else np.frombuffer(given, np.uint8).copy()
            self._regions[slot] = Region(variable.space, array_name(variable.name), addresses.slot_base(slot), data)
        return self._regions.get(slot)

    def variable(self, symbol: str) -> Region | None:
        return self.region(self._slots[symbol]) if symbol in self._slots else None

    def move_variable(self, symbol: str, data: Array) -> None:
        """From now on it is these bytes, here and in the programs that share it."""
        for region in self._shared.get(symbol) or filter(None, [self.variable(symbol)]):
            region.move(data)

    def share_variables(self, other: Program, theirs: Mapping[str, str]) -> None:
        """With another build of one source, whose symbols `theirs` has by name. That of a `static` may differ."""
        for symbol in self._slots.keys() - self._shared.keys():
            if (name := demangle(symbol)) in theirs:
                own, shared = self.variable(symbol), other.variable(theirs[name])
                if own and shared and own.size == shared.size:
                    own.move(shared.data)
                    self._shared[symbol] = own, shared

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._slots

    def initial(self, symbol: str) -> bytes:
        return self.image.initial_bytes(self.image.variables[self._slots[symbol]]).tobytes()

    def current(self, symbol: str) -> bytes | None:
        """None for a variable that was neither given a value nor used."""
        region = self._regions.get(self._slots.get(symbol, 0))
        return region.data.tobytes() if region else self._values.get(symbol)


class Device:
    def __init__(self, *, counting: bool = False) -> None:
        self._regions: dict[int, Region] = {}
        self._buffers = 0
        self._console = Console()
        self._heap = Heap()
        self._textures: list[tuple[int, Texture]] = []
        self._counting = counting
        self._tallies: dict[Source, Tally] = {}
        self.modelled = False  # An instruction has run whose exact result NVIDIA does not define.

    @property
    def output(self) -> str:
        return self._console.text()

    def take_output(self) -> str:
        """What has been printed since the last time."""
        text, self._console = self.output, Console()
        return text

    @property
    def counts(self) -> dict[Source, tuple[LineCounts, ...]]:
        """By the source whose lines they are."""
        return {source: tally.counts() for source, tally in self._tallies.items()}

    def attach(self, data: Array, *, defined: bool = True, slot: int | None = None) -> int:
        """Makes these bytes global memory, which kernels change in place, and gives their address."""
        if slot is None:
            self._buffers += 1
            slot = addresses.FIRST_BUFFER_SLOT + self._buffers
        address = self._map(slot, "global", "an array", data)
        if not defined:
            definedness = self._regions[slot].definedness = Definedness(addresses.round_up(len(data), 32), defers=True)
            definedness.defined[len(data) :] = 0xFF
        return address

    def detach(self, address: int) -> None:
        del self._regions[address >> addresses.SLOT_BITS]

    def __contains__(self, address: int) -> bool:
        return address >> addresses.SLOT_BITS in self._regions

    def region(self, address: int) -> Region:
        return self._regions[address >> addresses.SLOT_BITS]

    def bind(self, address: int, texture: Texture) -> int:
        """Makes a texture object, and gives its handle."""
        self._textures.append((address, texture))
        return len(self._textures)

    def _map(self, slot: int, space: str, name: str, data: Array) -> int:
        self._regions[slot] = Region(space, name, addresses.slot_base(slot), data)
        return addresses.slot_base(slot)

    def launch(
        self,
        program: Program,
        launch: Launch,
        pulse: Callable[[int, int | None], None] = lambda *_: None,
        *,
        checks: Checks | None = None,
        blocks: range | None = None,
        tally: Tally | None = None,
    ) -> None:
        """Runs the kernel to its end. `pulse` often gets the number of finished blocks and the line, and may raise.

        A profile runs only some `blocks`, in whole clusters, and counts them in a `tally` of its own.
        """
        image = program.image
        if launch.symbol not in image.module.kernels:
            raise UnsupportedError(f"{launch.name} was linked from machine code, and the simulator runs only PTX.")
        offsets = parameter_offsets(image.module.kernels[launch.symbol])
        parameters = np.zeros(offsets[-1], np.uint8)
        for offset, data in zip(offsets, launch.parameters, strict=False):
            parameters[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
        self._map(addresses.PARAMETER_SLOT, "param", "parameters", parameters)
        self._map(addresses.GRID_SLOT, "global", "the grid's barrier", np.zeros(64, np.uint8))

        def regions(slot: int) -> Region | None:
            return self._heap.region if slot == addresses.HEAP_SLOT else self._regions.get(slot) or program.region(slot)

        if self._counting:
            tally = self._tallies.setdefault(program.source, Tally())
        checks = checks or Checks(launch.name, "auto")
        written = {each.address: each.size // each.itemsize for each in launch.arguments if each.written}
        checks.require_room(_STAMP_BYTES * sum(written.values()))
        run = Run(
            image, program.source, launch, checks, regions, self._console, self._heap, self._textures, tally, pulse
        )
        blocks = blocks or range(math.prod(launch.grid))
        with np.errstate(all="ignore"), contextlib.closing(run):
            step = _blocks_a_batch(image, launch)
            for first in blocks[::step]:
                Scheduler(image, Batch(run, first, min(step, blocks.stop - first))).run()
        self.modelled |= run.modelled


def _callees(image: DecodedImage, function: ptx.Function) -> set[str] | None:
    """None if it calls through a pointer."""
    calls = [instruction for instruction in function.instructions() if instruction.opcode == "call"]
    names = {next(o.name for o in call.operands if isinstance(o, ptx.Name)) for call in calls}
    return names if names <= image.module.functions.keys() else None


def _thread_bytes(image: DecodedImage, name: str, known: dict[str, int]) -> int:
    """What a thread's registers and stack may come to, along the deepest chain of calls."""
    function = image.module.functions[name]
    if name not in known and function.body:
        known[name] = _RECURSION_BYTES  # The estimate for a recursive call.
        code, callees = image.code(name), _callees(image, function)
        deeper = [_RECURSION_BYTES] if callees is None else [_thread_bytes(image, other, known) for other in callees]
        known[name] = 8 * code.kept_registers + code.frame_bytes + max(deeper, default=0)
    return known.get(name, 0)


def _blocks_a_batch(image: DecodedImage, launch: Launch) -> int:
    threads, blocks = launch.stride, math.prod(launch.grid)
    shared = launch.static_shared + launch.dynamic_shared
    if launch.cooperative:
        if blocks > (most := min(COOPERATIVE_THREADS // threads, COOPERATIVE_SHARED_BYTES // max(shared, 1))):
            raise LaunchError(
                f"{launch.name}: a cooperative launch needs all its blocks at once, and the simulator holds "
                f"{most} of this size, not {blocks}."
            )
        return blocks
    needs = threads * _thread_bytes(image, launch.symbol, {}) + _SHADOW_FACTOR * shared
    cluster = math.prod(launch.cluster or (1,))
    return max(min(BATCH_THREADS // threads, BATCH_BYTES // max(needs, 1)) // cluster, 1) * cluster
