"""The ways out of a result: CSV, JSON, a pandas table and plotly figures."""

from __future__ import annotations

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench import files, serial
from workbench.errors import UnsupportedError

if TYPE_CHECKING:
    import pandas
    from plotly.graph_objects import Figure

SCHEMA = 1

StrPath = str | os.PathLike[str]
Columns = dict[str, list[Any]]

# Column names, each with the attribute that it holds. Points and trials share these.
MEASURED = {
    "rival": "rival",
    "status": "status",
    "seconds": "timing.median",
    "seconds_low": "timing.low",
    "seconds_high": "timing.high",
    "samples": "timing.samples",
    "bytes": "bytes",
    "flops": "flops",
    "max_abs": "check.max_abs",
    "rel_l2": "check.rel_l2",
    "max_ulp": "check.max_ulp",
}
COUNTED = ("global_requests", "global_sectors", "bank_conflicts")
ORIGIN = {name: f"origin.{name}" for name in ("card", "arch", "driver", "method")}
REMARKS = {"message": "message", "tolerance_used": "check.tolerance_used", "warnings": "check.warnings"}


def columns_of(rows: Iterable[Any], attributes: Mapping[str, str]) -> Columns:
    """A value is None where a record on the way to it is. Sentences in a tuple become one text."""
    listed = list(rows)

    def cell(row: Any, path: str) -> Any:
        for name in path.split("."):
            row = None if row is None else getattr(row, name)
        return " ".join(row) if isinstance(row, tuple) else row

    return {name: [cell(row, path) for row in listed] for name, path in attributes.items()}


def _csv_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r"))
    return f"'{value}" if formula else value


def _written(text: str, path: StrPath | None) -> str:
    if path is not None:
        files.write(Path(path).expanduser(), text)
    return text


class Exports:
    """The base of a result that is a dataclass. Its JSON's `kind` is the class's name in lower case."""

    def _columns(self) -> Columns:
        raise NotImplementedError

    def to_json(self, path: StrPath | None = None) -> str:
        """The whole result as JSON. `wb.load_sweep` reads a sweep's.

        Args:
            path: A file to write it to as well. It is replaced in one step, or left whole with an `OSError`.
        """
        document = {"schema": SCHEMA, "kind": type(self).__name__.lower(), **serial.to_json(self)}
        return _written(json.dumps(document, allow_nan=False) + "\n", path)

    def to_csv(self, path: StrPath | None = None) -> str:
        """CSV with a row for each point or trial. Text that a spreadsheet would run as a formula gets a leading `'`.

        Args:
            path: A file to write it to as well. It is replaced in one step, or left whole with an `OSError`.
        """
        text, columns = io.StringIO(), self._columns()
        csv.writer(text).writerows(map(_csv_cell, row) for row in (columns, *zip(*columns.values(), strict=True)))
        return _written(text.getvalue(), path)

    def to_dataframe(self) -> pandas.DataFrame:
        """A pandas table with the rows and columns of `to_csv`.

        Raises:
            UnsupportedError: pandas is not installed.
        """
        try:
            import pandas
        except ModuleNotFoundError:
            raise UnsupportedError("to_dataframe needs pandas: pip install pandas. to_csv needs nothing.") from None
        return pandas.DataFrame(self._columns())

    def figures(self) -> dict[str, Figure]:
        """The plots that a panel draws of it, as plotly figures by title."""
        from workbench.panels.records import figures

        return figures(self)
