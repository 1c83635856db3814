"""What one run of a compiler or linker gives, in the form that the cache keeps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from workbench.compiler.model import Entry, Stamp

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
    dependencies: tuple[Stamp, ...] = ()  # The files that nvcc read, but for those that the digest covers.
    seconds: float | None = field(default=None, compare=False)  # Not stored, so None from the cache.
