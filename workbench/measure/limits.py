"""A case's `limits=`: what a rival may use, held against what the compiler reports and the simulator counts."""

from __future__ import annotations

import collections
import contextlib
import difflib
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench import compiler
from workbench.compiler.bounds.message import quote_line
from workbench.compiler.model import Build, Entry, Source
from workbench.errors import WorkbenchError
from workbench.runtime.job import Job, Report
from workbench.simulator.counts import SECTOR_BYTES, LineCounts

_LOCAL_ACCESS = re.compile(r"(?:@\S+ )?(?:LDL|STL)\b")


class Launched(NamedTuple):
    """A kernel that host code launched has no `build`."""

    entry: Entry
    dynamic_shared: int
    build: Build | None = None


@dataclass(frozen=True)
class Usage:
    """What one rival used."""

    kernels: Sequence[Launched]
    lines: Sequence[tuple[Source, LineCounts]]

    @classmethod
    def of(cls, job: Job, simulated: Report) -> Usage:
        kernels = [Launched(step.entry, step.shape.shared, step.program.build) for step in job.launches]
        kernels += [Launched(*each) for each in simulated.kernels if job.has_calls]
        lines = [(source, each) for source, counts in simulated.counts_by_source.items() for each in counts]
        return cls(kernels, lines)


class Excess(NamedTuple):
    """A `figure` that is over its limit, and a `cause` that says where it comes from."""

    figure: int
    cause: str
    source: Source | None = None
    line: int | None = None


Measure = Callable[[Usage, float], Iterator[Excess]]


def _registers(usage: Usage, limit: float) -> Iterator[Excess]:
    for entry, *_ in usage.kernels:
        if (used := entry.resources.registers) > limit:
            yield Excess(used, f"Each thread of {entry.name} has that many. Keep fewer values alive at once.")


def _local_line(entry: Entry, build: Build | None) -> int | None:
    """The line with the most instructions that load or store local memory."""
    if build is None:
        return None
    with contextlib.suppress(WorkbenchError):  # The figure stands without its line.
        sass = compiler.sass_listing(build, entry)
        lines = collections.Counter(
            each.source_line for each in sass if each.source_line and _LOCAL_ACCESS.match(each.text)
        )
        return max(lines, key=lines.__getitem__, default=None)
    return None


def _mostly_on(line: int | None) -> str:
    return f", most of all for line {line}" if line else ""


def _spill_bytes(usage: Usage, limit: float) -> Iterator[Excess]:
    for entry, _, build in usage.kernels:
        stored, loaded = entry.resources.spill_stores, entry.resources.spill_loads
        if stored + loaded > limit:
            line = _local_line(entry, build)
            cause = (
                f"{entry.name} needs more than its {entry.resources.registers} registers, so it stores {stored:,} "
                f"bytes in local memory and loads {loaded:,}{_mostly_on(line)}."
            )
            yield Excess(stored + loaded, cause, build.request.source if build else None, line)


def _stack_bytes(usage: Usage, limit: float) -> Iterator[Excess]:
    for entry, _, build in usage.kernels:
        if (used := entry.resources.stack_bytes) > limit:
            line = _local_line(entry, build)
            cause = (
                f"Each thread of {entry.name} keeps that many in local memory{_mostly_on(line)}. Spills go there, and "
                "so does an array with an index that is not known when compiling."
            )
            yield Excess(used, cause, build.request.source if build else None, line)


def _shared_bytes(usage: Usage, limit: float) -> Iterator[Excess]:
    for entry, dynamic, _ in usage.kernels:
        if (used := entry.resources.shared_bytes + dynamic) > limit:
            launch = f", {dynamic:,} of them from its launch" * bool(dynamic and not entry.managed_shared)
            yield Excess(used, f"Each block of {entry.name} has that many bytes of shared memory{launch}.")


def _place(line: int | None) -> str:
    return "Code with no source line" if line is None else f"Line {line}"


def _total(count: str, meaning: str) -> Measure:
    """For a limit on the sum of one of the lines' counts."""

    def measure(usage: Usage, limit: float) -> Iterator[Excess]:
        if (figure := sum(getattr(each, count) for _, each in usage.lines)) > limit:
            source, worst = max(usage.lines, key=lambda pair: getattr(pair[1], count))
            share = "all" if getattr(worst, count) == figure else f"{getattr(worst, count):,}"
            yield Excess(figure, f"{_place(worst.line)} makes {share} of them. {meaning}", source, worst.line)

    return measure


def _sectors_per_request(usage: Usage, limit: float) -> Iterator[Excess]:
    for source, each in usage.lines:
        for verb, sectors in (("load", each.widest_load), ("store", each.widest_store)):
            if sectors > limit:
                cause = (
                    f"{_place(each.line)} has a {verb} in which one warp touches that many {SECTOR_BYTES}-byte sectors "
                    "of global memory. It touches fewest when neighbouring threads use neighbouring elements."
                )
                yield Excess(sectors, cause, source, each.line)


_FROM_COMPILER: dict[str, Measure] = {
    "registers": _registers,
    "spill_bytes": _spill_bytes,
    "stack_bytes": _stack_bytes,
    "shared_bytes": _shared_bytes,
}
_FROM_SIMULATOR: dict[str, Measure] = {
    "sectors_per_request": _sectors_per_request,
    "bank_conflicts": _total(
        "bank_conflicts", "They arise where threads of one warp use different words in one bank of shared memory."
    ),
    "global_requests": _total("global_requests", "Each is one warp's load, store or atomic in global memory."),
    "global_atomics": _total("global_atomics", "Each is one thread's atomic update of global memory."),
}
_LIMITS = _FROM_COMPILER | _FROM_SIMULATOR


def problem_with(limits: Mapping[Any, Any]) -> str | None:
    for name, value in limits.items():
        if name not in _LIMITS:
            word = str(name).lower()
            near = [each for each in _LIMITS if word and each.startswith(word)] or difflib.get_close_matches(
                word, _LIMITS, 1, 0.5
            )
            guess = f" Did you mean {near[0]!r}?" if near else ""
            return f"there is no limit {name!r}.{guess} The limits are {', '.join(_LIMITS)}."
        if isinstance(value, bool) or not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
            return f"limits[{name!r}] must be a finite number of at least 0, not {value!r:.40}."
    return None


def simulated(limits: Mapping[str, float], job: Job) -> list[str]:
    """Those that take a run in the simulator. Only that shows which kernels host code launches."""
    return [name for name in limits if name in _FROM_SIMULATOR or job.has_calls]


def exceeded(limits: Mapping[str, float], usage: Usage, *, partial: bool = False) -> dict[str, tuple[str, int | None]]:
    """By name, a message and its line for each limit that is passed. A `partial` run's figures are lower bounds."""
    found = {}
    for name, limit in limits.items():
        if worst := max(_LIMITS[name](usage, limit), key=lambda each: each.figure, default=None):
            figure = f"{'at least ' * (partial and name in _FROM_SIMULATOR)}{worst.figure:,}"
            message = f"{name} is {figure}, and the limit is {float(limit):,.12g}. {worst.cause}"
            found[name] = message + quote_line(worst.source, worst.line), worst.line
    return found
