"""Run a notebook from top to bottom, and save it as one web page that works offline.

It looks as it does in JupyterLab, with its panels, pictures, formulas and plotly figures. The notebook's own file is
left as it is. If a cell fails, the cells after it are not run, the page is still written, and the exit status is 1.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from workbench import files
from workbench.cli import notebooks
from workbench.errors import OptionError, WorkbenchError, explaining_files
from workbench.panels.views import notebook as notebook_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("notebook", type=Path, metavar="NOTEBOOK", help="an .ipynb file")
    parser.add_argument("-o", "--output", type=Path, metavar="PAGE", help="the page to write (default: NOTEBOOK.html)")
    parser.add_argument("--no-execute", action="store_true", help="use the outputs that the notebook was saved with")


def run(args: argparse.Namespace) -> int:
    source: Path = args.notebook
    notebook = notebooks.read(source)
    page: Path = args.output or source.with_suffix(".html")
    # Found out now, rather than after a long run.
    if page.suffix == ".ipynb" or (page.exists() and page.samefile(source)):
        raise OptionError(f"-o {page}: the output is a web page, and must not replace a notebook. Name an .html file.")
    if not files.can_write(page):
        raise OptionError(f"-o {page}: no file can be written there. Does its directory exist?")
    failure = None if args.no_execute else notebooks.execute(notebook, source.resolve().parent)
    with explaining_files(WorkbenchError, f"{page} cannot be written"):
        files.write(page, notebook_view.page(notebook, source))
    print(f"Wrote {page}")
    if failure:
        print(failure, file=sys.stderr)
    return 1 if failure else 0
