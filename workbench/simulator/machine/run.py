"""The state of a whole launch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from workbench.compiler.model import Source
from workbench.simulator.checks import Checks
from workbench.simulator.launch import Argument, Launch
from workbench.simulator.machine.console import Console
from workbench.simulator.machine.image import Image
from workbench.simulator.machine.origins import Origins
from workbench.simulator.machine.tally import Tally
from workbench.simulator.memory import addresses
from workbench.simulator.memory.regions import Heap, Region
from workbench.simulator.memory.texture import Texture
from workbench.simulator.races.channels import Channels
from workbench.simulator.races.ordering import Ordering
from workbench.simulator.races.shadow import Shadow


class Run:
    """`regions` finds the device's memory by slot, and `pulse` is as for `Device.launch`."""

    def __init__(
        self,
        image: Image,
        source: Source,
        launch: Launch,
        checks: Checks,
        regions: Callable[[int], Region | None],
        console: Console,
        heap: Heap,
        textures: Sequence[tuple[int, Texture]],
        tally: Tally | None,
        pulse: Callable[[int, int | None], None],
    ) -> None:
        self.image, self.source, self.launch, self.checks = image, source, launch, checks
        self.console, self.heap, self.textures, self.tally, self.pulse = console, heap, textures, tally, pulse
        self.ordering = Ordering(launch, checks)
        self.origins = Origins()
        self.modelled = False
        self.ticks = 0
        self.used: dict[int, Region] = {}
        self._regions = regions

    def region(self, slot: int) -> Region | None:
        if slot not in self.used and (region := self._regions(slot)):
            self.used[slot] = region
            if region.space == "global" and self.checks.costly:
                region.channels = Channels(region.size, False, self.ordering)
                if slot != addresses.GRID_SLOT:
                    given = self.arguments_in(region)
                    read_only = bool(given) and not any(argument.written for argument in given)
                    describe = functools.partial(self.describe, region)
                    region.shadow = Shadow(region.size, self.ordering, describe, shared=False, read_only=read_only)
        return self.used.get(slot)

    def close(self) -> None:
        for region in self.used.values():
            region.shadow = region.channels = None

    def arguments_in(self, region: Region) -> list[Argument]:
        return [each for each in self.launch.arguments if 0 <= each.address - region.base <= region.size]

    def argument_at(self, region: Region, offset: int) -> Argument | None:
        given = self.arguments_in(region)
        return next((each for each in given if 0 <= region.base + offset - each.address < each.size), None)

    def describe(self, region: Region, offset: int) -> str:
        """A place in global memory, in the user's terms."""
        if argument := self.argument_at(region, offset):
            return f"{argument.name}[{(region.base + offset - argument.address) // argument.itemsize}]"
        return f"byte {offset} of {'the heap' if region.is_heap else region.name}"
