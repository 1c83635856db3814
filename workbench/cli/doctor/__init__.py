"""Check the GPU, the tools and the options, build and run a kernel with each compiler, and name the fix for each fault.

The exit status is 1 if it finds one. Having no GPU is no fault: kernels then run in the simulator.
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
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import workbench
from workbench import compiler, runtime
from workbench.cli.config import listing
from workbench.cli.doctor import trials
from workbench.compiler import cache, pool
from workbench.compiler.frontends.python import dialect
from workbench.compiler.link import nvjitlink
from workbench.compiler.toolchain import nvcc, toolkit, wheels
from workbench.compiler.toolchain.wheels import installed
from workbench.errors import (
    CompileError,
    DeviceFault,
    LaunchError,
    OptionError,
    UnsupportedError,
    WorkbenchError,
    explaining_files,
)
from workbench.options import Options, adopting, config, resolve
from workbench.runtime.backends.backend import FOR_CUDA_12
from workbench.runtime.backends.counters import CountersUnavailable

# Options that can break a build by themselves.
_SUSPECTS = ("arch", "compiler_flags", "include_dirs", "cpp_standard", "nvcc_path", "compile_timeout")
_QUIET = dict.fromkeys(("offline_cache", "dump_ptx", "dump_sass", "ptxas_verbose", "print_compiler_command"), False)


class _Optional(Exception):
    """A part is missing that only some features need."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def _gpu(options: Options) -> str:
    if gpu := (backend := runtime.backend_for(options)).hardware:
        found = f"{backend.name} ({backend.arch}, {gpu.memory_bytes / 2**30:.0f} GiB), driver {backend.driver}"
        if backend.exclusive:
            raise _Optional(f'{found}\nIt admits one process at a time, so kernels run as under isolate="never".')
        return found
    if options.device != "auto":
        return f"not used: device is {options.device} (from {options.origin('device')})"
    if reason := backend.passed_over:
        raise _Optional(f"{reason}: kernels run in the simulator, and nothing is timed.\n{FOR_CUDA_12}")
    hidden = " (CUDA_VISIBLE_DEVICES may be hiding it)" if "CUDA_VISIBLE_DEVICES" in os.environ else ""
    raise _Optional(f"no NVIDIA driver or card{hidden}: kernels run in the simulator, and nothing is timed")


def _nvrtc(options: Options) -> str:
    try:
        kit = toolkit.installed()
    except UnsupportedError as error:
        fix = f"{wheels.install_line()} 'cuda-bindings=={wheels.major()}.*' cuda-pathfinder"
        raise UnsupportedError(f"{str(error).splitlines()[0]}\nFix: {fix}") from None
    return "{}.{}  {}".format(*kit.version, kit.path)


def _headers(options: Options) -> str:
    directories = toolkit.installed().include_dirs
    for name in ("cuda_fp16.h", "crt/mma.h", "cub/config.cuh"):
        if not any(Path(directory, name).is_file() for directory in directories):
            raise UnsupportedError(f"<{name}> is not found.\nFix: {wheels.install_line()}")
    return ", ".join(directories)


def _linker(options: Options) -> str:
    version = pool.call(options, nvjitlink.version)
    if version < toolkit.installed().version:
        raise UnsupportedError("{}.{} is older than NVRTC.\nFix: {}".format(*version, wheels.install_line()))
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
    release, kit = toolkit.nvcc_release(path), toolkit.installed()
    if int(release.split(".")[0]) > kit.version[0]:
        raise _Optional(
            f"{release}  {path}\nIt is of a later CUDA than {kit.name}, so what it builds may not link or load. "
            "Point nvcc_path at one that matches."
        )
    if (split := wheels.mismatch()) and not options.nvcc_path:
        meanwhile = "" if wheels.holds(path) else " So the system's nvcc is used."
        return f"{release}  {path}\n{split}{meanwhile}"
    return f"{release}  {path}"


def _cupy(options: Options) -> str:
    found = {name: version for name in ("cupy", "cupy-cuda12x", "cupy-cuda13x") if (version := installed(name))}
    wanted = f"cupy-cuda{wheels.major()}x"
    if list(found) not in (["cupy"], [wanted]):
        removal = f"pip uninstall {' '.join(found)}; " if found else ""
        raise UnsupportedError(f"found {' and '.join(found) or 'none'}.\nFix: {removal}pip install {wanted}")
    return ", ".join(f"{name} {version}" for name, version in found.items())


def _compiler_of(name: str) -> str:
    package = next(each.package for each in dialect.dialects() if each.package.name == name)
    package.require()
    return package.title


def _triton(options: Options) -> str:
    try:
        return _compiler_of("Triton")
    except UnsupportedError as error:
        raise _Optional(str(error)) from None


def _jupyter(options: Options) -> str:
    needed = ("ipython", "ipywidgets", "anywidget", "plotly", "nbconvert", "django-static-mathjax")
    if missing := [name for name in needed if not installed(name)]:
        raise UnsupportedError(f"panels and exported pages lack a package.\nFix: pip install {' '.join(missing)}")
    return ", ".join(f"{name} {installed(name)}" for name in ("jupyterlab", *needed[:4]) if installed(name))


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


_CHECKS: dict[str, Callable[[Options], str]] = {
    "GPU": _gpu,
    "NVRTC": _nvrtc,
    "headers": _headers,
    "nvJitLink": _linker,
    "nvdisasm": _disassembler,
    "nvcc": _nvcc,
    "CuPy": _cupy,
    "Numba": lambda _: _compiler_of("Numba"),
    "Triton": _triton,
    "Jupyter": _jupyter,
    "cache": _cache,
}


@dataclasses.dataclass(frozen=True)
class _Trial:
    """It is left out unless the checks in `needs` have passed. `packages` join NVIDIA's in the line that mends it."""

    run: Callable[[], str]
    needs: tuple[str, ...]
    packages: tuple[str, ...] = ()


_FOR_ALL = ("NVRTC", "headers", "nvdisasm")
_TRIALS = {
    "NVRTC": _Trial(trials.with_nvrtc, _FOR_ALL),
    "nvcc": _Trial(trials.with_nvcc, (*_FOR_ALL, "nvcc")),
    "CuPy": _Trial(
        partial(trials.with_python, "cupy"), (*_FOR_ALL, "nvJitLink", "CuPy"), ("cupy-cuda13x", "cupy-cuda12x")
    ),
    "Numba": _Trial(
        partial(trials.with_python, "numba"), (*_FOR_ALL, "nvJitLink", "Numba"), ("numba-cuda", "numba", "llvmlite")
    ),
    "Triton": _Trial(partial(trials.with_python, "triton"), (*_FOR_ALL, "Triton"), ("triton",)),
    "CUPTI": _Trial(trials.with_counters, (*_FOR_ALL, "GPU")),
}


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    verdict: str  # ok, note or FAIL.
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.verdict:<4}  {self.subject:<12}  " + self.text.replace("\n", "\n" + " " * 20)


def _read_options() -> tuple[Options | None, list[Diagnosis]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            options = resolve()
        except WorkbenchError as error:
            fix = "Fix: unset the variable, or run `workbench config unset NAME` or `workbench config reset`."
            return None, [
                Diagnosis("FAIL", "options", f"{error}\n{fix}\nThe defaults are checked below, and nothing is built.")
            ]
    return options, [Diagnosis("note", "options", str(warning.message)) for warning in caught]


def _check(subject: str, options: Options) -> Diagnosis:
    try:
        return Diagnosis("ok", subject, _CHECKS[subject](options))
    except _Optional as absence:
        return Diagnosis("note", subject, str(absence))
    except ImportError as error:
        return Diagnosis(
            "FAIL", subject, f"{error}\nFix: pip install 'cuda-bindings=={wheels.major()}.*' cuda-pathfinder"
        )
    except (WorkbenchError, OSError, subprocess.SubprocessError) as error:
        return Diagnosis("FAIL", subject, str(error))


def _fix_for(error: Exception, trial: _Trial, options: Options) -> str:
    suspects = [name for name in _SUSPECTS if name in options.given]
    if suspects and isinstance(error, CompileError | OptionError):
        return "; ".join(f"workbench config unset {name}; unset WB_{name.upper()}" for name in suspects)
    if isinstance(error, LaunchError | DeviceFault):
        return "check the card with nvidia-smi, or go on without it: workbench config set device sim"
    again = " ".join(f"{name}=={installed(name)}" for name in trial.packages if installed(name))
    return wheels.install_line() + f" && pip install --force-reinstall --no-deps {again}" * bool(again)


def _try(name: str, options: Options) -> Diagnosis:
    try:
        with adopting(options):
            return Diagnosis("ok", f"{name} trial", _TRIALS[name].run())
    except CountersUnavailable as reason:
        return Diagnosis("note", f"{name} trial", f"{reason}\nMeanwhile, the simulator stands in for profiles.")
    except Exception as error:  # A broken package may raise anything as it is imported.
        text = str(error) or type(error).__name__
        if "Fix:" not in text:
            text = f"{text.splitlines()[0][-300:]}\nFix: {_fix_for(error, _TRIALS[name], options)}"
        return Diagnosis("FAIL", f"{name} trial", text)


def examine(options: Options, *, with_trials: bool) -> Iterator[Diagnosis]:
    verdicts = {}
    for subject in _CHECKS:
        yield (finding := _check(subject, options))
        verdicts[subject] = finding.verdict
    if not with_trials:
        return
    no_gpu = verdicts["GPU"] == "FAIL" or not runtime.backend_for(options).hardware
    options = options.replace({**_QUIET, "ptxas_check": False, **({"device": "sim"} if no_gpu else {})}, "doctor")
    wanted = [name for name, trial in _TRIALS.items() if all(verdicts[each] == "ok" for each in trial.needs)]
    wanted = [name for name in wanted if not (no_gpu and "GPU" in _TRIALS[name].needs)]
    with ThreadPoolExecutor() as threads:
        yield from threads.map(lambda name: _try(name, options), wanted)


def run(args: argparse.Namespace) -> int:
    compiler.warm_up()
    print(f"kernel-workbench {workbench.__version__}, Python {platform.python_version()} ({sys.executable})\n")
    options, findings = _read_options()
    for finding in findings:
        print(finding)
    for finding in examine(options or Options(offline_cache=False), with_trials=options is not None):
        findings.append(finding)
        print(finding, flush=True)
    if options:
        print(f"\nOptions (saved in {config.path()}):", *listing(options), sep="\n  ")
    failed = [finding.subject for finding in findings if finding.verdict == "FAIL"]
    print(f"\nNeeds fixing: {', '.join(failed)}." if failed else "\nAll is well.")
    return int(bool(failed))
