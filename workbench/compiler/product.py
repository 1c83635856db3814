"""What one run of a compiler or linker gives, in the form that the cache keeps."""

from __future__ import annotations

import base64
from dataclasses import asdict, dataclass
from typing import Any, Literal

from workbench.compiler.model import Entry, Resources

# A whole program; PTX or LTO-IR to be linked; or PTX with the debug data that describes the types.
Goal = Literal["cubin", "ptx", "ltoir", "types"]


@dataclass(frozen=True)
class Product:
    """`binary` is a cubin or LTO-IR. `instances` are the symbols of the requested instantiations, if known."""

    tool: str
    command: str
    log: str
    ptx: str = ""
    binary: bytes = b""
    failed: bool = False
    instances: tuple[str, ...] = ()
    entries: tuple[Entry, ...] = ()
    notes: tuple[str, ...] = ()
    digest: str = ""  # The unit's.
    seconds: float | None = None  # None once it has come from the cache.

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"binary": base64.b64encode(self.binary).decode(), "seconds": None}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Product:
        decoded: dict[str, Any] = {
            "binary": base64.b64decode(data["binary"]),
            "instances": tuple(data["instances"]),
            "entries": tuple(map(_entry, data["entries"])),
            "notes": tuple(data["notes"]),
        }
        return cls(**data | decoded)


def _entry(data: dict[str, Any]) -> Entry:
    decoded: dict[str, Any] = {
        "resources": Resources(**data["resources"]),
        "aliases": tuple(data["aliases"]),
        "cluster": data["cluster"] and tuple(data["cluster"]),
    }
    return Entry(**data | decoded)
