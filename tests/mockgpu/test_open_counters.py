"""What CUPTI gives, by symbol and offset, joined to the SASS of a real build."""

import pytest

import workbench as wb
from benchmarks import profile_kernels as kernels
from tests.support import counters
from workbench import compiler
from workbench.runtime.backends.counters import LaunchCounters
from workbench.runtime.backends.cuda import cupti

pytestmark = pytest.mark.mockgpu

SOURCE = """__global__ void swap(const float* x, float* y) {
    __shared__ float held[256];
    held[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = held[255 - threadIdx.x];
}"""


@pytest.mark.parametrize("lost", [0, 50])
def test_waits_go_to_their_barrier_and_their_exit_unless_many_samples_are_lost(monkeypatch, lost):
    module = wb.compile(SOURCE, isolate="never")
    entry = module["swap"].entry
    code = [each for each in compiler.sass_listing(module.build, entry) if each.address is not None]
    barrier = next(each.address for each in code if each.text.startswith("BAR"))
    counts = {(entry.symbol, each.address): {"executed": 8, "threads": 256} for each in code}
    stalls = {
        (entry.symbol, barrier + 32): {"barrier": 70},
        (entry.symbol, code[-1].address + 16): {"drain": 30},
        ("", 0): {"lost": lost},
    }
    whole = counters.collected("copy 12").launches[0].counters
    monkeypatch.setattr(cupti, "collect", lambda _: (LaunchCounters(whole, counts, stalls),))
    found = wb.profile(module, wb.Case((kernels.uniform(256), wb.out(256, "f4")), grid=1, block=256))
    waits = {number: line.stalls for number, line in found.lines.items() if line.stalls}
    assert waits == ({} if lost else {4: {"barrier": 70}, 6: {"drain": 30}})
    assert ["left out" in note for note in found.notes] == [True] * bool(lost)
    assert (found.origin.kind, found.origin.card) == ("gpu", module.device)
    assert found.origin.method.startswith("CUPTI's counters")
