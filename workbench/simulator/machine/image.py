"""A PTX module as the simulator sees it: an address for every symbol."""

from __future__ import annotations

import re
import struct

import numpy as np

from workbench import ptx
from workbench.errors import UnsupportedError
from workbench.simulator.machine import shared_layout
from workbench.simulator.memory import addresses
from workbench.simulator.values import Array, literal

_TOOLKIT_HEADER = re.compile(r"(^|/)(cub|thrust|cuda|cooperative_groups)/(.*/)?(block|warp|agent|details?|__\w+)/")


class Image:
    """Addresses depend on the text alone, so decoded code and stored pointers hold from one launch to the next."""

    def __init__(self, text: str, file_name: str) -> None:
        self.module = module = ptx.parse(text)
        self.file_name = file_name
        self.functions = list(module.functions.values())
        self.variables: dict[int, ptx.Variable] = {}  # Global and constant ones, by slot.
        self.shared: dict[int, ptx.Variable] = {}
        self._places: dict[tuple[str, ptx.Span], int] = {}
        self._numbers = {function.name: number for number, function in enumerate(self.functions)}
        self.toolkit_files = {number for number, path in module.files.items() if _TOOLKIT_HEADER.search(path)}
        self.has_atomics = bool(re.search(r"\b(atom|red)\.", text))
        self.has_cluster_barrier = "barrier.cluster" in text
        self.shared_bases: dict[int, int] = {}  # By slot.
        self._compact = shared_layout.offsets(module) if "wgmma.mma_async" in text else {}
        inner = (statement for function in self.functions if function.body for statement in function.body.walk())
        for variable in (*module.variables.values(), *inner):
            if isinstance(variable, ptx.Variable):
                self._place(variable)

    def _place(self, variable: ptx.Variable) -> None:
        if variable.space == "shared" and variable.linkage == "extern" and not variable.size:
            address = self._place_shared(addresses.DYNAMIC_SHARED_SLOT, None)
        elif variable.space == "shared":
            self.shared[slot := addresses.DYNAMIC_SHARED_SLOT + 1 + len(self.shared)] = variable
            address = self._place_shared(slot, (variable.name, variable.span))
        elif variable.space in ("global", "const") and variable.linkage != "extern":
            self.variables[slot := addresses.FIRST_VARIABLE_SLOT + len(self.variables)] = variable
            address = addresses.slot_base(slot)
        else:
            return
        self._places[variable.name, variable.span] = address

    def _place_shared(self, slot: int, key: shared_layout.Key) -> int:
        return self.shared_bases.setdefault(slot, self._compact.get(key, addresses.shared_base(slot)))

    def shared_slot(self, kernel: str, address: int) -> int:
        """Of the array that a shared address is in or next to."""
        if not self._compact or not 0 <= address < shared_layout.DESCRIPTOR_REACH:
            return address >> addresses.SHARED_SLOT_BITS
        arrays = shared_layout.arrays_of(self.module, kernel)
        slots = [slot for slot, each in self.shared.items() if each in arrays]
        slots += [addresses.DYNAMIC_SHARED_SLOT] * shared_layout.has_dynamic(self.module, kernel)
        below = [slot for slot in slots if self.shared_bases[slot] - shared_layout.GAP // 2 <= address]
        return max(below, key=self.shared_bases.__getitem__, default=addresses.RESERVED_SHARED_SLOT)

    def place_of(self, variable: ptx.Variable) -> int | None:
        return self._places.get((variable.name, variable.span))

    def dynamic_shared_name(self, kernel: str) -> str:
        """All `extern __shared__` arrays are the same memory. This is the first name that the kernel has for it."""
        used = (item for item in self.module.reachable(self.module.kernels[kernel]) if isinstance(item, ptx.Variable))
        return next((variable.name for variable in used if variable.space == "shared" and not variable.size), "shared")

    def address_of(self, name: str) -> int | None:
        """Of a function, or of a variable outside any function."""
        name = self.module.aliases.get(name, name)
        if name in self._numbers:
            return addresses.FUNCTIONS + self._numbers[name]
        return self.place_of(self.module.variables[name]) if name in self.module.variables else None

    def initial_bytes(self, variable: ptx.Variable) -> Array:
        data = np.zeros(variable.size, np.uint8)
        width = ptx.TYPE_BYTES[variable.type]
        items = b"".join(self._constant(value, variable.type, width) for value in variable.initialiser or ())
        data[: len(items)] = np.frombuffer(items, np.uint8)
        return data

    def _constant(self, value: ptx.Constant, type_name: str, width: int) -> bytes:
        if isinstance(value, ptx.Integer) and type_name[0] != "f":
            return (value.value % (1 << 8 * width)).to_bytes(width, "little")
        if not isinstance(value, ptx.Reference):
            return literal(value, type_name).tobytes()
        if (address := self.address_of(value.name)) is None:
            raise UnsupportedError(f"The simulator has no definition of {value.name}, which an initialiser names.")
        address += value.offset + (addresses.SHARED if value.generic and address < 1 << 32 else 0)
        if value.mask:
            address = (address & value.mask) // (value.mask & -value.mask)
        return struct.pack("<Q", address)[:width]
