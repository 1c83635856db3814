"""What follows any cell: a bench, a sweep or a profile shows as plots, and a device fault is explained."""

from __future__ import annotations

import sys
from typing import Any

from workbench.errors import WorkbenchError

_RECORDS = {
    "workbench.measure.records": "Bench",
    "workbench.measure.tuning.sweep": "Sweep",
    "workbench.measure.profile.records": "Profile",
}


def _rich_forms(record: Any) -> dict[str, Any]:
    from workbench.panels import records
    from workbench.panels.views import display

    # The record's own repr stays as the text.
    return {mime: form for mime, form in display.bundle(records.payload(record)).items() if mime != "text/plain"}


def _explain_fault(result: Any) -> None:
    """Launches on device arrays do not wait, so their fault surfaces later, as some other library's error."""
    error = getattr(result, "error_in_exec", None)
    backends = sys.modules.get("workbench.runtime.backends")  # Without it, nothing has been launched.
    if backends and error is not None and not isinstance(error, WorkbenchError) and (fault := backends.pending_fault()):
        print(f"DeviceFault: {fault}", file=sys.stderr)


def register(shell: Any) -> None:
    if _explain_fault not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _explain_fault)
    # By name, so that loading the extension imports neither the records nor the panel.
    if getattr(shell, "kernel", None) is not None:
        for module, name in _RECORDS.items():
            shell.display_formatter.mimebundle_formatter.for_type_by_name(module, name, _rich_forms)
