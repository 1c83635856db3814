"""Finds the recordings that may serve a panel."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench import files
from workbench.panels.recorded import stored

_LARGEST_NOTEBOOK = 64 << 20


def knows_cell(metadata: Mapping[str, Any]) -> bool:
    """Whether the request to run a cell carries that cell's metadata, as JupyterLab's and `workbench run`'s do."""
    return "cellId" in metadata or stored.KEY in metadata


@functools.lru_cache(maxsize=64)
def _in_notebook(path: Path, modified: int) -> list[Any]:
    if b'"recordings"' not in (data := path.read_bytes()):
        return []
    return [each for cell in json.loads(data)["cells"] for each in stored.in_cell(cell["metadata"])]


def nearby(title: str) -> list[Any]:
    """For a front end that sends no metadata: those of this title, in the working directory and the tutorials."""
    found = []
    for path in (path for directory in (Path(), *files.TUTORIALS) for path in sorted(directory.glob("*.ipynb"))):
        # Someone else's broken notebook is no fault of this one.
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            if (status := path.stat()).st_size <= _LARGEST_NOTEBOOK:
                found += [each for each in _in_notebook(path.absolute(), status.st_mtime_ns) if each["title"] == title]
    return found
