"""Launches on device arrays do not wait, so their fault surfaces later, as some other library's error."""

from __future__ import annotations

import sys
from typing import Any

from workbench.errors import DeviceFault, WorkbenchError


def after_cell(result: Any) -> None:
    """If a cell failed and CUDA turns out to be dead, says why and what to do."""
    error = getattr(result, "error_in_exec", None)
    if (
        error is None
        or isinstance(error, WorkbenchError)
        or "workbench.runtime.backends.cuda.fast_launch" not in sys.modules
    ):
        return
    from workbench.runtime.backends.cuda import driver

    try:
        driver.call("cuStreamQuery", 0)
    except driver.DriverError as status:
        if isinstance(fault := driver.explain(status, "The last kernel"), DeviceFault):
            print(f"DeviceFault: {fault}", file=sys.stderr)
