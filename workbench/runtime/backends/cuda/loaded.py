"""A build loaded on a GPU, and the launch of its kernels."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import cupy
import numpy as np

from workbench import worker
from workbench.compiler.model import Entry
from workbench.errors import LaunchError
from workbench.runtime.backends.cuda import driver
from workbench.runtime.backends.cuda.cards import Card
from workbench.runtime.interop import streams
from workbench.runtime.interop.contexts import on_gpu
from workbench.runtime.job import Program
from workbench.runtime.limits import FREE_SHARED
from workbench.runtime.shape import PORTABLE_CLUSTER, Dim3, Shape

_DEFAULT_STACK = 1024
_HAS_FUNC_LOAD = 12040


class Launcher(Protocol):
    def __call__(self, stream: int, table: int, grid: Dim3 = ...) -> None:
        """`table` is the address of a `ParameterTable`. Another `grid` than the shape's is not checked."""


class ParameterTable:
    """Parameters as the driver takes them: `address` is that of an array of pointers into `memory`."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.memory = ctypes.create_string_buffer(sum(sizes) + 1)
        starts = (ctypes.addressof(self.memory) + sum(sizes[:slot]) for slot in range(len(sizes)))
        self._pointers = (ctypes.c_void_p * max(len(sizes), 1))(*starts)
        self.address = ctypes.addressof(self._pointers)

    @classmethod
    def holding(cls, slots: Sequence[bytes | bytearray]) -> ParameterTable:
        table = cls([len(slot) for slot in slots])
        table.memory.raw = b"".join(slots)
        return table


@contextlib.contextmanager
def on_card(card: Card, subject: str) -> Iterator[None]:
    """Makes the card's primary context current for the block, and turns CUDA's errors into ours."""
    # A worker serves one card, and frees memory between calls too: with no context current, that would wake GPU 0.
    with driver.explained(subject), on_gpu(card.index, stay=worker.in_worker()):
        yield


def set_stack_limit(wanted: int, *, exact: bool) -> None:
    """With `exact`, 0 restores the driver's default; otherwise the limit is only ever raised."""
    runtime = cupy.cuda.runtime
    if wanted or exact:
        wanted, present = wanted or _DEFAULT_STACK, runtime.deviceGetLimit(runtime.cudaLimitStackSize)
        if wanted > present or (exact and wanted != present):
            runtime.deviceSetLimit(runtime.cudaLimitStackSize, wanted)


def _unload(context: Any, handle: Any) -> None:
    # Statuses are ignored: after a fault nothing can be unloaded, and nothing needs to be.
    cuda = driver.api()
    if not cuda.cuCtxPushCurrent(context)[0]:
        cuda.cuCtxSynchronize()  # A kernel of this module may still be running.
        cuda.cuModuleUnload(handle)
        cuda.cuCtxPopCurrent()


class Variables:
    """A copy of a program's variables on a card. `places` has the address and the size of each, by symbol."""

    def __init__(self, card: Card, places: Mapping[str, tuple[int, int]]) -> None:
        self.card, self.places = card, places
        self.initial = self._read_variables()

    def _read_variables(self) -> dict[str, bytes]:
        device = self.card.index
        return {symbol: streams.download(device, [], *place).tobytes() for symbol, place in self.places.items()}

    def changed_variables(self) -> dict[str, bytes]:
        """By symbol, the variables that now differ from what the source says."""
        return {symbol: now for symbol, now in self._read_variables().items() if now != self.initial[symbol]}

    def set_variables(self, changed: Mapping[str, bytes]) -> None:
        """Those not in `changed` go back to what the source says."""
        for symbol, (address, _) in self.places.items():
            data = np.frombuffer(changed.get(symbol, self.initial[symbol]), np.uint8)
            streams.upload(self.card.index, [], address, data)


class Loaded(Variables):
    """Needs the card's context to be current. The module is unloaded when this object is collected."""

    def __init__(self, program: Program, card: Card) -> None:
        build = program.build
        driver.api()
        start = time.perf_counter()
        self._handle = driver.call("cuModuleLoadData", build.cubin)
        weakref.finalize(self, _unload, driver.call("cuCtxGetCurrent"), self._handle).atexit = False
        self._functions = {entry.symbol: self._resolve(entry.symbol) for entry in build.entries}
        self.seconds = time.perf_counter() - start
        self._shared_allowed: dict[str, int] = {}
        found = ((variable, self.locate(variable.symbol)) for variable in program.variables)
        super().__init__(card, {v.symbol: (address, v.size) for v, address in found if address is not None})

    def _resolve(self, symbol: str) -> Any:
        function = driver.call("cuModuleGetFunction", self._handle, symbol.encode())
        # Lazy loading would move this cost to the first launch. Older drivers load a function as they hand it out.
        if driver.call("cuDriverGetVersion") >= _HAS_FUNC_LOAD:
            driver.call("cuFuncLoad", function)
        return function

    def locate(self, symbol: str) -> int | None:
        """A variable's device address, or None if the assembler dropped it as unused."""
        status, address, _ = driver.api().cuModuleGetGlobal(self._handle, symbol.encode())
        if status == driver.api().CUresult.CUDA_ERROR_NOT_FOUND:
            return None
        if status:
            raise driver.DriverError(f"cuModuleGetGlobal failed with {driver.describe(status)}.", int(status))
        return int(address)

    def wait(self) -> None:
        """Waits for the whole card, since a launch on any stream may be using the variables."""
        with on_gpu(self.card.index):
            cupy.cuda.runtime.deviceSynchronize()

    def blocks_per_multiprocessor(self, entry: Entry, threads: int, shared: int) -> int:
        function = self._functions[entry.symbol]
        self._allow_shared(entry, shared)
        return int(driver.call("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, shared))

    def _set(self, entry: Entry, attribute: str, value: int) -> None:
        key = getattr(driver.api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{attribute}")
        driver.call("cuFuncSetAttribute", self._functions[entry.symbol], key, value)

    def _allow_shared(self, entry: Entry, shared: int) -> None:
        if shared > self._shared_allowed.get(entry.symbol, FREE_SHARED - entry.resources.shared_bytes):
            self._set(entry, "MAX_DYNAMIC_SHARED_SIZE_BYTES", shared)
            self._shared_allowed[entry.symbol] = shared

    def launcher(self, entry: Entry, shape: Shape) -> Launcher:
        """Does once whatever the shape needs, so that each launch is a single call."""
        self._allow_shared(entry, shape.shared)
        if shape.cooperative:
            most = self.blocks_per_multiprocessor(entry, shape.threads, shape.shared) * self.card.multiprocessors
            if shape.blocks > most:
                raise LaunchError(
                    f"{entry.name}: a cooperative launch needs all its blocks resident at once. "
                    f"{self.card.name} holds {most} of these, and the grid has {shape.blocks}."
                )
        if shape.cluster and math.prod(shape.cluster) > PORTABLE_CLUSTER:
            self._set(entry, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
        if shape.cluster or shape.cooperative or shape.overlapping:
            return self._extended_launcher(entry, shape)
        launch_kernel, function = cupy.cuda.driver.launchKernel, int(self._functions[entry.symbol])
        (block_x, block_y, block_z), shared = shape.block, shape.shared

        def launch(stream: int, table: int, grid: Dim3 = shape.grid) -> None:
            x, y, z = grid
            launch_kernel(function, x, y, z, block_x, block_y, block_z, shared, stream, table, 0)

        return launch

    def _extended_launcher(self, entry: Entry, shape: Shape) -> Launcher:
        """CuPy has no call that takes launch attributes."""
        cuda = driver.api()
        attributes = []
        if shape.cluster:
            attributes.append(cluster := cuda.CUlaunchAttribute())
            cluster.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            size = cluster.value.clusterDim
            size.x, size.y, size.z = shape.cluster
        if shape.cooperative:
            attributes.append(cooperative := cuda.CUlaunchAttribute())
            cooperative.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
            cooperative.value.cooperative = 1
        if shape.overlapping:
            attributes.append(overlapping := cuda.CUlaunchAttribute())
            overlapping.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            overlapping.value.programmaticStreamSerializationAllowed = 1
        function = self._functions[entry.symbol]

        @functools.lru_cache(maxsize=16)  # To fill one in takes as long as a launch.
        def configured(stream: int, grid: Dim3) -> Any:
            config = cuda.CUlaunchConfig()
            config.gridDimX, config.gridDimY, config.gridDimZ = grid
            config.blockDimX, config.blockDimY, config.blockDimZ = shape.block
            config.sharedMemBytes = shape.shared
            config.hStream = cuda.CUstream(stream)
            config.attrs, config.numAttrs = attributes, len(attributes)
            return config

        def launch(stream: int, table: int, grid: Dim3 = shape.grid) -> None:
            driver.call("cuLaunchKernelEx", configured(stream, grid), function, table, 0)

        return launch
