"""What the workbench itself costs: importing it, and compiling, loading and launching a kernel."""

from __future__ import annotations

import dataclasses
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from workbench import runtime
from workbench.ops.library import KERNELS
from workbench.ops.walsh_hadamard import fwt
from workbench.options import Options, adopting
from workbench.runtime.backends.backend import Hardware
from workbench.runtime.job import Program

LOADS = 9

_SOURCE = KERNELS / "saxpy.cu"
_IMPORT = "import time; t = time.perf_counter(); import workbench; print(time.perf_counter() - t)"
_REPEATS, _CALLS = 5, 500


def measure(options: Options) -> dict[str, float]:
    """Median seconds, by what was timed. The GPU that `options` name must be there."""
    with adopting(options):
        # Each has its own constant, so that no cache in the compiler or the driver has met it.
        modules = [runtime.compile(_SOURCE, knobs={"OFFSET": n}, offline_cache=False) for n in range(_REPEATS + 1)]
    loads = [module.load() or 0.0 for module in modules]
    return {
        "import workbench": statistics.median(_import_seconds() for _ in range(_REPEATS)),
        "compile a small kernel": statistics.median(module.timings.compile or 0.0 for module in modules[1:]),
        "load a small kernel": statistics.median(loads[1:]),
        **runtime.run_on_device(options, _call_seconds, modules[0], subject="Timing launches"),
    }


def load_seconds(module: runtime.Module, options: Options) -> float:
    """The median of `LOADS` loads. A single one can take twenty times as long, where the driver makes room for it."""
    hardware = runtime.backend_for(options).hardware
    return runtime.run_on_device(options, _median_load, hardware, module.globals.program(), subject="Timing loads")


def _median_load(hardware: Hardware, program: Program) -> float:
    build = program.build  # The device loads a build once for each key.
    copies = (dataclasses.replace(build, key=f"{build.key}, copy {n}") for n in range(LOADS))
    return statistics.median(hardware.load(dataclasses.replace(program, build=copy)) for copy in copies)


def _import_seconds() -> float:
    beside_package = Path(__file__).parents[2]
    return float(subprocess.check_output([sys.executable, "-c", _IMPORT], cwd=beside_package))


def _call_seconds(module: runtime.Module) -> dict[str, float]:
    import cupy

    x, y = cupy.ones(256, np.float32), cupy.zeros(256, np.float32)
    saxpy = module["saxpy"]

    def seconds(call: Callable[[], object]) -> float:
        samples = []
        for _ in range(_REPEATS):
            cupy.cuda.get_current_stream().synchronize()
            began = time.perf_counter()
            for _ in range(_CALLS):
                call()
            samples.append((time.perf_counter() - began) / _CALLS)
        return statistics.median(samples)

    return {
        "launch a kernel": seconds(lambda: saxpy[1, 256](2.0, x, y, 256)),
        "call wb.fwt": seconds(lambda: fwt(x, out=y)),
    }
