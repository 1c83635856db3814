"""`%%cuda_kernel` and `%%cuda_file`."""

from __future__ import annotations

import re
from collections.abc import MutableMapping
from typing import Any

from workbench import compiler
from workbench.errors import CompileError, OptionError
from workbench.magics import build_flags, flags, program, stale
from workbench.magics.kernel_cell import CELL_FLAGS, Cell

FLAGS = (*build_flags.BUILD_FLAGS, *CELL_FLAGS, *flags.OPTION_FLAGS)

_PYTHON = re.compile(r"^@[\w.]*(jit|rawkernel)\b|^def \w+\(", re.MULTILINE)


def _build(request: compiler.Request) -> compiler.Build:
    try:
        return compiler.build(request)
    except CompileError as error:
        if not _PYTHON.search(request.source.text):
            raise
        hint = "This cell is Python, and %%cuda_kernel takes CUDA C++. For Triton, Numba or CuPy, use %%py_kernel."
        raise CompileError(f"{hint}\n{error}", log=error.log, line=error.line) from None


def cuda_kernel(line: str, body: compiler.Source, namespace: MutableMapping[str, Any]) -> None:
    """Compiles the cell's CUDA C++, binds each kernel to a Python name, and shows the panel.

    %%cuda_kernel --knob BLOCK=128,[256] --case my_case --sizes 2**12..2**24
    __global__ void scale(float* x, int n) { ... }
    """
    from workbench import runtime

    with stale.watching(line, body.text, namespace) as built:
        parsed = flags.parse(line, FLAGS, "%%cuda_kernel", namespace)
        request = build_flags.request_of(parsed, body)
        runs_main = parsed.has("--run") and program.has_main(request)
        simulated = runs_main and not runtime.backend_for(request.options).hardware
        # With no case of its own, the panel runs the program, and so has the counts of its launches.
        in_panel = simulated and not parsed.has("--quiet") and not parsed.has("--case")
        cell = Cell.read(line, parsed, namespace, whole_program=in_panel)
        if not parsed.has("--quiet") and (cell.case is not None or runtime.backend_for(request.options).hardware):
            runtime.warm_up(request.options)  # It starts while the compiler works.
        module = runtime.make_module(_build(request), build_flags.knobs_of(parsed))
        cell.bind(module)
        built(module)
    cell.show(module)
    if not in_panel:
        program.run_if_asked(module, parsed.has("--run"))


def cuda_file(line: str, body: compiler.Source, namespace: MutableMapping[str, Any]) -> None:
    """Keeps a header or .cu file in memory, where #include, --link and link= find it by name.

    %%cuda_file tile.cuh
    constexpr int TILE = 32;
    """
    words = flags.split(line, "%%cuda_file", namespace)
    if len(words) != 1 or words[0].text.startswith("-"):
        raise OptionError("%%cuda_file takes one word, the file's name, as in %%cuda_file tile.cuh.")
    # Blank lines stand for those above the body, so that errors count lines as the cell does.
    compiler.keep_file(words[0].text, "\n" * (body.first_line - 1) + body.text)
