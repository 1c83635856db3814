import numpy as np
import pytest

import workbench as wb
from workbench import compiler
from workbench.compiler.toolchain import toolkit
from workbench.ops import library, transform

SOURCE = """#include <cuda_fp16.h>
__device__ __noinline__ float called(float x) { return __sinf(x); }
__device__ float inlined(float x) { return __expf(x); }
__global__ void k(float* o, __half* h) {
    o[0] = inlined(o[1]);
    o[2] = called(o[3]);
    atomicAdd(h, h[1]);
}
__global__ void other(float* o) { o[0] = __log2f(o[1]); }
"""


@pytest.fixture(scope="module")
def module():
    return wb.compile(compiler.Source(SOURCE, first_line=2), arch="sm_90")


def lines_of(listing, word):
    return {line.source_line for line in listing if word in line.text and line.kind == "instruction"}


def test_ptx_lines_point_at_the_source(module):
    listing = compiler.ptx_listing(module.build, module["k"].entry)
    assert [lines_of(listing, word) for word in ("ex2", "sin.", "atom", "lg2")] == [{4}, {3}, {8}, set()]
    assert not any(".loc" in line.text.split() for line in listing)


def test_sass_lines_point_at_the_source(module):
    listing = compiler.sass_listing(module.build, module["k"].entry)
    assert [lines_of(listing, word) for word in ("EX2", "MUFU.SIN", "ATOM", "LG2")] == [{4}, {3}, {8}, set()]


def test_sass_has_addresses_and_live_registers_but_no_padding(module):
    other = module["other"]
    listing = compiler.sass_listing(module.build, other.entry, live_registers=True)
    listing = [line for line in listing if line.kind == "instruction"]
    assert [line.address for line in listing] == list(range(0, 16 * len(listing), 16))
    assert listing[-1].text == "EXIT"
    if toolkit.installed().version < (13, 0) and listing[0].live_registers is None:
        pytest.skip("nvdisasm 13 gives no live registers for a CUDA 12 cubin")
    assert 1 < max(line.live_registers for line in listing) <= other.resources.registers


def test_loads_inlined_from_a_header_point_at_their_call():
    (step,) = transform.plan((4, 2048), 1, np.dtype(np.float16), "fwt", "sm_90", scale=1.0)
    source = library.KERNELS / step.variant.file
    module = wb.compile(source, knobs=dict(step.variant.knobs), instantiate=step.variant.kernel, arch="sm_90")
    (line,) = lines_of(compiler.sass_listing(module.build, module.build.entries[0]), "LDG")
    assert source.read_text().splitlines()[line - 1].strip() == "tile.load(x, window, signs);"
