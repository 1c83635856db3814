"""One build, with what has been learnt about it so far, and its kernels as a panel shows them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

from workbench import compiler
from workbench.compiler import frontends
from workbench.errors import WorkbenchError
from workbench.measure.records import Bench
from workbench.panels import machine, units
from workbench.panels.code import diff, listings
from workbench.panels.code.listings import Row
from workbench.panels.payload import Bar, Fact, KernelView, Pane
from workbench.panels.state import describe
from workbench.runtime import Module
from workbench.runtime.limits import WARP, round_up

_BLOCKS = range(32, 1025, 32)
_ASSUMED_BLOCK = 256

# nvdisasm's time for live registers grows with the square of a kernel's length: half a minute at 20,000 rows.
_SMALL_CUBIN = 256 * 1024
_MOST_ROWS_WITH_LIVE_REGISTERS = 10_000

Rows = tuple[Row, ...]


class Inspection:
    """The cheap parts are read at once. The panel's queues fill in `sass`, `shapes` and `bench` later."""

    def __init__(self, module: Module, names: tuple[str, ...] | None = None) -> None:
        self.module = module
        typed = module.typed  # A Python kernel's module moves on to a new build when it meets new types.
        self.build = typed.build
        self.kernels = {name: k for name, k in typed.kernels.items() if names is None or name in names}
        self.waiting = {name: why for name, why in self.build.waiting.items() if names is None or name in names}
        self.ptx = {
            name: listings.assembly_rows(compiler.ptx_listing(self.build, kernel.entry), "ptx")
            for name, kernel in self.kernels.items()
        }
        source = self.build.request.source
        self.source = Pane(
            "Source", frontends.named(source.language).syntax, listings.encode(listings.source_rows(source))
        )
        self.sass: Mapping[str, Rows] | None = None
        self.sass_problem = ""
        self.shapes: Mapping[str, tuple[int, int]] = {}
        self.bench: Bench | None = None
        self.problem = ""
        self.remark = ""  # Why this device cannot run the case. It is shown as a note, not as a problem.
        self.measured = False
        self._panes: dict[tuple[str, str], tuple[Rows, Rows | None, Pane]] = {}

    def disassemble(self, changed: Callable[[], None]) -> None:
        """Large code is shown first without its live registers, and very large code goes without them."""
        small = len(self.build.cubin) <= _SMALL_CUBIN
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

    def counterpart(self, name: str) -> str | None:
        """This build's kernel that answers to another build's: the same, its template's, or the only one."""
        if name in self.kernels:
            return name
        family = [own for own in self.kernels if own.partition("<")[0] == name.partition("<")[0]]
        candidates = family or list(self.kernels)
        return candidates[0] if len(candidates) == 1 else None

    def view(self, name: str, pin: Inspection | None = None, source: int = 0) -> KernelView:
        if name in self.waiting:
            return KernelView(name, source, (), (Pane("PTX", "ptx", None, self.waiting[name]),))
        other = pin.counterpart(name) if pin and pin is not self else None
        old_ptx = pin.ptx[other] if pin and other else None
        old_sass = pin.sass.get(other) if pin and other and pin.sass else None
        sass = self.sass.get(name) if self.sass else None
        stages = self.build.stages.get(name, {}).items()
        panes = (
            *(Pane(title, "cuda", listings.encode(listings.generated_rows(lines))) for title, lines in stages),
            self._pane(name, "ptx", self.ptx[name], old_ptx),
            Pane("SASS", "sass", None, self.sass_problem) if sass is None else self._pane(name, "sass", sass, old_sass),
        )
        facts = (*self._resources(name, pin, other), self._occupancy(name, pin, other), *self._times())
        mix = () if sass is None else listings.mix(sass, old_sass)
        return KernelView(name, source, facts, panes, mix, self._occupancy_bars(name))

    def _pane(self, name: str, language: Literal["ptx", "sass"], rows: Rows, pinned: Rows | None) -> Pane:
        """Kept until either listing changes, since a panel composes its payload many times for each build."""
        kept = self._panes.get((name, language))
        if kept is None or kept[0] is not rows or kept[1] is not pinned:
            encoded = listings.encode(rows if pinned is None else diff.merge(pinned, rows))
            pane = Pane(language.upper(), language, encoded, compared=pinned is not None)
            kept = self._panes[name, language] = rows, pinned, pane
        return kept[2]

    def _resources(self, name: str, pin: Inspection | None, other: str | None) -> tuple[Fact, ...]:
        now = self.kernels[name].resources
        old = pin.kernels[other].resources if pin and other else now
        spills, old_spills = now.spill_stores + now.spill_loads, old.spill_stores + old.spill_loads
        spilled = f"{now.spill_stores:,} stored, {now.spill_loads:,} loaded" if spills else "none"
        dynamic = self.shapes.get(name, (0, 0))[1]
        return (
            Fact("registers", str(now.registers), "a thread", units.change(now.registers, old.registers)),
            Fact("spills", f"{spills:,} B", spilled, units.change(spills, old_spills), spills > 0),
            Fact("stack", f"{now.stack_bytes:,} B", "a thread", units.change(now.stack_bytes, old.stack_bytes)),
            Fact(
                "shared",
                f"{now.shared_bytes:,} B",
                f"and {dynamic:,} B dynamic" if dynamic else "a block",
                units.change(now.shared_bytes, old.shared_bytes),
            ),
        )

    def _shape(self, name: str) -> tuple[int, int]:
        """The launch that the case makes; without one, the kernel's launch bounds or a usual block."""
        return self.shapes.get(name) or (self.kernels[name].entry.max_threads or _ASSUMED_BLOCK, 0)

    def _occupancy(self, name: str, pin: Inspection | None, other: str | None) -> Fact:
        now = self.kernels[name].occupancy(*self._shape(name))
        old = pin.kernels[other].occupancy(*pin._shape(other)) if pin and other else now
        block = f"block {now.block}" if name in self.shapes else f"if block is {now.block}"
        change = units.change(round(100 * now.fraction), round(100 * old.fraction))
        return Fact("occupancy", f"{now.fraction:.0%}", f"{block}; limit: {now.limiter}", change, not now.blocks)

    def _occupancy_bars(self, name: str) -> tuple[Bar, ...]:
        block, shared = self._shape(name)
        marked = round_up(block, WARP)
        found = (self.kernels[name].occupancy(threads, shared) for threads in _BLOCKS)
        return tuple(Bar(str(o.block), round(100 * o.fraction), o.limiter, o.block == marked) for o in found)

    def _times(self) -> tuple[Fact, Fact]:
        timings = self.module.timings
        if timings.cache_hit or timings.compile is None:
            compiled = Fact("compile", "cached", self.build.compiler)
        else:
            linked = f"and {units.milliseconds(timings.link)} to link" if timings.link else ""
            compiled = Fact("compile", units.milliseconds(timings.compile), linked or self.build.compiler)
        if not machine.can_time(self.module.options):
            return compiled, Fact("load", "–", "needs a GPU")
        if timings.load is not None:
            return compiled, Fact("load", units.milliseconds(timings.load), f"on {self.module.device}")
        return compiled, Fact("load", "–", "not loaded" if self.measured else "loading")
