"""Launches of the kernels in this folder, and what each must give."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import workbench as wb

FOLDER = Path(__file__).parent


def module(name, debug=False):
    return wb.compile(FOLDER / f"{name}.cu", debug=debug)


def line_of(kernel):
    lines = (FOLDER / "planted.cu").read_text().split("\n")
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {kernel}"))


def ones(count, dtype=np.float32):
    return np.ones(count, dtype)


def ramp(count, dtype=np.float32):
    return np.arange(count).astype(dtype)


@dataclass(frozen=True)
class Bug:
    """`found` is the verb, array, index and extent, for the lowest thread that goes wrong."""

    kernel: str
    threads: int | tuple
    arguments: Callable
    thread: tuple
    found: tuple
    grid: int | tuple = 1
    block: tuple = (0, 0, 0)
    shared: int = 0


def halves():
    whole = ones(16)
    return whole[:8], whole[8:]


BUGS = [
    Bug("write_past_end", 8, lambda: (ones(4),), (4, 0, 0), ("writes", "o", 4, 4)),
    Bug("read_before_start", 8, lambda: (ones(8), ones(8)), (0, 0, 0), ("reads", "x", -1, 8)),
    Bug(
        "missing_tail_test",
        (8, 4),
        lambda: (ones(7 * 16 + 8, np.float64), ones(16, np.float64), 16),
        (0, 3, 0),
        ("reads", "x", 120, 120),
        grid=(2, 2),
        block=(1, 1, 0),
    ),
    Bug("vector_tail", 8, lambda: (ones(30), ones(8)), (7, 0, 0), ("reads", "x", 30, 30)),
    Bug("histogram", 4, lambda: (np.int32([0, 9, 12, 1]), ones(10, np.int32)), (2, 0, 0), ("updates", "bins", 12, 10)),
    Bug("half_atomic", 4, lambda: (ones(6, np.float16), 3), (3, 0, 0), ("updates", "o", 6, 6)),
    Bug("shared_far", 2, lambda: (ones(2), 4096), (1, 0, 0), ("writes", "tile", 4096, 64)),
    Bug("dynamic_shared", 64, lambda: (ones(64),), (32, 0, 0), ("writes", "pool", 32, 32), shared=128),
    Bug("in_function", 8, lambda: (ones(8), ones(8), ones(8)), (7, 0, 0), ("reads", "b", 8, 8)),
    Bug("in_struct", 8, lambda: ({"data": ones(5), "size": 5},), (5, 0, 0), ("writes", "s.data", 5, 5)),
    Bug("async_copy", 32, lambda: (ones(120), ones(32)), (30, 0, 0), ("reads", "x", 120, 120)),
    Bug("null_pointer", 1, lambda: (None,), (0, 0, 0), ("writes", None, None, None)),
    Bug("variable", 4, lambda: (ones(4, np.int32), 14), (2, 0, 0), ("writes", "table", 16, 16)),
    Bug("constant", 10, lambda: (ones(10),), (8, 0, 0), ("reads", "weights", 8, 8)),
    Bug("into_neighbour", 8, halves, (7, 0, 0), ("writes", "left", 8, 8)),
    Bug("shared_neighbour", 32, lambda: (ones(32),), (31, 0, 0), ("writes", "first", 32, 32)),
    Bug("chosen", 8, lambda: (ones(8), ones(6), 0), (6, 0, 0), ("writes", "b", 6, 6)),
    Bug("through_memory", 160, lambda: (ones(128),), (128, 0, 0), ("writes", "o", 128, 128)),
    Bug("shared_through_memory", 8, lambda: (ones(8),), (5, 0, 0), ("writes", "tile", 4005, 32)),
    Bug("local_array", 2, lambda: (ones(8), 1000), (0, 0, 0), ("reads", "local arrays", 4000, 32)),
    Bug("matrix_rows", 32, lambda: (ones(32, np.uint32),), (15, 0, 0), ("reads", "rows", 120, 120)),
    Bug("fragment", 32, lambda: (ones(256), 24), (0, 0, 0), ("writes", "o", 256, 256)),
    Bug("then_assert", 8, lambda: (ones(6, np.int32),), (6, 0, 0), ("reads", "x", 6, 6)),
]


@dataclass(frozen=True)
class Legal:
    """`expected` is what argument number `output` holds afterwards."""

    kernel: str
    threads: int
    arguments: Callable
    output: int | Callable
    expected: object


def _rows():
    whole = np.zeros((3, 2), np.float32)
    return ({"row": list(whole)},)


def _same_twice():
    both = ramp(2)
    return {"in": both, "n": 2, "out": both}


_LANES, _NEXT = np.arange(4), np.int64([2, 0, 3, 1])
_A, _B = (ramp(32 * 32 - 16) % 5).astype(np.float16), (ramp(128) % 3).astype(np.float16)
_PRODUCT = np.append(_A, np.zeros(16)).reshape(32, 32)[:, :16] @ _B.reshape(8, 16).T.astype(np.float64)

LEGAL = [
    Legal("in_struct", 8, lambda: (_same_twice(),), lambda pair: pair["out"], [0, 2]),
    Legal("indexed_struct", 6, _rows, lambda rows: np.stack(rows["row"]), [[0, 3], [1, 4], [2, 5]]),
    Legal("variables", 4, lambda: (ones(4),), 0, 11 * (_LANES + 1) + 30 + ord("a") + _LANES),
    Legal("every_space", 5, lambda: (ones(4), ones(5)), 1, np.array([4, 20, 24, 100, 10]) + 10 + [1, 5, 1, 5, 1]),
    Legal("ping_pong", 4, lambda: (ramp(4), ones(4), 5), 1, (_LANES ^ 1) + 5),
    Legal(
        "pointer_games", 1, lambda: (ramp(9, np.int8), 3 * ramp(9, np.int8), ones(9, np.int8), 9), 2, 24 - 2 * ramp(9)
    ),
    Legal("narrow_atomic", 8, lambda: (ones(8, np.uint8),), 0, [2] * 8),
    Legal("predicated", 4, lambda: (ramp(2), ones(4), 2), 1, [0, 1, -1, -1]),
    Legal("chase", 4, lambda: (_NEXT, ones(4, np.int64)), 1, _NEXT[_NEXT]),
    Legal("recursive", 4, lambda: (ramp(4, np.int32), ones(4, np.int32)), 1, [0, 1, 3, 6]),
    Legal("indirect", 2, lambda: (ramp(4), ones(2)), 1, [0, 3]),
    Legal("prints", 2, lambda: (ramp(2, np.int32), ones(2, np.int32)), 1, [0, 1]),
    Legal("zero_fill", 32, lambda: (ones(6), ramp(32), 6), 1, [1] * 6 + [0] * 26),
    Legal("idle_lanes", 32, lambda: (ones(32, np.uint32),), 0, ramp(32)),
    Legal("fragments", 32, lambda: (_A, _B, ones((32, 8))), 2, _PRODUCT),
    Legal("many_registers", 1024, lambda: (ramp(1071), ones((1024, 48))), 1, ramp(1024)[:, None] + ramp(48)[::-1]),
]
