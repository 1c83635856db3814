import itertools

import pytest

import workbench as wb
from workbench import options, runtime
from workbench.compiler.model import Resources
from workbench.runtime.limits import occupancy


# Worked by hand from the limits in NVIDIA's programming guide.
@pytest.mark.parametrize(
    ("arch", "registers", "shared", "block", "blocks", "limiter"),
    [
        ("sm_90", 16, 0, 256, 8, "threads"),
        ("sm_90", 16, 0, 32, 32, "blocks"),
        ("sm_90", 33, 0, 256, 6, "registers"),
        ("sm_90a", 128, 0, 96, 5, "registers"),
        ("sm_90", 162, 0, 512, 0, "registers"),
        ("sm_90", 16, 48 * 1024, 128, 4, "shared memory"),
        ("sm_90", 16, 57 * 1024, 128, 3, "shared memory"),
        ("sm_86", 16, 0, 1024, 1, "threads"),
        ("sm_75", 16, 32 * 1024, 128, 2, "shared memory"),
        ("sm_121", 16, 0, 32, 24, "blocks"),
    ],
)
def test_occupancy(arch, registers, shared, block, blocks, limiter):
    got = occupancy(arch, Resources(registers, 0, 0, 0, shared), block)
    assert (got.blocks, got.limiter) == (blocks, limiter)


HUNGRY = """
__global__ void f(float* o) {
    __shared__ float s[333];
    float v[N];
    for (int i = 0; i < N; ++i) v[i] = o[i * 32];
    s[threadIdx.x] = v[0]; __syncthreads();
    for (int i = 0; i < N; ++i) o[i * 32] = v[i] * v[N - 1 - i] + s[i];
}
"""


@pytest.mark.gpu
@pytest.mark.parametrize("values", [1, 30, 70, 150])
def test_occupancy_equals_the_drivers(values):
    from workbench.runtime.backends.cuda.session import load

    kernel, card = wb.compile(HUNGRY, knobs={"N": values})["f"], runtime.backend_for(options.resolve()).card
    loaded = load(kernel.module.globals.program(), card)
    for block, shared in itertools.product((1, 33, 96, 256, 416, 1024), (0, 5000, 20_000, 56_900)):
        ours = kernel.occupancy(block, shared).blocks
        assert ours == loaded.blocks_per_multiprocessor(kernel.entry, block, shared), (block, shared)
