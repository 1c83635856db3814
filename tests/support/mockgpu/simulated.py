"""All use of the simulator: its address space, a module's PTX, and a launch that ends as it would on a card."""

import itertools
import os
import re

from tests.support.mockgpu.status import Failure, Status
from workbench.errors import DeviceFault, OutOfBoundsError
from workbench.simulator.device import Device, Program
from workbench.simulator.launch import Launch
from workbench.simulator.memory import addresses
from workbench.simulator.memory.regions import Region

LOWEST_ADDRESS = 1 << 48
_FAULTS = {
    "Assertion": Status.ASSERT,
    "misaligned": Status.MISALIGNED_ADDRESS,
    "stack overflow": Status.HARDWARE_STACK_ERROR,
}


def slot_of(address):
    return address >> addresses.SLOT_BITS


def buffer_addresses():
    """Endless. They are seven slots apart, so that an index that is a power of two reaches no other buffer."""
    slots = range(slot_of(LOWEST_ADDRESS), addresses.FIRST_VARIABLE_SLOT, 7)
    return itertools.cycle(map(addresses.slot_base, slots))


class Code(Program):
    """A module's PTX. `find` gives the allocation near an address, if the module's card can reach one."""

    _variables_placed = 0

    def __init__(self, build, find):
        # The simulator places each module's variables from one address. Unused ones ahead of them keep modules apart.
        count = Code._variables_placed if re.search(r"\.(global|const) ", build.ptx) else 0
        padding = "".join(f" .global .u8 __padding{number};" for number in range(count))
        super().__init__(build.ptx.replace(".address_size 64", f".address_size 64{padding}", 1), build.request.source)
        self._slots_owned = list(self.image.variables)[count:]
        Code._variables_placed += len(self._slots_owned)
        self.kernels = self.image.module.kernels
        self._find = find
        self.touched = {}

    def variables(self):
        """Each one's symbol, address and bytes."""
        for slot in self._slots_owned:
            region = super().region(slot)
            yield self.image.variables[slot].name, region.base, region.data

    def region(self, slot):
        if slot in self._slots_owned:
            return super().region(slot)
        if slot not in self.touched and (allocation := self._find(addresses.slot_base(slot))):
            self.touched[slot] = Region("global", "an array", allocation.address, allocation.data)
        return self.touched.get(slot)


class Processor:
    """What runs a context's kernels. As the driver does, it prints to the process's file descriptors."""

    def __init__(self):
        self._device = Device()
        self._printed = 0

    def run(self, code, symbol, shape, parameters, static_shared):
        """Returns the address and size of each allocation that the kernel used."""
        launch = Launch(
            symbol,
            symbol,
            shape.grid,
            shape.block,
            parameters,
            static_shared=static_shared,
            dynamic_shared=shape.shared,
            cluster=shape.cluster,
            cooperative=shape.cooperative,
        )
        try:
            self._device.launch(code, launch)
            return [(region.base, region.size) for region in code.touched.values()]
        except OutOfBoundsError as error:
            raise Failure(Status.ILLEGAL_ADDRESS) from error
        except DeviceFault as error:
            reason = str(error).splitlines()[0]
            os.write(2, f"{reason}\n".encode())  # A card says this only for an assert, and finds no races at all.
            status = next((status for words, status in _FAULTS.items() if words in reason), Status.LAUNCH_FAILED)
            raise Failure(status) from error
        finally:
            code.touched.clear()
            output = self._device.output
            os.write(1, output[self._printed :].encode())
            self._printed = len(output)
