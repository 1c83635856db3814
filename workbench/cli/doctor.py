"""Check the GPU, the driver, each tool and the options, and name the fix for whatever is wrong.

The exit status is 1 if something is. Having no GPU is not wrong: kernels then run in the simulator.
"""

from __future__ import annotations

import argparse
import dataclasses
import os
import platform
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import workbench
from workbench import compiler
from workbench.cli.config import listing
from workbench.compiler import cache, pool
from workbench.compiler.frontends.python.versions import installed
from workbench.compiler.link import nvjitlink
from workbench.compiler.toolchain import nvcc, toolkit
from workbench.errors import UnsupportedError, WorkbenchError, explaining_files
from workbench.options import Options, config, resolve

_WHEELS = "pip install 'cuda-toolkit[nvrtc,cudart,cccl,crt,nvvm,nvjitlink,nvcc]'"
_PROBE = "__global__ void probe(int* answer) { *answer = 42; }"


class _Optional(Exception):
    """A part is missing that only some features need."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def _gpu(options: Options) -> str:
    from workbench import runtime

    if gpu := (backend := runtime.backend_for(options)).hardware:
        return f"{backend.name} ({backend.arch}, {gpu.memory_bytes / 2**30:.0f} GiB), driver {backend.driver}"
    if options.device != "auto":
        return f"not used: device is {options.device} (from {options.origin('device')})"
    hidden = " (CUDA_VISIBLE_DEVICES may be hiding it)" if "CUDA_VISIBLE_DEVICES" in os.environ else ""
    raise _Optional(f"no NVIDIA driver or card{hidden}: kernels run in the simulator, and nothing is timed")


def _nvrtc(options: Options) -> str:
    try:
        kit = toolkit.installed()
    except UnsupportedError as error:
        raise UnsupportedError(f"{str(error).splitlines()[0]}\nFix: {_WHEELS} cuda-bindings") from None
    return "{}.{}  {}".format(*kit.version, kit.path)


def _headers(options: Options) -> str:
    directories = toolkit.installed().include_dirs
    for name in ("cuda_fp16.h", "crt/mma.h", "cub/config.cuh"):
        if not any(Path(directory, name).is_file() for directory in directories):
            raise UnsupportedError(f"<{name}> is not found.\nFix: {_WHEELS}")
    return ", ".join(directories)


def _linker(options: Options) -> str:
    version = pool.call(options, nvjitlink.version)
    if version < toolkit.installed().version:
        raise UnsupportedError("{}.{} is older than NVRTC.\nFix: pip install -U nvidia-nvjitlink".format(*version))
    return "{}.{}".format(*version)


def _disassembler(options: Options) -> str:
    if not (path := toolkit.find_program("nvdisasm")):
        raise UnsupportedError("not found, so there is no SASS.\nFix: pip install nvidia-cuda-nvdisasm")
    banner = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=30).stdout
    return f"{''.join(re.findall(r'release ([0-9.]+[0-9])', banner))}  {path}"


def _nvcc(options: Options) -> str:
    try:
        path = nvcc.find(options)
    except UnsupportedError as error:
        if options.nvcc_path or options.compiler == "nvcc":
            raise
        raise _Optional(f"{error} Only source with host code needs it.") from None
    release, kit = nvcc.version(path), toolkit.installed()
    if int(release.split(".")[0]) > kit.version[0]:
        raise _Optional(
            f"{release}  {path}\nIt is of a later CUDA than {kit.name}, so what it builds may not link or load. "
            "Point nvcc_path at one that matches."
        )
    return f"{release}  {path}"


def _cupy(options: Options) -> str:
    found = {name: version for name in ("cupy", "cupy-cuda12x", "cupy-cuda13x") if (version := installed(name))}
    wanted = f"cupy-cuda{toolkit.installed().version[0]}x"
    if list(found) not in (["cupy"], [wanted]):
        removal = f"pip uninstall {' '.join(found)}; " if found else ""
        raise UnsupportedError(f"found {' and '.join(found) or 'none'}.\nFix: {removal}pip install {wanted}")
    return ", ".join(f"{name} {version}" for name, version in found.items())


def _jupyter(options: Options) -> str:
    versions = {name: installed(name) for name in ("jupyterlab", "ipywidgets", "plotly")}
    if missing := [name for name, version in versions.items() if not version]:
        raise _Optional(f"panels need it: pip install {' '.join(missing)}")
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _cache(options: Options) -> str:
    if not options.offline_cache:
        return "not in use"
    advice = "\nFix: workbench config set cache_dir PATH"
    with explaining_files(UnsupportedError, f"{options.cache_dir} cannot be written", advice):
        os.makedirs(options.cache_dir, exist_ok=True)
        with tempfile.TemporaryFile(dir=options.cache_dir, buffering=0) as file:
            file.write(bytes(4096))
    used = cache.usage(options.cache_dir)
    return f"{used.entries} entries, {used.size / 2**20:.1f} MiB  {options.cache_dir}"


def _trial(options: Options) -> str:
    """The whole way from source to SASS, and to a result where there is a GPU."""
    import numpy as np

    from workbench import runtime

    quiet = dict.fromkeys(("dump_ptx", "dump_sass", "ptxas_verbose", "print_compiler_command"), False)
    chosen = runtime.targeted(options.replace({"offline_cache": False, **quiet}))
    module = runtime.Module(compiler.build(compiler.Request(compiler.Source(_PROBE), chosen)), {})
    if "EXIT" not in module["probe"].sass:
        raise UnsupportedError("nvdisasm gave no code.\nFix: pip install -U nvidia-cuda-nvdisasm")
    if not runtime.backend_for(options).hardware or module.why_not_runnable:
        return f"built and disassembled for {chosen.arch}"
    answer = np.zeros(1, np.int32)
    module["probe"][1, 1](answer)
    if answer[0] != 42:
        raise UnsupportedError(f"a kernel wrote {answer[0]} in place of 42. Check the card with nvidia-smi.")
    return f"built, disassembled and run for {chosen.arch}"


_CHECKS: dict[str, Callable[[Options], str]] = {
    "GPU": _gpu,
    "NVRTC": _nvrtc,
    "headers": _headers,
    "nvJitLink": _linker,
    "nvdisasm": _disassembler,
    "nvcc": _nvcc,
    "CuPy": _cupy,
    "Jupyter": _jupyter,
    "cache": _cache,
    "trial": _trial,
}


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    verdict: str  # ok, note or FAIL.
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.verdict:<4}  {self.subject:<9}  " + self.text.replace("\n", "\n" + " " * 17)


def _read_options() -> tuple[Options | None, list[Diagnosis]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            options = resolve()
        except WorkbenchError as error:
            fix = "Fix: unset the variable, or run `workbench config unset NAME` or `workbench config reset`."
            return None, [Diagnosis("FAIL", "options", f"{error}\n{fix}\nThe defaults are checked below.")]
    return options, [Diagnosis("note", "options", str(warning.message)) for warning in caught]


def examine(options: Options) -> Iterator[Diagnosis]:
    for subject, check in _CHECKS.items():
        try:
            yield Diagnosis("ok", subject, check(options))
        except _Optional as absence:
            yield Diagnosis("note", subject, str(absence))
        except (WorkbenchError, OSError, ImportError, subprocess.SubprocessError) as error:
            yield Diagnosis("FAIL", subject, str(error))


def run(args: argparse.Namespace) -> int:
    compiler.warm_up()
    print(f"kernel-workbench {workbench.__version__}, Python {platform.python_version()} ({sys.executable})\n")
    options, findings = _read_options()
    for finding in findings:
        print(finding)
    for finding in examine(options or Options(offline_cache=False)):
        findings.append(finding)
        print(finding, flush=True)
    if options:
        print(f"\nOptions (saved in {config.path()}):", *listing(options), sep="\n  ")
    failed = [finding.subject for finding in findings if finding.verdict == "FAIL"]
    print(f"\nNeeds fixing: {', '.join(failed)}." if failed else "\nAll is well.")
    return int(bool(failed))
