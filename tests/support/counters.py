"""Hardware counters that were recorded on a GPU, with the SASS that they belong to.

To record them again, on a GPU: python -m tests.support.counters
"""

import dataclasses
import datetime
import functools
import json
import lzma
from pathlib import Path

import workbench as wb
from benchmarks import profile_kernels as kernels
from workbench import compiler, serial
from workbench.measure.case import make_case
from workbench.measure.plan import Plan, module_of
from workbench.measure.profile import counted, hardware
from workbench.ops import cases, compare, library
from workbench.options import at_launch, resolve
from workbench.runtime import backend_for
from workbench.runtime.interop import as_dtype

FILE = Path(__file__).with_suffix(".json.xz")

# Those of the library's kernels that are furthest from the ceiling, and one that takes two passes.
TRANSFORMS = ["fwt float16 15", "tc float32 12", "tc float64 15", "fwt float32 20"]
NAMES = [
    *kernels.PLANTED,
    *(f"{name}, mended" for name in kernels.PLANTED),
    *kernels.TRANSPOSES,
    *("copy 12", "copy 22", "copy 26", "tensor cores"),
    *TRANSFORMS,
]

MMA = """
#include <mma.h>
__global__ void multiply(const float* x, float* y, int steps) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(a, x[0]), fill_fragment(b, x[1]), fill_fragment(sum, 0);
    for (int step = 0; step < steps; ++step) mma_sync(sum, a, b, sum);
    store_matrix_sync(y + (blockIdx.x * 8 + threadIdx.x / 32) * 256, sum, 16, mem_row_major);
}"""
MMA_BLOCKS, MMA_STEPS = 2048, 256


def _transform(path, dtype, bits):
    options, size = resolve(), 1 << int(bits)
    asked = compare.Comparison("fwt", dtype, [size], total_bytes=1 << 28)
    passes = library.prepare(asked.passes(size, path, backend_for(options).arch), options)
    (case,) = cases.fwt(cases.Workload(size, asked.rows(size), size, as_dtype(dtype), None, {path: passes}, options))
    return passes[0].kernel, case


def subject(name):
    """The target and the case, at a size that fills a GPU."""
    if name.startswith(("fwt ", "tc ")):
        return _transform(*name.split())
    if name == "tensor cores":
        args = kernels.uniform(2), wb.out(MMA_BLOCKS * 2048, "f4"), MMA_STEPS
        return wb.compile(MMA), wb.Case(args, grid=MMA_BLOCKS, block=256)
    module = kernels.module(mended=name.endswith(", mended"))
    if name in kernels.TRANSPOSES:
        ladder = kernels.transpose_case(8192)
        return module, dataclasses.replace(ladder, run=ladder.run[name])
    if name.startswith("copy "):
        return module, kernels.copy_case(1 << int(name.split()[1]))
    planted = kernels.PLANTED[name.removesuffix(", mended")]
    return module, make_case(planted.case, planted.large, module.knobs)


@functools.cache
def _recording():
    return json.loads(lzma.decompress(FILE.read_bytes()))


def collected(name):
    return serial.from_json(hardware.Collected, _recording()[name])


@functools.cache
def profile(name):
    return counted.profile_of(collected(name), collected(name).launches[0].kernel, None)


def replay(monkeypatch, choose):
    """Gives panels the recorded profiles and their SASS. `choose(kernel, knobs)` names the recording for a kernel."""
    from workbench.panels import profiling

    def profile_rival(plan, rival, size, options, on_event):
        return dataclasses.replace(profile(choose(rival, plan.module.knobs)), size=size)

    def sass_listing(build, entry, live_registers=False):
        if (name := choose(entry.name, build.request.knobs)) not in _recording():
            return ()
        code = collected(name).launches[0].instructions
        return tuple(compiler.Line(each.text, each.line, address=each.offset) for each in code)

    monkeypatch.setattr(profiling, "profile_rival", profile_rival)
    monkeypatch.setattr(compiler, "sass_listing", sass_listing)


def record():
    stored = {}
    for name in NAMES:
        target, case = subject(name)
        plan = Plan(target, case)
        found = hardware.collect(plan, next(iter(plan.launches)), at_launch(module_of(target).options))
        assert not found.notes, found.notes
        origin = dataclasses.replace(found.origin, recorded=datetime.date.today().isoformat())
        stored[name] = serial.to_json(dataclasses.replace(found, origin=origin))
    FILE.write_bytes(lzma.compress(json.dumps(stored).encode()))


if __name__ == "__main__":
    record()
