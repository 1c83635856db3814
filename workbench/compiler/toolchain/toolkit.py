"""Which compiler, headers and tools this machine has: NVIDIA's wheels, or else a system toolkit."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from workbench.compiler import cache, pool
from workbench.compiler.model import Stamp, compute_capability
from workbench.compiler.toolchain import wheels
from workbench.errors import OptionError, UnsupportedError
from workbench.options import Options

_FIX = "Run `workbench doctor`, which names what is missing and the fix."


@dataclass(frozen=True)
class Toolkit:
    version: tuple[int, int]  # NVRTC's.
    path: str
    include_dirs: tuple[str, ...]
    architectures: tuple[str, ...]
    identity: str  # Changes when any of these is upgraded.

    @property
    def name(self) -> str:
        return "NVRTC {}.{}".format(*self.version)


def stamp(path: str | Path | None) -> Stamp | None:
    """Tells one installed version of a file from another."""
    try:
        status = os.stat(path or "")
    except (OSError, ValueError):
        return None
    return os.path.realpath(path or ""), status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def find_program(name: str) -> str | None:
    from cuda import pathfinder

    # nvdisasm has wheels only from CUDA 13 on, and those give no live registers for a cubin of CUDA 12's.
    unfit = wheels.mismatch() if name == "nvcc" else name == "nvdisasm" and wheels.major() < 13
    if unfit and (nvcc := _system_nvcc()) and (beside := shutil.which(name, path=os.path.dirname(nvcc))):
        return beside
    return pathfinder.find_nvidia_binary_utility(name) or shutil.which(name)


def _system_nvcc() -> str | None:
    """That of a whole toolkit, if it is of NVRTC's release: it brings its own headers."""
    nvrtc = wheels.installed("nvidia-cuda-nvrtc" if wheels.major() >= 13 else "nvidia-cuda-nvrtc-cu12")
    release = ".".join((nvrtc or "").split(".")[:2])
    homes = (os.environ.get("CUDA_HOME"), f"/usr/local/cuda-{release}")
    for path in (*(shutil.which("nvcc", path=f"{home}/bin") for home in homes if home), shutil.which("nvcc")):
        with contextlib.suppress(UnsupportedError):
            if path and not wheels.holds(path) and nvcc_release(path) == release:
                return os.path.realpath(path)
    return None


@functools.cache
def nvcc_release(path: str) -> str:
    try:
        banner = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnsupportedError(f"{path} does not run: {error}") from None
    if not (release := re.search(r"release (\d+\.\d+)", banner)):
        raise UnsupportedError(f"{path} is not nvcc: its --version names no CUDA release.")
    return release[1]


def _include_dirs() -> tuple[str, ...]:
    from cuda import pathfinder

    # `nvcc` stands for the crt/ headers, which are a wheel of their own.
    found = [pathfinder.find_nvidia_header_directory(part) for part in ("cudart", "cccl", "nvcc")]
    if nvcc := find_program("nvcc"):
        beside = Path(nvcc).resolve().parents[1] / "include"
        if not any(Path(each, "crt").is_dir() for each in found if each):
            found.append(str(beside))
        if not found[1]:
            found.append(str(beside / "cccl"))
    return tuple(dict.fromkeys(each for each in found if each and os.path.isdir(each)))


@functools.cache
def locate() -> Toolkit:
    """Loads NVRTC, so it is for workers; everyone else calls `installed`."""
    try:
        from cuda import pathfinder
        from cuda.bindings import nvrtc

        path = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
        _, major, minor = nvrtc.nvrtcVersion()
        _, numbers = nvrtc.nvrtcGetSupportedArchs()
    except (ImportError, RuntimeError, OSError) as error:
        raise UnsupportedError(f"NVRTC cannot be loaded: {str(error).splitlines()[0]}\n{_FIX}") from None
    suffixes = {number: ("", "a", "f")[: 1 + (number >= 90) + (number >= 100)] for number in numbers}
    targets = tuple(f"sm_{number}{suffix}" for number in numbers for suffix in suffixes[number])
    directories, nvcc = _include_dirs(), find_program("nvcc")
    markers = ("cuda_runtime_api.h", "cuda/std/__cccl/version.h", "crt/mma.h", ".")
    linker = next(Path(path).parent.glob("libnvJitLink.so*"), None)
    files = [path, linker, nvcc, shutil.which("g++"), *(Path(each, name) for each in directories for name in markers)]
    environment = {name: value for name, value in os.environ.items() if name.startswith(("NUMBA_", "CUPY_"))}
    identity = cache.digest(major, minor, [stamp(file) for file in files], environment)
    return Toolkit((major, minor), path, directories, targets, identity)


@functools.cache
def installed() -> Toolkit:
    """Asks a worker, since loading NVRTC here would decide which version PyTorch or CuPy get later."""
    return pool.call(Options(), locate)


def architectures() -> tuple[str, ...]:
    return installed().architectures


def check_arch(options: Options) -> None:
    toolkit = installed()
    if options.arch in toolkit.architectures or options.nvcc_path:
        return
    numbers = [compute_capability(arch) for arch in (options.arch, *toolkit.architectures)]
    fix = ""
    if numbers[0] < min(numbers[1:]):
        fix = " Older targets need an older toolkit: CUDA 12 goes back to sm_50."
    elif numbers[0] > max(numbers[1:]):
        fix = " For a newer target: pip install --upgrade 'cuda-toolkit[nvrtc,nvjitlink,nvcc]'."
    raise OptionError(
        f"{options.origin('arch')}: {toolkit.name} cannot build for {options.arch}. "
        f"Set arch to one of {', '.join(toolkit.architectures)}.{fix}"
    )
