"""`workbench record NOTEBOOK`: runs it on a GPU, and saves its outputs with each panel's recording."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench import files
from workbench.cli import notebooks
from workbench.errors import OptionError, UnsupportedError, WorkbenchError, explaining_files
from workbench.options import resolve
from workbench.panels.recorded import stored
from workbench.runtime import backend_for


def _made(cell: Any) -> list[Any]:
    """The kernel leaves each recording in its output's metadata."""
    return [each for output in cell.outputs if (each := output.get("metadata", {}).get(stored.KEY))]


def _report(cell: Any) -> None:
    for each in map(stored.read, _made(cell)):
        count, timed = len(each.points), sum(point.timed for point in each.points)
        failed = f"; it is wrong or fails at {each.failed} of its settings" if each.failed else ""
        print(f"  {each.title}: {count} point{'s' * (count != 1)}, {timed or 'none'} timed{failed}", flush=True)


def _keep_recordings(cell: Any) -> None:
    """Moves them to the cell's metadata, which Run All spares."""
    cell.metadata.pop(stored.KEY, None)
    if made := _made(cell):
        cell.metadata[stored.KEY] = {"recordings": made}
    for output in cell.outputs:
        output.get("metadata", {}).pop(stored.KEY, None)


def _record(source: Path, target: Path, device: str | None) -> bool:
    import nbformat

    before, notebook = source.read_bytes(), notebooks.read(source)
    print(f"Recording {source}", flush=True)
    variables = {} if device is None else {"WB_DEVICE": device}
    directory = source.resolve().parent
    if failure := notebooks.execute(notebook, directory, recording=True, variables=variables, after_cell=_report):
        print(f"{failure}\n{target} was not written.", file=sys.stderr)
        return False
    for cell in notebooks.cells_to_run(notebook):
        _keep_recordings(cell)
    if target.resolve() == source.resolve() and source.exists() and source.read_bytes() != before:
        names = (f"{source.stem}.recorded{number or ''}.ipynb" for number in itertools.count())
        target = next(path for path in map(source.with_name, names) if not path.exists())
        print(f"{source} was saved meanwhile, and is left as it is.")
    with explaining_files(WorkbenchError, f"{target} cannot be written"):
        files.write(target, nbformat.writes(notebook) + "\n")  # type: ignore[no-untyped-call]
    print(f"Wrote {target}, {target.stat().st_size / 1e6:.1f} MB.", flush=True)
    return True


def record(sources: Sequence[Path], output: Path | None, device: str | None) -> int:
    """All that can be refused is refused before the first is run."""
    if output and (len(sources) > 1 or output.suffix != ".ipynb"):
        raise OptionError(f"-o {output}: it takes the name of an .ipynb file, for a copy of one notebook.")
    for source in sources:
        notebooks.read(source)
        target = output or source
        if not files.can_write(target):
            raise OptionError(f"{target} cannot be written. Name another file with -o.")
    if backend_for(resolve({"device": device}, "--device")).hardware is None:
        raise UnsupportedError(
            "Recording needs a GPU, and none is in use here. `workbench run NOTEBOOK` runs a notebook without one."
        )
    done = [_record(source, output or source, device) for source in sources]
    return 0 if all(done) else 1
