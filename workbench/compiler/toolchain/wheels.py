"""NVIDIA's wheels as pip has left them: whether they are of one release, and the line that makes them so.

PyTorch pins `cuda-toolkit` and some of its parts, and pip then leaves the others at the release that they had.
"""

from __future__ import annotations

import functools
import importlib.metadata
from pathlib import Path

# nvcc writes code for the headers of its own release, and PTX that only as new a linker reads.
_WITH_NVCC = ("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-runtime", "nvidia-cuda-nvrtc")


@functools.cache
def installed(*distributions: str) -> str | None:
    """The version of the first that is there. Nothing is imported."""
    for name in distributions:
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return None


def major() -> int:
    """The CUDA that these packages are for."""
    return int((installed("cuda-bindings") or "13").split(".")[0])


def holds(program: str) -> bool:
    return Path(program).resolve().match("nvidia/*/bin/*")


def mismatch() -> str | None:
    """A sentence on nvcc's wheels, if they are of several releases."""
    releases = {name: ".".join(version.split(".")[:2]) for name in _WITH_NVCC if (version := installed(name))}
    if _WITH_NVCC[0] not in releases or len(set(releases.values())) == 1:
        return None
    return f"NVIDIA's packages are of different releases: {', '.join(map(' '.join, releases.items()))}."


def install_line(parts: str = "") -> str:
    """By default for the compilers. It keeps the release of `cuda-toolkit` that is there, which PyTorch needs."""
    parts = parts or "nvrtc,cudart,cccl,nvjitlink,nvcc" + ",crt,nvvm" * (major() >= 13)
    release = installed("cuda-toolkit") or ""
    return f"pip install 'cuda-toolkit[{parts}]=={release if release.startswith(f'{major()}.') else f'{major()}.*'}'"
