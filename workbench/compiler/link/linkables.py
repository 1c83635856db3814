"""What `link=` takes: source to compile, or compiled code to pass through."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from workbench.compiler import source
from workbench.compiler.model import Code, CodeKind, Source
from workbench.errors import CompileError, OptionError

MAX_BYTES = 1 << 30
SUFFIXES: Mapping[CodeKind, str] = {
    "ptx": ".ptx",
    "cubin": ".cubin",
    "fatbin": ".fatbin",
    "ltoir": ".ltoir",
    "object": ".o",
    "library": ".a",
}
_KINDS = {suffix: kind for kind, suffix in SUFFIXES.items()}
# nvJitLink trusts what it is told a buffer is, and skips or crashes on one that is something else.
_MAGIC: Mapping[CodeKind, tuple[bytes, ...]] = {
    "cubin": (b"\x7fELF",),
    "object": (b"\x7fELF",),
    "fatbin": (b"\x50\xed\x55\xba",),
    "library": (b"!<arch>\n",),
    "ltoir": (b"\xed\x43\x4e\x7f", b"BC\xc0\xde", b"\xde\xc0\x17\x0b", b"\x50\xed\x55\xba"),
}
_EXECUTABLE = b"\x02\x00"  # An ELF header's e_type.


def read_linkables(given: Any) -> tuple[Source | Code, ...]:
    """One item or several: each a path, a name kept by `%%cuda_file`, a `Source` or a `Code`."""
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    found: list[Source | Code] = []
    for item in map(_read, given if several else [given]):
        if item not in found:  # Two device functions may well name the same file.
            found.append(item)
    return tuple(found)


def _read(item: Any) -> Source | Code:
    if isinstance(item, Source | Code):
        return item
    allowed = f"a .cu file, or compiled code in {', '.join(_KINDS)}"
    if not isinstance(item, str | os.PathLike):
        raise OptionError(f"link takes the path of {allowed}; got {type(item).__name__}.")
    name = os.fspath(item)
    suffix = Path(name).suffix.lower()
    if suffix == ".cu":
        return source.read_source(Path(name))
    if suffix not in _KINDS:
        raise OptionError(f"{name[:200]!r} cannot be linked. Give {allowed}. A header only needs #include.")
    kind, path = _KINDS[suffix], Path(name).expanduser()
    if kind == "ptx":
        kept = source.kept_files().get(str(path))
        return Code(kind, kept or source.decode(source.read_bytes(path, MAX_BYTES), name)[0], path.name)
    data = source.read_bytes(path, MAX_BYTES)
    if not data.startswith(_MAGIC[kind]):
        raise CompileError(f"{name} does not hold what its suffix says: it is no {kind}.")
    if kind == "cubin" and data[16:18] == _EXECUTABLE:
        raise CompileError(f"{name} is a finished program, which cannot be linked. Build it with nvcc -rdc=true.")
    return Code(kind, data, path.name)
