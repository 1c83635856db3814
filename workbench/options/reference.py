"""The option table as the tables of `docs/options.md`. To renew them: `python -m workbench.options.reference FILE`."""

from __future__ import annotations

import itertools
import sys
from pathlib import Path

from workbench import files
from workbench.options import kinds
from workbench.options.table import OPTIONS, Option

MARKER = "<!-- The rest is written by `python -m workbench.options.reference docs/options.md`. -->"
# These depend on the machine.
_DEFAULTS = {"num_compile_threads": "the cores, at most 4", "cache_dir": "`$XDG_CACHE_HOME/kernel-workbench`"}


def _row(row: Option) -> str:
    default = "none" if row.default in (None, ()) else f"`{row.kind.format(row.default)}`"
    values = "on, off" if isinstance(row.kind, kinds.Switch) else row.kind.allowed
    cells = (f"`{row.name}`", _DEFAULTS.get(row.name, default), values, "yes" if row.builds else "", row.help)
    return f"| {' | '.join(cells)} |"


def renewed(page: str) -> str:
    """`page` with all that follows the marker written afresh."""
    lines = [page.partition(MARKER)[0] + MARKER]
    for group, rows in itertools.groupby(OPTIONS.values(), lambda row: row.group):
        lines += ["", f"## {group.capitalize()}", "", "| Option | Default | Values | Rebuilds | Effect |"]
        lines += ["|---|---|---|---|---|", *map(_row, rows)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    files.write(path, renewed(path.read_text(encoding="utf-8")))
