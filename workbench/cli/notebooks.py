"""Reads a notebook and runs it with nobody watching, for `workbench run` and `workbench record`."""

from __future__ import annotations

import asyncio
import os
import re
import signal
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from workbench.errors import OptionError
from workbench.panels.recorded import stored


def read(path: Path) -> Any:
    import nbformat

    try:
        return nbformat.reads(path.read_bytes(), as_version=4)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise OptionError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, AttributeError, AssertionError, nbformat.ValidationError):
        raise OptionError(f"{path} is not a Jupyter notebook.") from None


def cells_to_run(notebook: Any) -> list[Any]:
    """nbclient passes over those tagged `skip-execution`, whose outputs may be costly to make again."""
    code = (cell for cell in notebook.cells if cell.cell_type == "code")
    return [cell for cell in code if "skip-execution" not in cell.metadata.get("tags", ())]


def execute(
    notebook: Any,
    directory: Path,
    *,
    recording: bool = False,
    variables: Mapping[str, str] | None = None,
    after_cell: Callable[[Any], None] = lambda cell: None,
) -> str | None:
    """Runs the cells in place, and says which one failed, if any did."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    for cell in cells_to_run(notebook):
        cell.outputs, cell.execution_count = [], None
    kept_widgets = notebook.metadata.pop("widgets", None) is not None  # Of the outputs that have just gone.
    # With no directories to search, "python3" is this interpreter, which is known to have the workbench.
    specs = KernelSpecManager(kernel_dirs=[])
    stopped: list[bool] = []

    def stop(task: asyncio.Task[Any]) -> None:
        client.shutdown_kernel = "immediate"  # It is busy, and would not answer a polite request.
        stopped.append(task.cancel())

    def before_cell(cell: Any, **_: Any) -> None:
        # nbclient's own handlers take the kernel away from under the running cell, which ends in a traceback.
        task = asyncio.current_task()
        assert task is not None
        assert client.kc is not None
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop, task)
        # JupyterLab sends a cell's metadata with its code, and nbclient does not.
        own = {stored.RECORD: True} if recording else {"recordings": stored.in_cell(cell.metadata)}
        client.kc.session.metadata = {stored.KEY: own}

    # Sockets in a private directory, where a TCP port would be open to every user. Their paths must be short.
    with tempfile.TemporaryDirectory(prefix="wb-", dir="/tmp") as sockets:
        manager = AsyncKernelManager(
            kernel_name="python3", kernel_spec_manager=specs, transport="ipc", ip=f"{sockets}/k"
        )
        client = NotebookClient(
            notebook,
            manager,
            record_timing=False,
            on_cell_start=before_cell,
            on_cell_executed=lambda cell, **_: after_cell(cell),
        )
        try:
            # Left to itself, plotly would answer with a script that fetches itself from the network.
            environment = {**os.environ, "PLOTLY_RENDERER": "plotly_mimetype", **(variables or {})}
            client.execute(cwd=str(directory), env=environment, cleanup_kc=True)
        except CellExecutionError as error:
            message = re.sub(r"\x1b\[[0-9;]*m", "", error.evalue)
            return f"Code cell {client.code_cells_executed} failed. {error.ename}: {message}"
        except (DeadKernelError, asyncio.CancelledError):
            if stopped:
                raise KeyboardInterrupt from None
            return f"The kernel died in code cell {client.code_cells_executed}."
    if not kept_widgets:
        notebook.metadata.pop("widgets", None)
    return None
