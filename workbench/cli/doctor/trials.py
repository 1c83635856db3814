"""One real kernel for each compiler: built afresh, disassembled, and run on the GPU or in the simulator."""

from __future__ import annotations

import importlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import workbench as wb
from workbench import runtime
from workbench.compiler import host
from workbench.errors import UnsupportedError
from workbench.options import resolve
from workbench.runtime.api import make_request
from workbench.runtime.backends.counters import CountersUnavailable

_SOURCE = Path(__file__).with_name("total.cu")


def _run(module: Any, shape: Any = (1, 32)) -> str:
    """`module` has a kernel `total(x, sum)`, for one warp."""
    x, total = np.arange(32, dtype=np.int32), np.zeros(1, np.int32)
    kernel = module["total"]
    if module.why_not_runnable:
        return f"built for {module.options.arch}, which this GPU cannot run"
    kernel[shape](x, total)
    if "EXIT" not in kernel.sass:
        raise UnsupportedError("nvdisasm gave no code.\nFix: pip install --upgrade nvidia-cuda-nvdisasm")
    if total[0] != x.sum():
        raise UnsupportedError(f"a kernel gave {total[0]} in place of {x.sum()}.")
    return f"built for {module.options.arch}, and run ({runtime.backend_for(module.options).name})"


def with_nvrtc() -> str:
    return f"a CUB kernel {_run(wb.compile(_SOURCE, compiler='nvrtc'))}"


def with_nvcc() -> str:
    """A whole program uses more of the toolkit than a kernel does: the launch stubs, Thrust and the static runtime."""
    done = _run(wb.compile(_SOURCE, compiler="nvcc"))
    request = make_request(_SOURCE, runtime.targeted(resolve()), defines={"HOST_CODE": 1})
    host.executable(host.build(request, simulated=False))
    return f"a CUB kernel {done}; a Thrust program linked"


def with_counters() -> str:
    module = wb.compile(_SOURCE, compiler="nvrtc")
    if module.why_not_runnable:
        return f"not tried, since this GPU cannot run {module.options.arch}"
    case = wb.Case((np.arange(32, dtype=np.int32), np.zeros(1, np.int32)), grid=1, block=32)
    if notes := wb.profile(module["total"], case).notes:
        raise CountersUnavailable(notes[0])
    return "a kernel profiled by the card's counters"


def with_python(dialect: str) -> str:
    """Its kernel is in a module of its own, since importing the compiler is a part of the trial."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # That CuPy's `rawkernel` is experimental.
        kernel = importlib.import_module(f"{__package__}.total_in_{dialect}").total
    return f"a kernel {_run(wb.compile(kernel), (1,) if dialect == 'triton' else (1, 32))}"
