"""`%%py_kernel`."""

from __future__ import annotations

import dataclasses
from typing import Any

from workbench import compiler
from workbench.magics import build_flags, flags, stale
from workbench.magics.flags import Flag
from workbench.magics.kernel_cell import CELL_FLAGS, Cell

SIG = Flag("--sig", "'[NAME=]float32[::1], int32'", "A kernel's types; else they come from its case or launch.", True)
_SHARED = [flag for flag in build_flags.BUILD_FLAGS if flag.name not in ("--instantiate", "--run")]
FLAGS = (SIG, *_SHARED, *CELL_FLAGS, *flags.OPTION_FLAGS)


def py_kernel(line: str, body: compiler.Source, namespace: dict[str, Any]) -> None:
    """Runs the cell, builds its @triton.jit, @cuda.jit and @jit.rawkernel() kernels, and shows the panel.

    %%py_kernel --knob TILE=16,[32] --sig 'float32[::1], float32'
    from numba import cuda

    @cuda.jit
    def scale(x, a): ...
    """
    from workbench import runtime
    from workbench.magics.py_cell import PythonRun

    with stale.watching(line, body.text, namespace) as built:
        parsed = flags.parse(line, FLAGS, "%%py_kernel", namespace)
        cell = Cell.read(line, parsed, namespace)
        run = PythonRun(parsed, body, namespace)
        if not parsed.has("--quiet") and (cell.case is not None or runtime.backend_for(run.options).hardware):
            runtime.warm_up(run.options)  # It starts while the compiler works.
        module = run.execute()
        cell = dataclasses.replace(cell, binding=run.bind)
        cell.bind(module)
        built(module)
    cell.show(module)
