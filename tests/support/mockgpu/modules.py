"""Loaded modules, and the limits on a launch. The limits are those of sm_90 in NVIDIA's programming guide."""

import ctypes
import inspect
import math
from dataclasses import dataclass, replace

from tests.support.mockgpu import card, simulated
from tests.support.mockgpu.status import Status, require

_BLOCK, _GRID = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
_DEFAULT_SHARED, _MOST_SHARED, _RESERVED_SHARED = 48 << 10, 227 << 10, 1 << 10


@dataclass(frozen=True)
class Shape:
    grid: tuple
    block: tuple
    shared: int = 0
    cluster: tuple | None = None
    cooperative: bool = False

    @property
    def threads(self):
        return math.prod(self.grid) * math.prod(self.block)


def _build_of(cubin):
    """The simulator runs PTX, and a cubin holds none unless it has line information. But whoever loads a cubin
    has its build in hand, so that is looked for among the callers' variables."""
    frame = inspect.currentframe()
    while frame := frame.f_back:
        for value in frame.f_locals.values():
            for build in (value, inspect.getattr_static(value, "build", None)):
                if inspect.getattr_static(build, "cubin", None) is cubin:
                    return build
    raise NotImplementedError("The stand-in driver can load only the cubin of a Build that its caller holds.")


class Module:
    def __init__(self, context, memory, cubin):
        require(cubin.startswith(b"\x7fELF"), Status.INVALID_IMAGE)
        build = _build_of(cubin)
        require(build.arch.rstrip("af") == "sm_{}{}".format(*card.CAPABILITY), Status.NO_BINARY_FOR_GPU)
        if not build.ptx:
            raise NotImplementedError("The stand-in driver cannot run a module that was linked from machine code.")

        def reachable(address):
            allocation = memory.near(address)
            return allocation if allocation and allocation.context is context else None

        self.context = context
        self.loaded = True
        self.code = simulated.Code(build, reachable)
        self.functions = {entry.symbol: Function(self, entry) for entry in build.entries}
        self.variables = {
            symbol: memory.map(context, address, data)
            for symbol, address, data in self.code.variables()
            if f"\0{symbol}\0".encode() in cubin  # The assembler drops some that nothing uses.
        }


class Function:
    def __init__(self, module, entry):
        self.module = module
        self.context = module.context
        self.symbol = entry.symbol
        self.static_shared = entry.resources.shared_bytes
        self._registers = entry.resources.registers
        self._dynamic_shared = _DEFAULT_SHARED - self.static_shared
        self.large_clusters = False

    def allow_shared(self, size):
        require(0 <= size <= _MOST_SHARED - self.static_shared)
        self._dynamic_shared = size

    def blocks_per_multiprocessor(self, threads, shared):
        if shared > self._dynamic_shared:
            return 0
        warps = -(-threads // 32)
        warps_by_registers = 4 * (16384 // (-(-self._registers // 8) * 8 * 32))
        by_shared = (_MOST_SHARED + _RESERVED_SHARED) // (self.static_shared + shared + _RESERVED_SHARED)
        return min(32, min(64, warps_by_registers) // warps, by_shared)

    def checked(self, shape):
        """The shape with the cluster that the kernel declares, if the driver would accept it."""
        threads = math.prod(shape.block)
        require(all(1 <= size <= most for size, most in zip(shape.block + shape.grid, _BLOCK + _GRID, strict=True)))
        require(threads <= 1024 and shape.shared <= self._dynamic_shared)
        resident = self.blocks_per_multiprocessor(threads, shape.shared) * card.MULTIPROCESSORS
        require(resident, Status.LAUNCH_OUT_OF_RESOURCES)
        require(not shape.cooperative or math.prod(shape.grid) <= resident, Status.COOPERATIVE_LAUNCH_TOO_LARGE)
        if declared := self.module.code.kernels[self.symbol].directives.get("reqnctapercluster"):
            declared = (*declared, 1, 1)[:3]
            require(shape.cluster in (None, declared), Status.INVALID_CLUSTER_SIZE)
            shape = replace(shape, cluster=declared)
        if shape.cluster:
            whole = all(blocks % size == 0 for blocks, size in zip(shape.grid, shape.cluster, strict=True))
            most = 16 if self.large_clusters else 8
            require(whole and math.prod(shape.cluster) <= most, Status.INVALID_CLUSTER_SIZE)
        return shape

    def read_parameters(self, table):
        """Copies them out of the caller's array of pointers. The kernel says how many there are, and how large."""
        sizes = [parameter.size for parameter in self.module.code.kernels[self.symbol].parameters]
        require(table or not sizes)
        pointers = (ctypes.c_void_p * len(sizes)).from_address(table)
        require(all(pointers))
        return tuple(map(ctypes.string_at, pointers, sizes))
