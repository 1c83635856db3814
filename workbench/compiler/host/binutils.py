"""Reads host binaries with the tools that come with g++."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.errors import UnsupportedError


class Symbols(NamedTuple):
    """`variables` are the writable ones, with their addresses. Those in `zeroed` start as zeros."""

    defined: tuple[str, ...]
    undefined: tuple[str, ...]
    variables: Mapping[str, range]
    zeroed: tuple[str, ...]


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    except FileNotFoundError:
        raise UnsupportedError(f"Host code needs {command[0]}, which is not installed (apt install g++).") from None


@functools.lru_cache(maxsize=8)
def symbols(data: bytes) -> Symbols:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        rows = [line.split() for line in _output("nm", "--portability", file.name).splitlines()]
    sized = {row[0]: (int(row[2], 16), int(row[3], 16)) for row in rows if len(row) == 4 and row[1] in "bBdD"}
    return Symbols(
        tuple(name for name, kind, *_ in rows if kind != "U"),
        tuple(name for name, kind, *_ in rows if kind == "U"),
        {name: range(start, start + size) for name, (start, size) in sized.items()},
        tuple(name for name, kind, *_ in rows if kind in "bB"),
    )


def line_in(path: str, addresses: Sequence[int], name: str) -> int | None:
    """The first line of the source called `name` that these addresses, or the calls inlined at them, come from."""
    places = _output("addr2line", "--inlines", "--exe", path, *map(hex, addresses)) if addresses else ""
    found = re.findall(r"(?m)^(.*):(\d+)", places)
    return next((int(line) for file, line in found if os.path.basename(file) == name and int(line)), None)
