"""The IPython magics: they parse words, call the layers below, and display."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from workbench.magics.flags import Flag


class _RunningCell:
    """IPython drops the blank lines above a cell magic, but the editor counts them."""

    def __init__(self) -> None:
        self._text = ""

    def note(self, info: Any) -> None:
        self._text = info.raw_cell or ""

    def first_line(self) -> int:
        above = re.match(r"(\s*)%%", self._text)
        return 2 + (above[1].count("\n") if above else 0)


def register(shell: InteractiveShell) -> None:
    from workbench import compiler

    compiler.warm_up()  # First, so that it starts while the rest is imported.

    from workbench.magics import completion, cuda_kernel, fwt_compare, hooks, kernel_init, py_kernel, stale

    magics: dict[str, tuple[Callable[..., None], Sequence[Flag]]] = {
        "%%cuda_kernel": (cuda_kernel.cuda_kernel, cuda_kernel.FLAGS),
        "%%py_kernel": (py_kernel.py_kernel, py_kernel.FLAGS),
        "%%cuda_file": (cuda_kernel.cuda_file, ()),
        "%kernel_init": (kernel_init.kernel_init, kernel_init.FLAGS),
        "%fwt_compare": (fwt_compare.fwt_compare, fwt_compare.FLAGS),
    }
    hooks.register(shell)
    stale.register(shell)
    running = _RunningCell()
    shell.events.register("pre_run_cell", running.note)
    for name, (function, table) in magics.items():
        _add(shell, name, function, table, running)
    completion.register(shell, {name: table for name, (_, table) in magics.items()})


def _add(shell: Any, name: str, function: Callable[..., None], table: Sequence[Flag], running: _RunningCell) -> None:
    """`function` takes the line and the user's namespace; a cell magic's, the cell's body between them."""
    from IPython.core.magic import no_var_expand

    from workbench.compiler import Source
    from workbench.magics import flags

    def magic(line: str, cell: str | None = None) -> None:
        body = [] if cell is None else [Source(cell, "cell.cu", first_line=running.first_line(), directory=os.getcwd())]
        try:
            function(line, *body, shell.user_ns)
        except KeyboardInterrupt as interrupt:
            # Our frames would tell the user nothing, and IPython takes half a second to draw them.
            vars(interrupt).setdefault("_render_traceback_", lambda: [f"KeyboardInterrupt: {name} was stopped."])
            raise

    listed = f"\n\nFlags:\n{flags.describe(table)}" if table else ""
    magic.__doc__ = f"{inspect.getdoc(function)}{listed}"
    # Variables are filled in word by word, later: Keep in cell needs the line as it was typed.
    expanding_later: Any = no_var_expand
    shell.register_magic_function(expanding_later(magic), "cell" if name[1] == "%" else "line", name.lstrip("%"))
