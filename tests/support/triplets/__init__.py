"""The same kernels in C++, CuPy and Numba."""

import importlib
from pathlib import Path

CPP = Path(__file__).with_name("in_cpp.cu")
DIALECTS = ("cupy", "numba")


def written_in(dialect):
    return importlib.import_module(f"{__name__}.in_{dialect}")
