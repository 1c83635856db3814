"""A panel's recording, as a cell's metadata holds it: `{"workbench": {"recordings": [...]}}`.

Clearing or running a cell leaves its metadata alone. The measurements are for a kernel with no GPU, and the views
are for a browser with no kernel (`extensions/src/view/recording.ts`). Both are JSON, deflated and in base64.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench import serial
from workbench.measure.profile.records import Profile
from workbench.measure.records import Bench
from workbench.panels.payload import Payload, to_json
from workbench.panels.recorded.identity import Identity, Settings

KEY = "workbench"
RECORD = "record"  # Under `KEY` in the request to run a cell, it asks for recordings.
SCHEMA = 1
MOST_UNPACKED_BYTES = 128 << 20
FOR_BROWSER = ("id", "card", "controls", "views", "schema")

_UNSHOWN = ("actions", "revision", "recording")


@dataclass(frozen=True)
class Measured:
    """What the card gave at one setting. `load` is in seconds, and `notes` say why a rival has no profile."""

    bench: Bench | None = None
    load: float | None = None
    profiles: dict[str, Profile] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Point:
    """`arch` and `compiler` are those of the build that was measured."""

    settings: Settings
    arch: str
    compiler: str
    timed: bool
    data: bytes

    def measured(self) -> Measured:
        """Raises `ValueError` if the data is damaged."""
        return serial.from_json(Measured, unpack(self.data))


@dataclass(frozen=True)
class Recording:
    """`controls` has the recorded values of each widget that turns, by its id. `failed` counts settings."""

    id: str
    title: str
    card: str
    date: str
    identity: Identity
    points: tuple[Point, ...]
    controls: dict[str, tuple[str, ...]]
    views: bytes
    failed: int = 0
    schema: int = SCHEMA


def pack(value: Any) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 9)


def unpack(data: bytes) -> Any:
    try:
        return json.loads(zlib.decompressobj().decompress(data, MOST_UNPACKED_BYTES))
    except zlib.error as error:
        raise ValueError(str(error)) from None


def pack_views(payloads: Sequence[Payload]) -> bytes:
    """`parts` lists each field's distinct values, and a view gives the index of each of its own."""
    parts: dict[str, dict[str, int]] = {}

    def index(name: str, value: Any) -> int:
        known = parts.setdefault(name, {})
        return known.setdefault(json.dumps(value), len(known))

    views = [{n: index(n, value) for n, value in to_json(each).items() if n not in _UNSHOWN} for each in payloads]
    return pack({"parts": {name: list(map(json.loads, known)) for name, known in parts.items()}, "views": views})


def in_cell(metadata: Mapping[str, Any]) -> list[Any]:
    """The recordings in a cell's metadata, still as JSON."""
    own = metadata.get(KEY)
    listed = own.get("recordings") if isinstance(own, Mapping) else None
    return list(listed) if isinstance(listed, list) else []


def read(data: Any) -> Recording:
    """Raises `ValueError`, whose message says why it cannot be read."""
    if isinstance(data, Mapping) and (schema := data.get("schema")) != SCHEMA:
        raise ValueError(f"it has schema {schema}, and this version reads schema {SCHEMA}. Update Kernel Workbench")
    return serial.from_json(Recording, data)
