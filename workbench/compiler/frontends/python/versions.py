"""Which CuPy and Numba are installed, and whether the adapters were written for them."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import re

from workbench.compiler.frontends.python.cupy import cupy_adapter
from workbench.compiler.frontends.python.numba import numba_adapter
from workbench.compiler.frontends.python.script import COMPILERS, Dialect
from workbench.errors import UnsupportedError

_RANGES = {"cupy": cupy_adapter.VERSIONS, "numba": numba_adapter.VERSIONS}
_DISTRIBUTIONS = {"cupy": cupy_adapter.DISTRIBUTIONS, "numba": numba_adapter.DISTRIBUTIONS}


@functools.cache
def installed(*distributions: str) -> str | None:
    """The version of the first that is there. Nothing is imported."""
    for name in distributions:
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return None


def identity(dialect: Dialect) -> list[str | None]:
    """Changes when anything that makes the dialect's code is upgraded."""
    others = ("numba", "llvmlite", "nvidia-nvvm") if dialect == "numba" else ()
    return [installed(*_DISTRIBUTIONS[dialect]), *(installed(name) for name in ("numpy", *others))]


def title(dialect: Dialect) -> str:
    return f"{'numba-cuda' if dialect == 'numba' else 'CuPy'} {installed(*_DISTRIBUTIONS[dialect])}"


def require(dialect: Dialect) -> None:
    if dialect == "numba" and os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0"):
        raise UnsupportedError("NUMBA_ENABLE_CUDASIM turns Numba's compiler off. Unset it, and use device='sim'.")
    version, (low, high) = installed(*_DISTRIBUTIONS[dialect]), _RANGES[dialect]
    if not low <= tuple(map(int, re.findall(r"\d+", version or "")[:2])) < high:
        name = next(filter(installed, _DISTRIBUTIONS[dialect]), _DISTRIBUTIONS[dialect][0])
        wanted = "{}>={}.{},<{}.{}".format(name, *low, *high)
        raise UnsupportedError(
            f"{COMPILERS[dialect]} kernels need {wanted}, and {version or 'none'} is installed. "
            f"Fix: pip install '{wanted}'"
        )
