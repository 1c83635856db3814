"""Launches on device arrays do not wait, so their fault surfaces later, as some other library's error."""

from __future__ import annotations

import sys
from typing import Any

from workbench.errors import WorkbenchError


def after_cell(result: Any) -> None:
    """If a cell failed and CUDA turns out to be dead, says why and what to do."""
    error = getattr(result, "error_in_exec", None)
    backends = sys.modules.get("workbench.runtime.backends")  # Without it, nothing has been launched.
    if backends and error is not None and not isinstance(error, WorkbenchError) and (fault := backends.pending_fault()):
        print(f"DeviceFault: {fault}", file=sys.stderr)
