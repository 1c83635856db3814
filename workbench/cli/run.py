"""Run a notebook from top to bottom, and save it as one web page that works offline.

It looks as it does in JupyterLab, with its panels, pictures, formulas and plotly figures. The notebook's own file is
left as it is. If a cell fails, the cells after it are not run, the page is still written, and the exit status is 1.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import re
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from workbench import files
from workbench.errors import OptionError, WorkbenchError, explaining_files
from workbench.panels.views import notebook as notebook_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("notebook", type=Path, metavar="NOTEBOOK", help="an .ipynb file")
    parser.add_argument("-o", "--output", type=Path, metavar="PAGE", help="the page to write (default: NOTEBOOK.html)")
    parser.add_argument("--no-execute", action="store_true", help="use the outputs that the notebook was saved with")


def _read(path: Path) -> Any:
    import nbformat

    try:
        return nbformat.reads(path.read_bytes(), as_version=4)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise OptionError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, AttributeError, AssertionError, nbformat.ValidationError):
        raise OptionError(f"{path} is not a Jupyter notebook.") from None


def _execute(notebook: Any, directory: Path) -> str | None:
    """Runs the cells in place, and says which one failed, if any did."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    # With no directories to search, "python3" is this interpreter, which is known to have the workbench.
    specs = KernelSpecManager(kernel_dirs=[])
    stopped: list[bool] = []

    def stop(task: asyncio.Task[Any]) -> None:
        client.shutdown_kernel = "immediate"  # It is busy, and would not answer a polite request.
        stopped.append(task.cancel())

    def take_signals(**_: Any) -> None:
        """nbclient's own handlers take the kernel away from under the running cell, which ends in a traceback."""
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop, task)

    # Sockets in a private directory, where a TCP port would be open to every user. Their paths must be short.
    with tempfile.TemporaryDirectory(prefix="wb-", dir="/tmp") as sockets:
        manager = AsyncKernelManager(
            kernel_name="python3", kernel_spec_manager=specs, transport="ipc", ip=f"{sockets}/k"
        )
        client = NotebookClient(notebook, manager, store_widget_state=False, on_cell_start=take_signals)
        try:
            # Left to itself, plotly would answer with a script that fetches itself from the network.
            environment = {**os.environ, "PLOTLY_RENDERER": "plotly_mimetype"}
            client.execute(cwd=str(directory), env=environment, cleanup_kc=True)
        except CellExecutionError as error:
            message = re.sub(r"\x1b\[[0-9;]*m", "", error.evalue)
            return f"Code cell {client.code_cells_executed} failed. {error.ename}: {message}"
        except (DeadKernelError, asyncio.CancelledError):
            if stopped:
                raise KeyboardInterrupt from None
            return f"The kernel died in code cell {client.code_cells_executed}."
    return None


def run(args: argparse.Namespace) -> int:
    source: Path = args.notebook
    notebook = _read(source)
    page: Path = args.output or source.with_suffix(".html")
    # Found out now, rather than after a long run.
    if page.suffix == ".ipynb" or (page.exists() and page.samefile(source)):
        raise OptionError(f"-o {page}: the output is a web page, and must not replace a notebook. Name an .html file.")
    if page.is_dir() or not os.access(page if page.exists() else page.parent, os.W_OK):
        raise OptionError(f"-o {page}: no file can be written there. Does its directory exist?")
    failure = None if args.no_execute else _execute(notebook, source.resolve().parent)
    with explaining_files(WorkbenchError, f"{page} cannot be written"):
        files.write(page, notebook_view.page(notebook, source))
    print(f"Wrote {page}")
    if failure:
        print(failure, file=sys.stderr)
    return 1 if failure else 0
