"""Fifty faulting launches in a row, then a good one: what a fault costs, and that it leaks nothing. Needs a GPU."""

import os
import subprocess
import time

import cupy as cp
import numpy as np
import psutil

import workbench as wb

SOURCE = """
__global__ void poke(float* o, long long index, int fault) {
    assert(fault != 1);
    if (fault == 2) *(double*)((char*)o + 1) = 0;
    o[index] = 7;
}
"""
FAULTS = [(2**40, 0), (0, 1), (0, 2)]  # An illegal address, a failed assert, a misaligned store.
COUNT = 50


def footprint() -> str:
    time.sleep(1)  # Killed workers are reaped in the background.
    me = psutil.Process(os.getpid())
    children = me.children(recursive=True)
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = [line.split(",") for line in subprocess.check_output(query, text=True).splitlines()]
    ours = {process.pid for process in (me, *children)}
    on_gpu = sum(int(mebibytes) for pid, mebibytes in rows if int(pid) in ours)
    resident = sum(process.memory_info().rss for process in (me, *children))
    return (
        f"{len(children)} child processes, {me.num_threads()} threads, {me.num_fds()} open files, "
        f"{resident >> 20} MiB resident, {on_gpu} MiB on the GPU"
    )


def main() -> None:
    poke, kept, host = wb.compile(SOURCE)["poke"], cp.arange(2**20), np.zeros(4, np.float32)
    poke[1, 1](host, 0, 0)
    print("before:", footprint())
    start, caught = time.perf_counter(), 0
    for attempt in range(COUNT):
        try:
            poke[1, 1](host, *FAULTS[attempt % len(FAULTS)])
        except wb.DeviceFault:
            caught += 1
    seconds = (time.perf_counter() - start) / COUNT
    poke[1, 1](host, 1, 0)
    print("after: ", footprint())
    assert caught == COUNT
    assert host.tolist() == [7, 7, 0, 0]
    assert np.array_equal(kept.get(), np.arange(2**20))
    print(f"{caught} faults caught, {seconds:.2f} s each; the next launch worked and the CuPy array is intact")


if __name__ == "__main__":
    main()
