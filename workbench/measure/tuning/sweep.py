"""What a sweep found, and its JSON and CSV forms."""

from __future__ import annotations

import csv
import io
import json
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench import files, serial
from workbench.compiler.model import KnobValue, Resources
from workbench.errors import WorkbenchError
from workbench.measure.records import Check, Origin, Point, Size, Status, Timing, shown_status, warning_lines
from workbench.measure.summary import status_line, table
from workbench.runtime import Module, Occupancy
from workbench.simulator.counts import LineCounts

SCHEMA = 1
MAX_FILE_BYTES = 256 << 20

Values = Mapping[str, KnobValue]
StrPath = str | os.PathLike[str]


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
    key: TrialKey | None = field(default=None, repr=False)
    base: Module | None = field(default=None, compare=False, repr=False)

    @property
    def module(self) -> Module:
        """The tuned module, built for this point."""
        if self.base is None:
            raise WorkbenchError("A sweep that was read from a file has no source. Use m.rebuild(knobs=trial.knobs).")
        return self.base.rebuild(self.knobs)

    @property
    def label(self) -> str:
        return f"{self.rival} at {', '.join(f'{name}={value}' for name, value in self.knobs.items())}"

    @property
    def seconds(self) -> float | None:
        return self.timing.median if self.timing else None


@dataclass(frozen=True, repr=False)
class Sweep:
    """What `wb.tune` found.

    Attributes:
        space: The values of each knob and option that was swept.
        trials: One for each point and rival.
        planned: How many points it means to try.
        size: The size given to the case function.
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

    @property
    def done(self) -> int:
        """How many points have been tried."""
        return len({point_key(trial.knobs) for trial in self.trials})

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
        passed = (t for t in self.trials if t.status == "ok" and t.timing and t.origin.card == card)
        return sorted(passed, key=lambda trial: trial.seconds or 0)

    @property
    def best(self) -> Trial | None:
        """The fastest trial that passed. None if nothing was timed, or unlike cards were: then see `ranked`."""
        return self.ranked(self.cards[0])[0] if len(self.cards) == 1 else None

    def frontier(self, card: str) -> list[Trial]:
        """The trials that no other on `card` beats in both time and relative L2 error, fastest first."""
        kept, least = [], math.inf
        for trial in self.ranked(card):
            if trial.check is not None and trial.check.rel_l2 < least:
                kept.append(trial)
                least = trial.check.rel_l2
        return kept

    def to_json(self, path: StrPath | None = None) -> str:
        """The whole sweep as JSON, which `wb.load_sweep` reads.

        Args:
            path: A file to write it to as well. It is replaced in one step, or left whole with an `OSError`.
        """
        document = {"schema": SCHEMA, "kind": "sweep", **serial.to_json(self)}
        return _written(json.dumps(document, allow_nan=False) + "\n", path)

    def to_csv(self, path: StrPath | None = None) -> str:
        """CSV with a row for each trial. Text that a spreadsheet would run as a formula gets a leading `'`.

        Args:
            path: A file to write it to as well. It is replaced in one step, or left whole with an `OSError`.
        """
        names = list(dict.fromkeys(name for trial in self.trials for name in trial.knobs))
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(map(_cell, [*(f"knob {name}" if name in _COLUMNS else name for name in names), *_COLUMNS]))
        for trial in self.trials:
            figures = [_follow(trial, attributes) for attributes in _COLUMNS.values()]
            writer.writerow(map(_cell, [*map(trial.knobs.get, names), *figures]))
        return _written(text.getvalue(), path)

    def __repr__(self) -> str:
        return _describe(self)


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
    tally = Counter(trial.status for trial in sweep.trials)
    lines = [f"{sweep.done} of {sweep.planned} points: {', '.join(f'{n} {status}' for status, n in tally.items())}"]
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
    if tally["ok"] and not sweep.cards:
        lines.append("Nothing was timed, so no trial is named fastest.")
    return "\n".join([*lines, *sweep.warnings, *sweep.notes])


_COLUMNS = {
    "rival": "rival",
    "status": "status",
    "seconds": "timing.median",
    "seconds_low": "timing.low",
    "seconds_high": "timing.high",
    "samples": "timing.samples",
    "bytes": "bytes",
    "flops": "flops",
    "max_abs": "check.max_abs",
    "rel_l2": "check.rel_l2",
    "max_ulp": "check.max_ulp",
    "registers": "resources.registers",
    "spill_stores": "resources.spill_stores",
    "stack_bytes": "resources.stack_bytes",
    "shared_bytes": "resources.shared_bytes",
    "occupancy": "occupancy.fraction",
    "limiter": "occupancy.limiter",
    "global_requests": "counts.global_requests",
    "global_sectors": "counts.global_sectors",
    "bank_conflicts": "counts.bank_conflicts",
    "card": "origin.card",
    "arch": "origin.arch",
    "driver": "origin.driver",
    "method": "origin.method",
    "message": "message",
    "tolerance_used": "check.tolerance_used",
    "warnings": "check.warnings",
}


def point_key(values: Values) -> str:
    """Tells points apart as C++ would: Python holds 1, 1.0 and True equal."""
    return json.dumps(values, sort_keys=True)


def _follow(value: Any, attributes: str) -> Any:
    for name in attributes.split("."):
        value = None if value is None else getattr(value, name)
    return value


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    value = " ".join(value) if isinstance(value, tuple) else value
    formula = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r"))
    return f"'{value}" if formula else value


def _written(text: str, path: StrPath | None) -> str:
    if path is not None:
        files.write(Path(path).expanduser(), text)
    return text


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
        >>> [trial.status for trial in wb.load_sweep("put.json").trials]
        ['wrong', 'ok']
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
