"""Generated kernels pass as they are, and are reported once a barrier is deleted or an atomic is made plain.

A kernel is a chain of phases. Each reads what other threads wrote in the one before, so every barrier is needed. NumPy
runs the same chain for the expected output.
"""

import re

import numpy as np
import pytest

import workbench as wb

SEEDS = range(24)
PHASES, BINS = 5, 8
# By level: the barrier, the threads that it joins given a block's, and the memory that they can all reach.
LEVELS = {
    "warp": ("__syncwarp();", lambda block: 32, ("shared", "global")),
    "block": ("__syncthreads();", lambda block: block, ("shared", "global")),
    "pair": (
        'asm volatile("bar.sync %0, 64;" : : "r"(1 + t / 64) : "memory");',
        lambda block: 64,
        ("shared", "global"),
    ),
    "cluster": ("cg::this_cluster().sync();", lambda block: 2 * block, ("remote", "global")),
    "grid": ("cg::this_grid().sync();", lambda block: 4 * block, ("global",)),
}
HEAD = """#include <cooperative_groups.h>
namespace cg = cooperative_groups;
// The clobber keeps the optimiser from merging or dropping accesses.
#define KEEP asm volatile("" : : : "memory");
__global__ void k(const int* x, int* y, int* scratch) {{
__shared__ int tiles[{phases}][{block}];
int t = threadIdx.x, i = blockIdx.x * {block} + t, v = x[i];"""


class Kernel:
    """Each line that may be mutated is in `needed`, with what takes its place and the lines that then race."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.block, self.widest = int(rng.choice([64, 128, 192])), str(rng.choice(["block", "cluster", "grid"]))
        self.lines, self.needed = HEAD.format(phases=PHASES, block=self.block).split("\n"), {}
        self.x = rng.integers(0, 1000, 4 * self.block) if seed % 3 else np.full(4 * self.block, seed % 2)
        self.values = self.x.copy()
        if self.widest == "cluster":
            self.lines.append(LEVELS["cluster"][0])
        for phase in range(PHASES):
            level = str(rng.choice(["warp", "block", "pair", self.widest, self.widest]))
            barrier, span, spaces = LEVELS[level]
            space, make = str(rng.choice(spaces)), [self._exchange, self._rewrite, self._count][rng.integers(3)]
            make(lambda index, p=phase, s=space: self._cell(p, s, index), barrier, span(self.block))
        self.lines += ["y[i] = v;", *[LEVELS["cluster"][0]] * (self.widest == "cluster"), "}"]

    def _cell(self, phase, space, index):
        if space == "global":
            return f"scratch[{phase * 4 * self.block} + {index}]"
        tile = f"cg::this_cluster().map_shared_rank(&tiles[{phase}][0], ({index}) / {self.block} % 2)"
        return f"{tile if space == 'remote' else f'tiles[{phase}]'}[({index}) % {self.block}]"

    def _add(self, text):
        self.lines.append(f"{text} KEEP")
        return len(self.lines)

    def _between(self, first, barrier, second):
        before, line, after = self._add(first), self._add(barrier), self._add(second)
        self.needed[line] = "", {before, after}

    def _partner(self, span):
        shift, i = int(self.rng.integers(1, span)), np.arange(len(self.x))
        return f"i / {span} * {span} + (i + {shift}) % {span}", i // span * span + (i + shift) % span

    def _exchange(self, cell, barrier, span):
        text, partner = self._partner(span)
        self._between(f"{cell('i')} = v;", barrier, f"v = {cell(text)};")
        self.values = self.values[partner]

    def _rewrite(self, cell, barrier, span):
        self._exchange(cell, barrier, span)
        read, line = len(self.lines), self._add(barrier)
        self.needed[line] = "", {read, self._add(f"{cell('i')} = v;")}
        self._add(f"v += {cell('i')};")
        self.values = 2 * self.values

    def _count(self, cell, barrier, span):
        """The threads of one bin lie all over the span, so no narrower barrier or atomic would do."""
        counter, i = cell(f"i / {span} * {span} + i % {BINS}"), np.arange(len(self.x))
        self._between(f"{cell('i')} = 0;", barrier, f"atomicAdd(&{counter}, v % 7);")
        atomic = len(self.lines)
        self.needed[atomic] = f"{counter} += v % 7; KEEP", {atomic}
        line = self._add(barrier)
        self.needed[line] = "", {atomic, self._add(f"v += {counter};")}
        bins = i // span * span + i % BINS
        self.values = self.values + np.bincount(bins, self.values % 7).astype(int)[bins]

    def run(self, line=None):
        source = "\n".join(self.needed[n][0] if n == line else text for n, text in enumerate(self.lines, 1))
        kernel = wb.compile(source, device="sim", isolate="never", sim_checks="error", cuda_jit_opt_level=0)["k"]
        y, scratch = np.zeros(len(self.x), np.int32), np.zeros(PHASES * len(self.x), np.int32)
        shape = {"cluster": 2} if self.widest == "cluster" else {"cooperative": self.widest == "grid"}
        kernel[4, self.block](self.x.astype(np.int32), y, scratch, **shape)
        return y


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_kernel_passes_and_its_mutants_are_reported(seed):
    kernel = Kernel(seed)
    np.testing.assert_array_equal(kernel.run(), kernel.values)
    for line in kernel.rng.choice(list(kernel.needed), 3, replace=False).tolist():
        with pytest.raises(wb.DeviceFault, match="memory race") as caught:
            kernel.run(line)
        named = {int(each) for each in re.findall(r"line (\d+)", str(caught.value))}
        assert named == kernel.needed[line][1], caught.value
