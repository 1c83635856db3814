"""Launches as a whole: batches, scheduling and limits."""

import re
import threading
import tracemalloc

import numpy as np
import pytest

import workbench as wb
from tests.support.instructions import execute
from workbench import worker
from workbench.runtime.backends.simulator import session
from workbench.simulator import device
from workbench.simulator.machine import console

SOURCE = r"""
__global__ void number(int* y) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    y[block * blockDim.x + threadIdx.x] = block * 1000 + threadIdx.x;
}
__global__ void count(int* y) {
    __shared__ int s[256];
    s[threadIdx.x] = 1;
    __syncthreads();
    atomicAdd(y, s[255 - threadIdx.x]);
}
__global__ void forever(volatile int* y) { while (!*y) {} }
__global__ void chain(volatile int* y) {  // Each block waits for the one before it.
    if (threadIdx.x == 0) { while (blockIdx.x && !y[blockIdx.x - 1]) {} y[blockIdx.x] = blockIdx.x + 1; }
    __syncthreads();
}
__global__ void contend(unsigned* y) {
    unsigned seen = *y, assumed;
    do { assumed = seen; seen = atomicCAS(y, seen, seen + 2); } while (seen != assumed);
}
__global__ void tickets(int* y, const int* queue, int* ticket) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    ticket[i] = atomicAdd(y + queue[i], 1);
}
__device__ __noinline__ int descend(int n) { return n ? descend(n + 1) * descend(n + 2) + 1 : 0; }
__global__ void bottomless(int* y) { *y = descend(1); }
__global__ void chatter() { printf("%80d\n", threadIdx.x); }
__global__ void exponential(float* y) { *y = __expf(*y); }
"""


@pytest.fixture
def module():
    wb.init(device="sim", isolate="never")
    return wb.compile(SOURCE)


def test_a_grid_of_many_batches_with_ragged_warps(module):
    y = np.zeros((13 * 11 * 9, 70), np.int32)
    assert y.size > 2 * device.BATCH_THREADS
    module["number"][(13, 11, 9), 70](y)
    np.testing.assert_array_equal(y, np.add.outer(np.arange(len(y)) * 1000, np.arange(70)))


def test_memory_does_not_grow_with_the_grid(module):
    peaks = []
    for blocks in (256, 256, 4096):
        y = np.zeros(1, np.int32)
        tracemalloc.start()
        module["count"][blocks, 256](y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert y[0] == blocks * 256
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(("name", "grid"), [("forever", 1), ("count", (2**31 - 1, 65535, 65535))])
def test_launch_timeout_reports_progress_and_then_stops(module, monkeypatch, name, grid):
    monkeypatch.setattr(session, "_FIRST_PROGRESS_SECONDS", 0)
    events = []
    monkeypatch.setattr(worker, "emit", events.append)
    with wb.using(launch_timeout=0.2), pytest.raises(wb.DeviceFault, match="launch_timeout") as caught:
        module[name][grid, 256](np.zeros(1, np.int32))
    assert caught.value.timed_out
    texts = {re.sub(r"block [\d,]+", "block N", str(event)).partition(", line")[0] for event in events}
    assert texts == {f"Simulating {name}: block N of {np.prod(grid):,}"}


def test_an_endless_kernel_can_be_cancelled(module):
    kernel, stop = module["forever"], threading.Event()
    kernel[1, 32](np.ones(1, np.int32))
    threading.Timer(0.1, stop.set).start()
    with worker.cancellable(stop), pytest.raises(worker.Cancelled):
        kernel[1, 32](np.zeros(1, np.int32))


def test_blocks_that_wait_for_earlier_blocks_finish(module):
    y = np.zeros(40, np.int32)
    module["chain"][40, 1024](y)
    np.testing.assert_array_equal(y, np.arange(1, 41))


def test_a_contended_compare_and_swap_loop_finishes(module):
    y = np.zeros(1, np.uint32)
    module["contend"][3, 200](y)
    assert y[0] == 1200


@pytest.mark.parametrize("queues", [1, 40, 3000])
def test_atomics_give_each_thread_its_own_ticket(module, queues):
    queue = (np.random.default_rng(0).random(4096) ** 4 * queues).astype(np.int32)
    y, ticket = np.zeros(queues, np.int32), np.zeros_like(queue)
    module["tickets"][16, 256](y, queue, ticket)
    np.testing.assert_array_equal(y, np.bincount(queue, minlength=queues))
    assert sorted(zip(queue, ticket, strict=True)) == [(q, t) for q in range(queues) for t in range(y[q])]


def test_endless_recursion_is_a_stack_overflow(module):
    with pytest.raises(wb.DeviceFault, match="stack overflow"):
        module["bottomless"][1, 32](np.zeros(1, np.int32))


def test_printing_is_bounded(module, monkeypatch, capsys):
    monkeypatch.setattr(console, "OUTPUT_LIMIT", 810)
    module["chatter"][1, 100]()
    *printed, note = capsys.readouterr().out.splitlines()
    assert "".join(printed).split() == list("0123456789")
    assert note == "[90 more calls of printf left out]"


def test_a_cooperative_grid_must_fit(module):
    with pytest.raises(wb.LaunchError, match="all its blocks at once"):
        module["count"][10_000, 256](np.zeros(1, np.int32), cooperative=True)


def test_approximate_results_are_labelled_as_modelled(module):
    approximate = wb.Case({"y": np.ones(1, np.float32)}, grid=1, block=1, expect={"y": [np.e]})
    exact = wb.Case({"y": np.zeros(1, np.int32)}, grid=1, block=256, expect={"y": [256]})
    checks = wb.check(module["exponential"], approximate), wb.check(module["count"], exact)
    assert [(check.ok, check.modelled) for check in checks] == [(True, True), (True, False)]


def test_a_modifier_that_is_not_understood_is_never_ignored():
    with pytest.raises(wb.UnsupportedError, match=r"add\.novel\.s32 \(\.novel\)"):
        execute("add.novel.s32", np.int32, np.int32([1]), np.int32([2]))
