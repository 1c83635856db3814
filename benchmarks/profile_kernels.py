"""The cases of `profile_kernels.cu`. Each takes a number of elements, and the knob that mends its kernel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import workbench as wb

SOURCE = Path(__file__).with_suffix(".cu")


def uniform(n: int) -> Any:
    return np.resize(np.random.default_rng(0).random(100_003, np.float32), n)


def _case(kernel: str, n: int, results: int, *more: Any, grid: Any, block: Any, shared: int = 0) -> wb.Case:
    return wb.Case(
        (uniform(n), np.zeros(results, np.float32), *more), run=wb.Launch(kernel, grid, block, shared=shared)
    )


def _elementwise(kernel: str, *more: Any, block: int = 256) -> Callable[[int], wb.Case]:
    return lambda n: _case(kernel, n, n, *more, grid=n // block, block=block)


def _twice(n: int, block: int = 256, grid: int = 0, shared: int = 0) -> wb.Case:
    return _case("twice", n, n, n // 4, grid=grid or n // 4 // block, block=block, shared=shared)


def _multiply(n: int, MENDED: bool) -> wb.Case:
    side = round(n**0.5)
    args = uniform(n), uniform(n), np.zeros(n, np.float32), side
    return wb.Case(args, run=wb.Launch("multiply", (side // (64 if MENDED else 16),) * 2, (16, 16)))


class Planted(NamedTuple):
    """`small` is a size for the simulator, and `large` one that fills a GPU."""

    kind: str
    kernel: str
    case: Callable[..., wb.Case]
    small: int
    large: int

    @property
    def line(self) -> int | None:
        """The line that a comment blames. None for a fault in the launch."""
        return blamed_line(self.kernel, self.kind)


def blamed_line(kernel: str, kind: str) -> int | None:
    lines = SOURCE.read_text().split("\n")
    first = next(i for i, text in enumerate(lines) if f" {kernel}(" in text)
    return next((i + 1 for i in range(first, lines.index("}", first)) if lines[i].endswith(f"// {kind}")), None)


PLANTED = {
    "strided loads": Planted(
        "uncoalesced",
        "sum_rows",
        lambda n: _case("sum_rows", n, n // 32, n // 32, grid=n >> 13, block=256),
        2**14,
        2**26,
    ),
    "a column of a tile": Planted(
        "bank_conflicts", "gram", lambda n: _case("gram", n, n, grid=n // 1024, block=256), 2**11, 2**24
    ),
    "too few registers": Planted("spills", "diffuse", _elementwise("diffuse", 16), 2**9, 2**20),
    "an indexed array": Planted(
        "spills",
        "bin_locally",
        lambda n: _case("bin_locally", n, n // 4, n // 32, grid=n >> 13, block=256),
        2**14,
        2**26,
    ),
    "double constants": Planted("fp64", "logistic", _elementwise("logistic"), 2**9, 2**23),
    "odd and even threads": Planted("divergence", "two_maps", _elementwise("two_maps", 200), 2**9, 2**23),
    "one global sum": Planted(
        "atomics", "total", lambda n: _case("total", n, 1, n, grid=n >> 12, block=256), 2**14, 2**23
    ),
    "one shared sum": Planted(
        "atomics",
        "total_in_block",
        lambda n: _case("total_in_block", n, n >> 12, grid=n >> 12, block=256),
        2**13,
        2**24,
    ),
    "two passes over a row": Planted(
        "reread", "normalise", lambda n: _case("normalise", n, n, grid=n >> 15, block=512), 2**16, 2**26
    ),
    "no tiles": Planted("reread", "multiply", _multiply, 2**12, 2**22),
    "idle shared memory": Planted(
        "occupancy", "twice", lambda n, MENDED: _twice(n, 128, shared=0 if MENDED else 60 << 10), 2**12, 2**26
    ),
    "blocks of one warp": Planted(
        "occupancy", "twice", lambda n, MENDED: _twice(n, 256 if MENDED else 32), 2**12, 2**26
    ),
    "eight blocks": Planted("small_grid", "twice", lambda n, MENDED: _twice(n, grid=0 if MENDED else 8), 2**20, 2**26),
    "one warp prepares": Planted("barrier", "weigh", _elementwise("weigh", 16, block=1024), 2**11, 2**24),
}

copy_case = _elementwise("copy")

# Each rung's kernel, and the rows of threads in its block.
TRANSPOSES = {"transpose_naive": 32, "transpose_tiled": 32, "transpose_padded": 32, "transpose_coarse": 4}


def transpose_case(side: int) -> wb.Case:
    x = uniform(side * side).reshape(side, side)
    rungs = {name: wb.Launch(name, (side // 32,) * 2, (32, rows)) for name, rows in TRANSPOSES.items()}
    return wb.Case({"x": x, "y": wb.out(x.shape, x.dtype), "n": side}, run=rungs, expect={"y": x.T})


def module(mended: bool = False, **options: Any) -> Any:
    return wb.compile(SOURCE, knobs={"MENDED": mended}, **options)
