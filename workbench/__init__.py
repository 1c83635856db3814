"""Kernel Workbench: write a GPU kernel, and see its code, resources, speed and accuracy side by side.

Names resolve on first use, so importing the package loads neither NumPy nor CUDA.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from workbench import errors
from workbench.errors import (
    CompileError,
    DeviceFault,
    LaunchError,
    MachineError,
    OptionError,
    OutOfBoundsError,
    UndefinedVariableError,
    UnsupportedError,
    WorkbenchError,
)
from workbench.options import init, using

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from workbench.measure import Call, Case, Launch, bench, check, load_sweep, out, tune
    from workbench.measure.profile.run import profile
    from workbench.ops import fwt, hadamard, iqp_encode, ozaki_gemm
    from workbench.panels import panel
    from workbench.runtime import cdiv, compile, compile_all, link, strided, tensor_map, texture, torch_op

__version__ = "0.1.0"

__all__ = [
    "Call",
    "Case",
    "CompileError",
    "DeviceFault",
    "Launch",
    "LaunchError",
    "MachineError",
    "OptionError",
    "OutOfBoundsError",
    "UndefinedVariableError",
    "UnsupportedError",
    "WorkbenchError",
    "bench",
    "cdiv",
    "check",
    "compile",
    "compile_all",
    "fwt",
    "hadamard",
    "init",
    "iqp_encode",
    "link",
    "load_sweep",
    "out",
    "ozaki_gemm",
    "panel",
    "profile",
    "strided",
    "tensor_map",
    "texture",
    "torch_op",
    "tune",
    "using",
]

_LAYERS = {
    "runtime": ("cdiv", "compile", "compile_all", "link", "strided", "tensor_map", "texture", "torch_op"),
    "measure": ("Call", "Case", "Launch", "bench", "check", "load_sweep", "out", "tune"),
    "measure.profile.run": ("profile",),
    "ops": ("fwt", "hadamard", "iqp_encode", "ozaki_gemm"),
    "panels": ("panel",),
}


def _layer(name: str) -> Any:
    errors.require_served_platform()
    return importlib.import_module(f"workbench.{name}")


def __getattr__(name: str) -> Any:
    for layer, names in _LAYERS.items():
        if name in names:
            globals()[name] = value = getattr(_layer(layer), name)
            return value
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Registers the magics; IPython calls this for `%load_ext workbench`."""
    _layer("magics").register(shell)
