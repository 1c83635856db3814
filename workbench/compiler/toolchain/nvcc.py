"""One nvcc compile, for source with host code in it. It runs in a worker, whose limits cover its children."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from workbench.compiler import pool
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.model import NVCC_VARIABLES, Request
from workbench.compiler.product import Goal, Product
from workbench.compiler.toolchain import dependencies, flags, toolkit, wheels
from workbench.errors import UnsupportedError
from workbench.options import Options

INSTANCE_FILE = "<instantiate>"
_STEM = "workbench_unit"
_OUTPUTS: dict[Goal, tuple[str, ...]] = {
    "cubin": ("--cubin", "--keep"),
    "ptx": ("--ptx", "--relocatable-device-code=true"),
    "types": ("--ptx", "--relocatable-device-code=true"),
    "ltoir": ("--ltoir", "--dlink-time-opt", "--relocatable-device-code=true"),
    "object": ("--compile", "--keep", "--compiler-options=-fPIC,-g1,-fno-optimize-sibling-calls"),
}


def find(options: Options) -> str:
    path = options.nvcc_path or toolkit.find_program("nvcc")
    if path and os.path.isdir(path):
        path = shutil.which("nvcc", path=os.pathsep.join([path, os.path.join(path, "bin")]))
    if options.nvcc_path and not (path and os.access(path, os.X_OK)):
        raise UnsupportedError(f"{options.origin('nvcc_path')}: there is no nvcc at {options.nvcc_path}.")
    if not path:
        from_nvidia = "CUDA 12's wheels have none: install a CUDA 12 toolkit, and put its bin/ on PATH."
        fix = f"Install it with: {wheels.install_line()}" if wheels.major() >= 13 else from_nvidia
        raise UnsupportedError(f"nvcc is not installed. {fix}")
    chosen = "NVCC_CCBIN" in os.environ or re.search("-ccbin|--compiler-bindir", str(options.compiler_flags))
    if not chosen and not shutil.which("g++"):
        raise UnsupportedError("nvcc needs a host C++ compiler, and g++ is not installed (apt install g++).")
    return path


def _text(unit: Unit) -> str:
    request = unit.request
    defines = "".join(f"#define {name} {value}\n" for name, value in request.defines.items())
    instances = "".join(
        f"void* workbench_instance_{unit.digest[:8]}_{number} = (void*){expression};\n"
        for number, expression in enumerate(request.instantiate)
    )
    return f'{defines}{unit.whole()}#line 1 "{INSTANCE_FILE}"\n{instances}'


def execute(command: Sequence[str], request: Request) -> tuple[int, str]:
    """The exit status and the log. nvcc's own variables are the request's, and not this process's."""
    environment = {name: value for name, value in os.environ.items() if name not in NVCC_VARIABLES}
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        stdin=subprocess.DEVNULL,
        env={**environment, **request.environment},
    )
    log = done.stdout.decode(errors="replace")
    if done.returncode:
        pool.check_machine(log, done.returncode)
    return done.returncode, log


def _run(unit: Unit, directory: Path, goal_flags: Sequence[str], output: Path) -> Product:
    """Compiles in `directory`. The product holds the log; what was made is at `output`."""
    options = unit.request.options
    path = find(options)
    tool = f"nvcc {toolkit.nvcc_release(path)}"
    sources = directory / "source"
    for name, text in {**unit.kept, f"{_STEM}.cu": _text(unit)}.items():
        if ".." not in Path(name).parts and not os.path.isabs(name):
            (sources / name).parent.mkdir(parents=True, exist_ok=True)
            (sources / name).write_text(text, encoding="utf-8")
    # nvcc hands its arguments to a shell, and splits them at commas. So the user's directories go in as links
    # with plain names, and the macros as text.
    links = {
        directory / f"include{number}_": target for number, target in enumerate([unit.directory, *options.include_dirs])
    }
    for link, target in links.items():
        link.symlink_to(target)
    own, *searched = links
    # For an object, the short form would also make PTX for the plain architecture, which lacks wgmma.
    virtual = options.arch.replace("sm_", "compute_")
    code = [f"--gpu-architecture={virtual}", f"--gpu-code={options.arch},{virtual}"]
    command = [path, *(code if output.suffix == ".o" else [f"--gpu-architecture={options.arch}"])]
    command += [*goal_flags, f"--keep-dir={directory}"]
    command += [f"--compiler-options=-iquote,{own}", f"-I{sources}", *(f"-I{link}" for link in searched)]
    command += [str(sources / f"{_STEM}.cu"), *flags.passed_on(options), "-o", str(output)]
    if unit.uses_cutlass and flags.RELAXED_CONSTEXPR not in command:  # Without it, nvcc warns and drops the calls.
        command.append(flags.RELAXED_CONSTEXPR)
    rule, began = directory / "headers.d", time.time_ns()
    listing = ["--generate-dependencies-with-compile", f"--dependency-output={rule}"]
    status, log = execute([*command, *listing], unit.request)

    def restore(text: str) -> str:
        for link, target in links.items():
            text = text.replace(str(link), target)
        return text.replace(f"{sources}/", "").replace(f"{_STEM}.cu", unit.name)

    suspect = wheels.mismatch() if status and wheels.holds(path) else None
    ptx = output if output.suffix == ".ptx" else directory / f"{_STEM}.ptx"
    return Product(
        tool=tool,
        command=shlex.join(map(restore, command)),
        log=restore(log),
        ptx=restore(ptx.read_text(errors="replace")) if ptx.exists() else "",
        binary=output.read_bytes() if output.suffix in (".cubin", ".ltoir", ".o") and output.exists() else b"",
        cubin=b"".join(map(Path.read_bytes, directory.glob(f"{_STEM}*.cubin"))) if output.suffix == ".o" else b"",
        failed=status != 0 or not output.exists(),
        dependencies=dependencies.listed_in(rule, unit, began),
        notes=(f"{suspect} If the error is not in your code, run: {wheels.install_line()}",) if suspect else (),
    )


def compile_unit(unit: Unit, goal: Goal) -> Product:
    goal_flags = [*_OUTPUTS[goal], *flags.compiler_flags(unit.request.options, assemble=goal in ("cubin", "object"))]
    with tempfile.TemporaryDirectory(prefix="nvcc-") as directory:
        output = Path(directory, "output." + {"types": "ptx", "object": "o"}.get(goal, goal))
        return _run(unit, Path(directory), goal_flags, output)
