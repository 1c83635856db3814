"""Reads host binaries with the tools that come with g++."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from workbench.errors import UnsupportedError


class Symbols(NamedTuple):
    defined: tuple[str, ...]
    undefined: tuple[str, ...]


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
        rows = [line.split()[:2] for line in _output("nm", "--portability", file.name).splitlines()]
    return Symbols(tuple(name for name, kind in rows if kind != "U"), tuple(name for name, kind in rows if kind == "U"))


def line_in(path: str, addresses: Sequence[int], name: str) -> int | None:
    """The first line of the source called `name` that these addresses, or the calls inlined at them, come from."""
    places = _output("addr2line", "--inlines", "--exe", path, *map(hex, addresses)) if addresses else ""
    found = re.findall(r"(?m)^(.*):(\d+)", places)
    return next((int(line) for file, line in found if os.path.basename(file) == name and int(line)), None)
