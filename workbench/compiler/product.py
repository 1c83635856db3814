"""What one run of a compiler or linker gives, in the form that the cache keeps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from workbench.compiler.model import Build, Entry, Request, Stamp, Timings

# A whole program; PTX or LTO-IR to be linked; PTX with the debug data that describes the types; or the host code too.
Goal = Literal["cubin", "ptx", "ltoir", "types", "object"]


@dataclass(frozen=True)
class Product:
    """`binary` is a cubin, LTO-IR or an object. `instances` are the requested instantiations' symbols, if known."""

    tool: str
    command: str
    log: str
    ptx: str = ""
    binary: bytes = b""
    cubin: bytes = b""  # The one inside an object.
    failed: bool = False
    instances: tuple[str, ...] = ()
    entries: tuple[Entry, ...] = ()
    notes: tuple[str, ...] = ()
    digest: str = ""  # The unit's.
    headers: dict[str, str] = field(default_factory=dict)  # The unit's.
    dependencies: tuple[Stamp, ...] = ()  # The files that nvcc read, but for those that the digest covers.
    seconds: float | None = field(default=None, compare=False)  # Not stored, so None from the cache.


def make_build(request: Request, key: str, compiles: Sequence[Product], link: Product | None = None) -> Build:
    """The code of the last step, with the logs, notes and times of them all."""
    steps = [*compiles, link] if link else compiles
    spent = [step.seconds for step in compiles if step.seconds is not None]
    return Build(
        request=request,
        key=key,
        compiler=steps[0].tool,
        ptx=steps[-1].ptx,
        cubin=steps[-1].binary,
        entries=steps[-1].entries,
        timings=Timings(
            compile=sum(spent) if spent else None,
            link=link.seconds if link else None,
            cache_hit=all(step.seconds is None for step in steps),
        ),
        log="\n".join(step.log for step in steps if step.log),
        notes=tuple(dict.fromkeys(note for step in steps for note in step.notes)),
        digests=tuple(step.digest for step in steps if step.digest),
        headers={name: digest for step in steps for name, digest in step.headers.items()},
        dependencies=tuple(each for step in steps for each in step.dependencies),
    )
