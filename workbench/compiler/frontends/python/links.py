"""The files and in-memory code that a Numba function asks to be linked with."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable, Mapping
from typing import Any

from workbench.compiler import lexical, source
from workbench.compiler.link import linkables
from workbench.compiler.model import Code, CodeKind, Source
from workbench.errors import UnsupportedError

_KINDS: Mapping[str, CodeKind] = {
    "PTXSource": "ptx",
    "Cubin": "cubin",
    "Fatbin": "fatbin",
    "Archive": "library",
    "Object": "object",
    "LTOIR": "ltoir",
}

# Something to link, in a form that JSON can hold: a path, [Numba's class name, file name, code in base 64], or
# [SHIM, includes, one C++ function].
Link = str | list[str]
SHIM = "shim"


def is_shim(link: Link) -> bool:
    return not isinstance(link, str) and link[0] == SHIM


def describe(item: Any) -> Link:
    if isinstance(item, str | os.PathLike):
        return str(os.fspath(item))
    kind = next((base.__name__ for base in type(item).__mro__ if base.__name__ in ("CUSource", *_KINDS)), None)
    if kind is None:
        raise UnsupportedError(f"link takes paths, or code such as cuda.CUSource; got {type(item).__name__}.")
    if item.setup_callback or item.teardown_callback:
        raise UnsupportedError(f"{item.name} has callbacks, which only Numba's own loader can call.")
    data = item.data.encode() if isinstance(item.data, str) else bytes(item.data)
    return [kind, item.name.strip("<>"), base64.b64encode(data).decode()]


def resolve(links: Iterable[Link], kept: Mapping[str, str] | None) -> tuple[Source | Code, ...]:
    """`kept` has the texts of `%%cuda_file`, where they are not this process's own."""
    listed = list(links)
    items = [_item(link, kept or {}) for link in listed if not is_shim(link)]
    if shims := [link for link in listed if is_shim(link)]:
        text = "\n".join([*sorted({link[1] for link in shims}), *sorted({link[2] for link in shims})])
        # Inline functions are weak, so code that was compiled apart may bring the same ones to one link.
        items.append(Source(lexical.force_inlining(text), "numba_shims.cu", directory=os.getcwd()))
    return linkables.read_linkables(items)


def _item(link: Link, kept: Mapping[str, str]) -> str | Source | Code:
    if isinstance(link, str):
        return Source(kept[link], link, directory=os.getcwd()) if link in kept and link.endswith(".cu") else link
    kind, name, data = link[0], link[1], base64.b64decode(link[2])
    if kind == "CUSource":
        return Source(source.decode(data, name)[0], name.removesuffix(".cu") + ".cu", directory=os.getcwd())
    return Code(_KINDS[kind], data.decode() if kind == "PTXSource" else data, name)
