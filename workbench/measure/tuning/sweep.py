"""What a sweep found, and how a saved one is read."""

from __future__ import annotations

import functools
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench import serial
from workbench.compiler.model import KnobValue, Resources
from workbench.errors import OptionError, WorkbenchError
from workbench.measure import exports
from workbench.measure.exports import SCHEMA, StrPath
from workbench.measure.records import Check, Origin, Point, Size, Status, Timing, shown_status, warning_lines
from workbench.measure.sizes import nearest, one_size
from workbench.measure.summary import status_line, table
from workbench.runtime import Module, Occupancy
from workbench.runtime.interop import is_symbolic
from workbench.simulator.counts import LineCounts

MAX_FILE_BYTES = 256 << 20
_KEPT_CHOICES = 4096

Values = Mapping[str, KnobValue]


@dataclass(frozen=True)
class CaseKey:
    """Digests of a case function with all that it reads, of the arrays' layout, and of each part of the case."""

    function: str = ""
    layout: str = ""
    parts: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrialKey:
    """All that decided a trial. `setup` is a digest of the builds, their variables, the options and the device."""

    setup: str
    case: CaseKey
    launch_timeout: float


@dataclass(frozen=True)
class Trial:
    """One rival at one point of the space. `knobs` holds every knob's value, and that of each swept option.

    `resources` and `occupancy` are those of the rival's first launch. `counts` are the simulator's totals.
    """

    knobs: dict[str, KnobValue]
    status: Status
    origin: Origin
    rival: str = ""
    message: str = ""
    timing: Timing | None = None
    check: Check | None = None
    resources: Resources | None = None
    occupancy: Occupancy | None = None
    counts: LineCounts | None = None
    bytes: int | None = None
    flops: int | None = None
    size: Size = None
    key: TrialKey | None = field(default=None, repr=False)
    base: Module | None = field(default=None, compare=False, repr=False)

    @property
    def module(self) -> Module:
        """The tuned module, built for this point. It is kept, so that a launcher can ask for it at every call."""
        if self.base is None:
            raise WorkbenchError("A sweep that was read from a file has no source. Use m.rebuild(knobs=trial.knobs).")
        assigned = self.base.globals.assigned
        kept: tuple[dict[str, bytes], Module] | None = vars(self).get("_module")
        if kept is None or kept[0] != assigned:
            vars(self)["_module"] = kept = dict(assigned), self.base.rebuild(self.knobs)
        return kept[1]

    @property
    def point(self) -> tuple[Size, str]:
        """What tells it from the trials of other points and sizes."""
        return self.size, point_key(self.knobs)

    @property
    def label(self) -> str:
        return f"{self.rival} at {', '.join(f'{name}={value}' for name, value in self.knobs.items())}"

    @property
    def seconds(self) -> float | None:
        return self.timing.median if self.timing else None


@dataclass(frozen=True, repr=False)
class Sweep(exports.Exports):
    """What `wb.tune` found.

    Attributes:
        space: The values of each knob and option that was swept.
        trials: One for each point and rival.
        planned: How many points it means to try.
        size: The size given to the case function. With `sizes` it is the last, which `best` and `ranked` speak of.
        sizes: Those of `wb.tune(sizes=...)`. Each trial has its `.size`; see also `at` and `best_for`.
        baselines: The case's baselines, measured once.
        notes: What was resumed or left out, and why.
        identity: Which sweep a file is for: the workbench's version, the build, the device, the size and `l2`.
        superseded: What its file held before an edit or an upgrade, oldest first.
    """

    space: dict[str, tuple[KnobValue, ...]]
    trials: tuple[Trial, ...]
    planned: int
    size: Size = None
    baselines: tuple[Point, ...] = ()
    notes: tuple[str, ...] = ()
    identity: dict[str, str] = field(default_factory=dict)
    superseded: tuple[Sweep, ...] = ()
    sizes: tuple[Size, ...] = ()

    @property
    def done(self) -> int:
        """How many points have been tried, counting each size apart."""
        return len({trial.point for trial in self.trials})

    @property
    def cards(self) -> list[str]:
        """The kinds of card that timed a trial which passed."""
        return list(dict.fromkeys(t.origin.card for t in self.trials if t.status == "ok" and t.timing))

    @property
    def warnings(self) -> list[str]:
        """What the checks of the first few trials warn of, the fastest first, and then the baselines'."""
        trials = sorted(self.trials, key=lambda trial: trial.seconds or math.inf)
        labelled: list[Trial | Point] = [*trials, *self.baselines]
        return warning_lines((each.label, each.check) for each in labelled)

    def ranked(self, card: str) -> list[Trial]:
        """The trials that passed on `card`, which is one of `.cards`, fastest first."""
        trials = [trial for trial in self.trials if not self.sizes or trial.size == self.size]
        passed = (t for t in trials if t.status == "ok" and t.timing and t.origin.card == card)
        return sorted(passed, key=lambda trial: trial.seconds or 0)

    @property
    def best(self) -> Trial | None:
        """The fastest trial that passed. None if nothing was timed, or unlike cards were: then see `ranked`."""
        return next(iter(self.ranked(self.cards[0])), None) if len(self.cards) == 1 else None

    def at(self, size: Any) -> Sweep:
        """The part of the sweep that ran at one of its `sizes`.

        Raises:
            OptionError: That size was not tuned.
        """
        if (size := one_size(size)) not in (tuned := self.sizes or (self.size,)):
            raise OptionError(f"The sweep has no size {size!r}. It has {', '.join(map(repr, tuned))}.")
        if not self.sizes:
            return self
        trials = tuple(trial for trial in self.trials if trial.size == size)
        baselines = tuple(point for point in self.baselines if point.size == size)
        planned = max(self.planned // len(self.sizes), len({trial.point for trial in trials}))
        return replace(self, trials=trials, planned=planned, size=size, baselines=baselines, sizes=())

    def best_for(self, size: Any) -> Trial | None:
        """The best trial at the nearest size that has one, for a launcher to pick its build by.

        Args:
            size: As the case function takes it. Nearness goes by ratio, so 3000 is nearer to 8192 than to 1024.
                A tuple goes by the ratios of all its numbers, and a label must be one that was tuned.
        Returns:
            The trial, with its `.knobs` and `.module`. None if nothing was timed, or unlike cards were.
        Raises:
            OptionError: `size` is not of the form of those that were tuned.
        """
        try:
            return self._chosen[size]
        except (KeyError, TypeError):  # A list cannot be a key, nor can a size that PyTorch is tracing.
            pass
        if any(map(is_symbolic, size if isinstance(size, tuple | list) else [size])):
            return next(reversed(self._bests.values()), None)  # Its launch is skipped, so any will do.
        size = one_size(size)
        best = self._bests[nearest(size, self._bests)] if self._bests else None
        if len(self._chosen) >= _KEPT_CHOICES:
            self._chosen.clear()
        return self._chosen.setdefault(size, best)

    @functools.cached_property
    def _chosen(self) -> dict[Size, Trial | None]:
        return {}

    @functools.cached_property
    def _bests(self) -> dict[Size, Trial]:
        sizes = (self.sizes or (self.size,)) if len(self.cards) == 1 else ()
        return {size: best for size in sizes if (best := self.at(size).best)}

    def frontier(self, card: str) -> list[Trial]:
        """The trials that no other on `card` beats in both time and relative L2 error, fastest first."""
        kept, least = [], math.inf
        for trial in self.ranked(card):
            if trial.check is not None and trial.check.rel_l2 < least:
                kept.append(trial)
                least = trial.check.rel_l2
        return kept

    def _columns(self) -> exports.Columns:
        names = dict.fromkeys(name for trial in self.trials for name in trial.knobs)
        sizes = {"size": [trial.size for trial in self.trials]} if self.sizes else {}
        figures = sizes | exports.columns_of(self.trials, _COLUMNS)
        knobs = {
            f"knob {name}" if name in figures else name: [t.knobs.get(name) for t in self.trials] for name in names
        }
        return knobs | figures

    def __repr__(self) -> str:
        return _describe_sizes(self) if self.sizes else _describe(self)


def _trial_row(trial: Trial, names: Sequence[str], rival: bool) -> list[str]:
    counts = trial.counts
    return [
        *(str(trial.knobs.get(name, "")) for name in names),
        trial.rival if rival else "",
        trial.timing.text if trial.timing else "",
        str(trial.resources.registers) if trial.resources else "",
        str(trial.resources.spill_stores or "") if trial.resources else "",
        f"{trial.occupancy.fraction:.0%}" if trial.occupancy else "",
        f"{counts.global_sectors:,}" if counts else "",
        f"{counts.bank_conflicts:,}" if counts else "",
        "" if trial.check is None else f"{trial.check.rel_l2:.2g}",
        status_line(shown_status(trial.status, trial.check), trial.message),
    ]


def _describe(sweep: Sweep, shown: int = 12) -> str:
    """Each kind of card has its own table, fastest first."""
    lines = [_tally(sweep)]
    header = [*sweep.space, "rival", "time", "registers", "spilled", "occupancy", "sectors", "bank conflicts"]
    rivals = len({trial.rival for trial in sweep.trials if trial.rival}) > 1
    for card, origin in {trial.origin.card: trial.origin for trial in sweep.trials}.items():
        trials = [trial for trial in sweep.trials if trial.origin.card == card]
        trials.sort(key=lambda trial: (trial.status != "ok", trial.seconds or 0))
        rows = [_trial_row(trial, list(sweep.space), rivals) for trial in trials[:shown]]
        lines += [str(origin), *table([*header, "relative L2", "status"], rows)]
        lines += [f"... and {len(trials) - shown} more in .trials"] * (len(trials) > shown)
    for point in sweep.baselines:
        status = status_line(shown_status(point.status, point.check), point.message)
        lines.append(f"Baseline {point.rival}: {point.timing.text if point.timing else ''} {status}")
    return "\n".join([*lines, *_remarks(sweep)])


def _tally(sweep: Sweep) -> str:
    tally = Counter(trial.status for trial in sweep.trials)
    return f"{sweep.done} of {sweep.planned} points: {', '.join(f'{n} {status}' for status, n in tally.items())}"


def _remarks(sweep: Sweep) -> list[str]:
    untimed = not sweep.cards and any(trial.status == "ok" for trial in sweep.trials)
    return ["Nothing was timed, so no trial is named fastest."] * untimed + [*sweep.warnings, *sweep.notes]


def _describe_sizes(sweep: Sweep) -> str:
    """A row for each size, with its best trial beside the baselines."""
    baselines, rows = list(dict.fromkeys(point.rival for point in sweep.baselines)), []
    rivals = len({trial.rival for trial in sweep.trials if trial.rival}) > 1
    for part in map(sweep.at, sweep.sizes):
        best, times = (
            part.best,
            {p.rival: p.timing.text if p.timing and p.status == "ok" else p.status for p in part.baselines},
        )
        found = _trial_row(best, list(sweep.space), rivals) if best else [""] * (len(sweep.space) + 2)
        passed = f"{sum(trial.status == 'ok' for trial in part.trials)} of {len(part.trials)}"
        rows.append(
            [str(part.size), *found[: len(sweep.space) + 2], *(times.get(name, "") for name in baselines), passed]
        )
    origins = dict.fromkeys(str(trial.origin) for trial in sweep.trials)
    lines = table(["size", *sweep.space, "rival", "best time", *baselines, "passed"], rows)
    return "\n".join([_tally(sweep), *origins, *lines, *_remarks(sweep)])


_COLUMNS = {
    **exports.MEASURED,
    "registers": "resources.registers",
    "spill_stores": "resources.spill_stores",
    "stack_bytes": "resources.stack_bytes",
    "shared_bytes": "resources.shared_bytes",
    "occupancy": "occupancy.fraction",
    "limiter": "occupancy.limiter",
    **{name: f"counts.{name}" for name in exports.COUNTED},
    **exports.ORIGIN,
    **exports.REMARKS,
}


def point_key(values: Values) -> str:
    """Tells points apart as C++ would: Python holds 1, 1.0 and True equal."""
    return json.dumps(values, sort_keys=True)


def load_sweep(path: StrPath) -> Sweep:
    """Reads a saved sweep. It needs no GPU, and builds nothing.

    Args:
        path: A file that `wb.tune(save=...)` or `Sweep.to_json` wrote, in this version or an earlier one.

    Returns:
        The `Sweep`. A file holds no source, so its trials have no `.module`: use `m.rebuild(knobs=trial.knobs)`.

    Raises:
        WorkbenchError: The file cannot be read, is no sweep, or has a newer schema.

    Example:
        >>> import numpy as np, workbench as wb
        >>> m = wb.compile("__global__ void put(int* y) { *y = N; }", knobs={"N": [1, 2]})
        >>> case = wb.Case((wb.out(1, np.int32),), grid=1, block=1, expect={"y": 2})
        >>> _ = wb.tune(m, case, save="put.json")
        >>> sorted((trial.knobs["N"], trial.status) for trial in wb.load_sweep("put.json").trials)
        [(1, 'wrong'), (2, 'ok')]
    """
    file = Path(path).expanduser()
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        document = json.loads(file.read_bytes())
        if not isinstance(document, dict) or document.get("kind") != "sweep":
            raise ValueError('it does not say "kind": "sweep"')
        if document.get("schema") != SCHEMA:
            raise ValueError(f"it has schema {document.get('schema')!r}, and this version reads schema {SCHEMA}")
        return serial.from_json(Sweep, document)
    except (OSError, ValueError, RecursionError) as error:
        raise WorkbenchError(f"{file} cannot be read as a sweep: {error}.") from None
