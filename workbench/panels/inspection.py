"""One build, with what has been learnt about it so far, and its kernels as a panel shows them."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench import compiler
from workbench.compiler import frontends
from workbench.compiler.model import Resources
from workbench.errors import WorkbenchError
from workbench.panels import machine, units
from workbench.panels.code import diff, listings
from workbench.panels.code.listings import Row
from workbench.panels.payload import Bar, Fact, KernelView, Pane
from workbench.panels.running import Run
from workbench.panels.state import describe
from workbench.runtime import Kernel, Module, limits
from workbench.runtime.limits import WARP, round_up

_BLOCKS = range(32, 1025, 32)
_ASSUMED_BLOCK = 256

# nvdisasm's time for live registers grows with the square of a kernel's length: half a minute at 20,000 rows.
_SMALL_CUBIN = 256 * 1024
_MOST_ROWS_WITH_LIVE_REGISTERS = 10_000

Rows = tuple[Row, ...]


def family(name: str) -> str:
    """`scale`, of `scale<float, 4>`."""
    return name.partition("<")[0]


def _slots(kernels: Mapping[str, Kernel], typed: Sequence[str]) -> dict[str, str]:
    """Names that no knob changes: an instantiation as it was typed, or else its place among its template's."""
    places: Counter[str] = Counter()
    slots = {}
    for name, kernel in kernels.items():
        places[family(name)] += 1
        numbered = family(name) + f" {places[family(name)]}" * (places[family(name)] > 1)
        slots[name] = next((each for each in typed if each in (name, *kernel.entry.aliases)), numbered)
    return slots


@functools.lru_cache(maxsize=1024)
def _occupancy_bars(arch: str, used: Resources, most: int | None, block: int, shared: int) -> tuple[Bar, ...]:
    found = (limits.occupancy(arch, used, threads, shared, most) for threads in _BLOCKS)
    return tuple(Bar(str(o.block), round(100 * o.fraction), o.limiter, o.block == round_up(block, WARP)) for o in found)


class Inspection:
    """The cheap parts are read at once. The panel's queues fill in `sass` and `run` later.

    `ready` is the same build, made and disassembled ahead.
    """

    def __init__(self, module: Module, names: tuple[str, ...] | None = None, ready: Inspection | None = None) -> None:
        self.module = module
        typed = module.typed  # A Python kernel's module moves on to a new build when it meets new types.
        self.build = typed.build
        self.kernels = {name: k for name, k in typed.kernels.items() if names is None or name in names}
        self.waiting = {name: why for name, why in self.build.waiting.items() if names is None or name in names}
        self.slots = _slots(self.kernels, self.build.request.instantiate)
        self.ptx: Mapping[str, Rows] = ready.ptx if ready else {name: self._read_ptx(name) for name in self.kernels}
        self.sass: Mapping[str, Rows] | None = ready.sass if ready else None
        self.sass_problem = ""
        source = self.build.request.source
        self.source_rows = listings.source_rows(source)
        self.source = Pane("Source", frontends.named(source.language).syntax, listings.encode(self.source_rows))
        self.stages = {
            name: {title: listings.generated_rows(lines) for title, lines in self.build.stages.get(name, {}).items()}
            for name in self.kernels
        }
        self.run: Run | None = None
        self._ahead_seconds = ready.build.timings.compile if ready else None
        self._panes: dict[tuple[str, str], tuple[Rows, Rows | None, Pane, tuple[Bar, ...]]] = {}

    @property
    def measured(self) -> bool:
        return self.run is not None and self.run.done

    @property
    def shapes(self) -> Mapping[str, tuple[int, int]]:
        return self.run.shapes if self.run else {}

    def _read_ptx(self, name: str) -> Rows:
        return listings.assembly_rows(compiler.ptx_listing(self.build, self.kernels[name].entry), "ptx")

    def disassemble(self, changed: Callable[[], None]) -> None:
        """Large code is shown first without its live registers, and very large code goes without them."""
        small = all(len(self.build.of(kernel.entry).cubin) <= _SMALL_CUBIN for kernel in self.kernels.values())
        self._read_sass(live_registers=small)
        changed()
        if not small and self.sass and max(map(len, self.sass.values())) <= _MOST_ROWS_WITH_LIVE_REGISTERS:
            self._read_sass(live_registers=True)
            changed()

    def _read_sass(self, *, live_registers: bool) -> None:
        try:
            self.sass = {
                name: listings.assembly_rows(
                    compiler.sass_listing(self.build, kernel.entry, live_registers=live_registers), "sass"
                )
                for name, kernel in self.kernels.items()
            }
        except WorkbenchError as error:
            self.sass_problem, self.sass = describe(error), {}

    def view(self, name: str, pin: Inspection | None = None, other: str | None = None, source: int = 0) -> KernelView:
        """`other` is the kernel of `pin` to compare it with."""
        if name in self.waiting:
            return KernelView(name, source, (), (Pane("PTX", "ptx", None, self.waiting[name]),), slot=name)
        old_stages = pin.stages[other] if pin and other else {}
        old_ptx = pin.ptx[other] if pin and other else None
        old_sass = pin.sass.get(other) if pin and other and pin.sass else None
        panes = [
            self._pane(name, title, "cuda" if title == "C++" else "ir", rows, old_stages.get(title))[0]
            for title, rows in self.stages[name].items()
        ]
        panes.append(self._pane(name, "PTX", "ptx", self.ptx[name], old_ptx)[0])
        sass, mix = Pane("SASS", "sass", None, self.sass_problem), tuple[Bar, ...]()
        if self.sass and name in self.sass:
            sass, mix = self._pane(name, "SASS", "sass", self.sass[name], old_sass)
        facts = (*self._resources(name, pin, other), self._occupancy(name, pin, other), *self._times())
        entry = self.kernels[name].entry
        bars: tuple[Bar, ...] = ()
        if not entry.managed_shared:  # Else the block is the compiler's choice too, and another would be other code.
            bars = _occupancy_bars(self.build.arch, entry.resources, entry.max_threads, *self._shape(name))
        return KernelView(name, source, facts, (*panes, sass), mix, bars, self.slots[name])

    def _pane(
        self, name: str, title: str, language: Any, rows: Rows, pinned: Rows | None
    ) -> tuple[Pane, tuple[Bar, ...]]:
        """With its instruction mix. Kept until either listing changes: a panel composes many payloads of one build."""
        kept = self._panes.get((name, title))
        if kept is None or kept[0] is not rows or kept[1] is not pinned:
            encoded = listings.encode(rows if pinned is None else diff.merge(pinned, rows))
            pane = Pane(title, language, encoded, compared=pinned is not None)
            kept = self._panes[name, title] = rows, pinned, pane, listings.mix(rows, pinned)
        return kept[2:]

    def _resources(self, name: str, pin: Inspection | None, other: str | None) -> tuple[Fact, ...]:
        now = self.kernels[name].resources
        old = pin.kernels[other].resources if pin and other else now
        spills, old_spills = now.spill_stores + now.spill_loads, old.spill_stores + old.spill_loads
        spilled = f"{now.spill_stores:,} stored, {now.spill_loads:,} loaded" if spills else "none"
        shared, dynamic = self._shared(name)
        old_shared = pin._shared(other)[0] if pin and other else shared
        return (
            Fact("registers", str(now.registers), "a thread", units.change(now.registers, old.registers)),
            Fact("spills", f"{spills:,} B", spilled, units.change(spills, old_spills), spills > 0),
            Fact("stack", f"{now.stack_bytes:,} B", "a thread", units.change(now.stack_bytes, old.stack_bytes)),
            Fact(
                "shared",
                f"{shared:,} B",
                f"and {dynamic:,} B dynamic" if dynamic else "a block",
                units.change(shared, old_shared),
            ),
        )

    def _shared(self, name: str) -> tuple[int, int]:
        """The bytes that the compiler has decided on, and those that the launch adds."""
        entry = self.kernels[name].entry
        return entry.resources.shared_bytes + entry.dynamic_shared, self._shape(name)[1] - entry.dynamic_shared

    def _shape(self, name: str) -> tuple[int, int]:
        """The launch that the case makes; without one, the kernel's launch bounds or a usual block."""
        entry = self.kernels[name].entry
        return self.shapes.get(name) or (entry.max_threads or _ASSUMED_BLOCK, entry.dynamic_shared)

    def _filled(self, name: str) -> limits.Occupancy:
        """A block that no card could launch fills nothing."""
        entry = self.kernels[name].entry
        return limits.occupancy(self.build.of(entry).arch, entry.resources, *self._shape(name), entry.max_threads)

    def _occupancy(self, name: str, pin: Inspection | None, other: str | None) -> Fact:
        now = self._filled(name)
        old = pin._filled(other) if pin and other else now
        known = name in self.shapes or self.kernels[name].entry.managed_shared
        block = f"block {now.block}" if known else f"if block is {now.block}"
        change = units.change(round(100 * now.fraction), round(100 * old.fraction))
        return Fact("occupancy", f"{now.fraction:.0%}", f"{block}; limit: {now.limiter}", change, not now.blocks)

    def _times(self) -> tuple[Fact, Fact]:
        timings = self.module.timings
        if timings.cache_hit and self._ahead_seconds is not None:
            compiled = Fact("compile", units.milliseconds(self._ahead_seconds), "built ahead")
        elif timings.cache_hit or timings.compile is None:
            compiled = Fact("compile", "cached", self.build.compiler)
        else:
            linked = f"and {units.milliseconds(timings.link)} to link" if timings.link else ""
            compiled = Fact("compile", units.milliseconds(timings.compile), linked or self.build.compiler)
        if (recorded := self.run and self.run.recorded) and (load := recorded.measured.load) is not None:
            return compiled, Fact("load", units.milliseconds(load), f"recorded on {recorded.card}")
        if not machine.can_time(self.module.options):
            return compiled, Fact("load", "–", "needs a GPU")
        if timings.load is not None:
            return compiled, Fact("load", units.milliseconds(timings.load), f"on {self.module.device}")
        return compiled, Fact("load", "–", "not loaded" if self.measured else "loading")
