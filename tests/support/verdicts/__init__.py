"""Right kernels and subtly wrong ones, with data and float64 references, for holding the default rule to account."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

import workbench as wb

F16, BF16, F32, F64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
EVERY = F16, BF16, F32, F64
BLOCK = 64
HERE = Path(__file__).parent


@dataclass(frozen=True)
class Problem:
    """A kernel's arguments but the last, which picks its variant, and what it should write to `y`."""

    arguments: tuple
    blocks: int
    expected: np.ndarray


@dataclass(frozen=True)
class Specimen:
    """`make` takes a random generator, the dtype, and whether to be of a realistic size."""

    source: str
    kernel: str
    data: str
    make: Callable[..., Problem]
    variant: str
    dtype: np.dtype
    right: bool

    def __str__(self):
        return f"{self.kernel}-{self.data}-{self.variant.lower()}-{self.dtype}"

    def check(self, seed=0, large=False, fast_math=False, **more):
        text = _source(self.source)
        variant = re.findall(r"\w+", re.search(r"enum Variant \{(.*?)\}", text, re.DOTALL)[1]).index(self.variant)
        problem = _problem(self.make, seed, self.dtype, large)
        case = wb.Case(
            (*problem.arguments, variant), grid=problem.blocks, block=BLOCK, expect={"y": problem.expected}, **more
        )
        return wb.check(wb.compile(text, knobs={"T": self.dtype}, fast_math=fast_math)[self.kernel], case)


@functools.cache
def _source(name):
    return (HERE / "common.cuh").read_text() + (HERE / name).read_text()


@functools.lru_cache(maxsize=4)
def _problem(make, seed, dtype, large):
    return make(np.random.default_rng(seed), dtype, large)


def specimens(source, table):
    """Each row has a kernel, a name for its data, the data's maker, and right and wrong variants with their dtypes."""
    return [
        Specimen(source, kernel, data, make, variant, dtype, right)
        for kernel, data, make, rights, wrongs in table
        for dtype in EVERY
        for right, variants in ((True, rights), (False, wrongs))
        for variant, dtypes in variants.items()
        if dtype in dtypes
    ]


def exact(array):
    """Wide enough that the reference's own rounding does not count."""
    return array.astype(np.float64)


def erfc(x):
    return np.frompyfunc(math.erfc, 1, 1)(x).astype(np.float64)
