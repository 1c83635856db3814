"""Shows the records of `wb.bench` and `wb.tune` as plots when one ends a cell."""

from __future__ import annotations

from typing import Any

_RECORDS = {"workbench.measure.records": "Bench", "workbench.measure.tuning.sweep": "Sweep"}


def _rich_forms(record: Any) -> dict[str, Any]:
    from workbench.panels import records
    from workbench.panels.views import display

    # The record's own repr stays as the text.
    return {mime: form for mime, form in display.bundle(records.payload(record)).items() if mime != "text/plain"}


def register(shell: Any) -> None:
    """By name, so that loading the extension imports neither the records nor the panel."""
    if getattr(shell, "kernel", None) is not None:
        for module, name in _RECORDS.items():
            shell.display_formatter.mimebundle_formatter.for_type_by_name(module, name, _rich_forms)
