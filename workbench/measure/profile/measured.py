"""A launch's hardware counters, joined to its SASS and its arrays: all that the findings are drawn from."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench import compiler
from workbench.compiler.bounds import stores
from workbench.compiler.model import Resources
from workbench.measure.profile.advice import language_of
from workbench.measure.profile.records import Instruction
from workbench.runtime import limits
from workbench.runtime.backends.counters import LaunchCounters
from workbench.runtime.job import Step

_COUNTED = ("executed", "threads", "enabled_threads")
_BY_SPACE = (("sectors", "ideal_sectors"), ("wavefronts", "ideal_wavefronts"), ("local_sectors",))
_INSTRUCTION_BYTES = 16
_BARRIER = re.compile(r"(@\S+ )?(BAR|UCGABAR_WAIT)\b")
_TARGET = re.compile(r"\bBRA\b.*`\(([\w.$]+)\)")


@dataclass(frozen=True)
class Measured:
    """`counters` are of the whole launch, under the names in `cupti/metrics.py`.

    `input_bytes` is the size of the arrays and the variables that it can read.
    """

    kernel: str
    language: str
    own: bool
    grid: tuple[int, ...]
    block: tuple[int, ...]
    resources: Resources
    occupancy: limits.Occupancy
    input_bytes: int
    holds_float64: bool
    counters: dict[str, float]
    instructions: tuple[Instruction, ...]


def holds_float64(step: Step) -> bool:
    """Whether one of its arrays or variables does, or may, or it declares a double. Python's floats declare nothing."""
    types = [*(patch.window.dtype for patch in step.patches), *(each.dtype for each in step.program.variables)]
    if not language_of(step.program.build, step.entry):
        types += [dtype for _, dtype in step.floats]
    return any(each is not None and (each.names or each.str[1:] in ("f8", "c16")) for each in types)


def occupancy_of(step: Step) -> limits.Occupancy:
    entry, shape = step.entry, step.shape
    return limits.occupancy(step.program.build.of(entry).arch, entry.resources, shape.threads, shape.shared)


def _bytes(step: Step, places: frozenset[stores.Place]) -> int:
    spans = {(patch.window.buffer, *patch.window.bounds) for patch in step.patches if (patch.slot, patch.at) in places}
    return sum(high - low for _, low, high in spans)


def _instructions(symbol: str, sass: Sequence[compiler.Line], counters: LaunchCounters) -> Iterator[Instruction]:
    following = ((each, after) for each, after in itertools.pairwise(sass) if each.address is None)
    labels = {each.text.removesuffix(":"): after.address for each, after in following}
    function = ""
    for each in sass:
        if each.address is None:
            # A function has a section, and offsets, of its own. Other labels lie inside one.
            if labels.get(name := each.text.removesuffix(":")) == 0 and not name.startswith(".L"):
                function = name
            continue
        section = function or symbol
        found = counters.counts.get((section, each.address), {})
        names = [*_COUNTED, *(name for group in _BY_SPACE if group[0] in found for name in group)]
        target = _TARGET.search(each.text)
        # A warp that waits for its stores is sampled after its EXIT, and that may be past the end of the code.
        here, after = (counters.stalls.get((section, each.address + by), {}) for by in (0, _INSTRUCTION_BYTES))
        stalls = {reason: count for reason, count in here.items() if reason != "drain"}
        stalls |= {reason: count for reason, count in after.items() if reason == "drain"}
        yield Instruction(
            each.address,
            each.text,
            each.source_line,
            function,
            labels.get(target[1]) if target else None,
            stalls=stalls,
            **{name: found.get(name, 0) for name in names if counters.counts},
        )


def _blame_barriers(code: Sequence[Instruction]) -> None:
    """A warp may run on for some instructions before a barrier stops it. Its wait there goes to that barrier."""
    barrier = None
    for each in code:
        if _BARRIER.match(each.text) and each.executed != 0:
            barrier = each
        elif barrier and (waited := each.stalls.pop("barrier", 0)):
            barrier.stalls["barrier"] = barrier.stalls.get("barrier", 0) + waited


def joined(step: Step, own: bool, counters: LaunchCounters, sass: Sequence[compiler.Line]) -> Measured:
    entry, build = step.entry, step.program.build
    code = build.of(entry).ptx, entry.symbol, tuple((patch.slot, patch.at) for patch in step.patches)
    instructions = tuple(_instructions(entry.symbol, sass, counters))
    _blame_barriers(instructions)
    return Measured(
        entry.name,
        language_of(build, entry),
        own,
        step.shape.grid,
        step.shape.block,
        entry.resources,
        occupancy_of(step),
        _bytes(step, stores.read(*code)) + sum(each.size for each in step.program.variables),
        holds_float64(step),
        counters.metrics,
        instructions,
    )
