"""What a panel shows, as plain records. It is also what a notebook saves, under `MIME`.

The payload holds text and numbers only: no markup, and no options for the plotting library. A view can
therefore draw one from an untrusted notebook. `extensions/src/view/payload.ts` is generated from these records
by `npm run generate`. There a missing field reads as empty, and an unknown word as the first of its `Literal`.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

MIME = "application/vnd.kernel-workbench.panel+json"
SCHEMA = 1

# What a series's `colour` counts through.
COLOURS = ("#2f7ed8", "#e8710a", "#12a37f", "#c550b5", "#a08c00", "#7b68ee", "#d64550", "#1ba3c6")
SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down")

Action = Literal[
    "pin", "unpin", "pin_previous", "tune", "cancel", "load", "save_csv", "save_json", "keep", "reset", "export",
    "save_bench", "rerun", "save_profile",
]  # fmt: skip


@dataclass(frozen=True)
class Control:
    """One widget. Values are text, as on a magic line. Those with a `group` lie under "more options"."""

    id: str
    label: str
    kind: Literal["text", "switch", "slider", "select", "number"]
    value: str
    choices: tuple[str, ...] = ()
    changed: bool = False
    group: str = ""
    help: str = ""


@dataclass(frozen=True)
class Fact:
    """One figure about a kernel. `change` is against the pinned build."""

    label: str
    value: str
    detail: str = ""
    change: str = ""
    warn: bool = False


@dataclass(frozen=True)
class Pane:
    """A listing, as `listings.encode` writes it. `rows` is None while it is pending or, with a `note`, if it failed."""

    title: str
    language: Literal["cuda", "python", "ptx", "sass", "ir"]
    rows: str | None
    note: str = ""
    compared: bool = False


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    note: str = ""
    marked: bool = False


@dataclass(frozen=True)
class KernelView:
    """`source` indexes `Payload.sources`. `occupancy` is percent by block size, noted with its limiter.

    `slot` stays the same when a knob changes a template's arguments, and so `name`. Kernels of different `column`s
    stand side by side, and those of one are the passes of one path.
    """

    name: str
    source: int
    facts: tuple[Fact, ...]
    panes: tuple[Pane, ...]
    mix: tuple[Bar, ...] = ()
    occupancy: tuple[Bar, ...] = ()
    slot: str = ""
    note: str = ""
    column: str = ""


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    log: bool = False
    ticks: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Mark:
    """One point. `failure` draws it hollow with that label; a click loads the trial called `key`.

    `z` is for the `cells` of a heat map, which only saved notebooks hold.
    """

    x: float
    y: float
    hover: str = ""
    failure: str = ""
    low: float | None = None
    high: float | None = None
    z: float | None = None
    key: str = ""
    label: str = ""


@dataclass(frozen=True)
class Series:
    """`colour` picks the marker's shape too, so that curves differ in more than colour."""

    name: str
    marks: tuple[Mark, ...]
    colour: int = 0
    style: Literal["line", "pinned", "points", "bars", "cells", "limit"] = "line"


@dataclass(frozen=True)
class Figure:
    """`origin` says where the numbers came from, and is drawn under the title."""

    title: str
    origin: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]


@dataclass(frozen=True)
class Table:
    """`keys`, where given, name the trial that each row loads.

    `orders` makes it sortable. For each column it has the numbers of the rows with a value there, in ascending order
    of that value, as one text with spaces between them.
    """

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    open: bool = False
    keys: tuple[str, ...] = ()
    orders: tuple[str, ...] = ()


@dataclass(frozen=True)
class Count:
    """What the simulator counted on one source line for one rival, for the gutter."""

    rival: str
    line: int
    text: str
    detail: str
    warn: bool = False


@dataclass(frozen=True)
class Results:
    headline: str = ""
    findings: tuple[str, ...] = ()
    figures: tuple[Figure, ...] = ()
    tables: tuple[Table, ...] = ()
    counts: tuple[Count, ...] = ()
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    output: str = ""


@dataclass(frozen=True)
class Finding:
    """`line` is one of the source on show. `new` says that the pinned build has no finding of its kind."""

    title: str
    place: str
    line: int | None
    cost: str
    evidence: str
    advice: str
    new: bool = False


@dataclass(frozen=True)
class Heat:
    """A `share` of a launch's stall samples. `at` is a source line, or counts the rows of SASS that have an address."""

    at: int
    share: float
    detail: str


@dataclass(frozen=True)
class Access:
    """One warp's load or store. `offsets` has each lane's byte, or `-`, with spaces between.

    Each lane moves `width` bytes. Shared memory serves `together` neighbouring lanes at a time.
    """

    line: int | None
    title: str
    cost: str
    space: Literal["global", "shared"]
    width: int
    offsets: str
    together: int


@dataclass(frozen=True)
class KernelHeat:
    """Where one kernel of a profile waits. Its most wasteful access is first."""

    name: str
    lines: tuple[Heat, ...] = ()
    code: tuple[Heat, ...] = ()
    accesses: tuple[Access, ...] = ()


@dataclass(frozen=True)
class RivalProfile:
    """`mended` has the titles of the pinned build's findings that are gone."""

    title: str
    origin: str
    summary: str
    done: bool = False
    facts: tuple[Fact, ...] = ()
    findings: tuple[Finding, ...] = ()
    mended: tuple[str, ...] = ()
    kernels: tuple[KernelHeat, ...] = ()


@dataclass(frozen=True)
class Profiles:
    """`results` are of all the rivals together. While `stale`, these are the last build's, and the next are coming."""

    rivals: tuple[RivalProfile, ...] = ()
    results: Results = Results()
    stale: bool = False


@dataclass(frozen=True)
class Status:
    """`stale` names the parts that do not match the controls, because a build is pending or has failed."""

    activity: str = ""
    progress: float | None = None
    stale: Literal["", "results", "all"] = ""
    error: str = ""
    error_line: int | None = None


@dataclass(frozen=True)
class Payload:
    """`pinned` describes the pinned build. With `stacked`, the plots lead and rivals are shown together.

    `loaded` has the keys of the sweep's trials that the widgets now describe. `recording` is the id of the cell's
    recording, if that holds this setting: with no kernel, the widgets turn through it.
    """

    title: str
    context: tuple[str, ...] = ()
    controls: tuple[Control, ...] = ()
    actions: tuple[Action, ...] = ()
    status: Status = Status()
    pinned: str = ""
    sources: tuple[Pane, ...] = ()
    kernels: tuple[KernelView, ...] = ()
    stacked: bool = False
    results: Results = Results()
    sweep: Results = Results()
    profiles: Profiles = Profiles()
    loaded: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    log: str = ""
    recording: str = ""
    revision: int = 0
    schema: int = SCHEMA


def to_json(value: Any) -> Any:
    """JSON for a payload or a part of one. Empty fields are left out, which halves a saved plot."""
    if dataclasses.is_dataclass(value):
        pairs = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {
            name: to_json(item)
            for name, item in pairs
            if item is not None and item is not False and item != () and (item != "" or name == "rows")
        }
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    return float(f"{value:.7g}") if isinstance(value, float) else value


def changes(old: Payload, new: Payload) -> dict[str, Any]:
    """The fields of `new` that differ from `old`, as JSON."""
    names = (field.name for field in dataclasses.fields(new))
    return {name: to_json(getattr(new, name)) for name in names if getattr(new, name) != getattr(old, name)}
