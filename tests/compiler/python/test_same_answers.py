"""Each kernel in C++, CuPy and Numba, against NumPy. The inputs are small whole numbers, so every sum is exact."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

import workbench as wb
from tests.support.triplets import CPP, DIALECTS, written_in


@dataclass(frozen=True)
class Problem:
    """`sizes` are the further arguments of the C++ kernel. `result` is the argument that must equal `expected`."""

    sig: str
    grid: object
    block: object
    arguments: tuple
    sizes: tuple
    result: int
    expected: np.ndarray
    shared: int = 0


def collatz_steps(value):
    return 0 if value == 1 else 1 + collatz_steps(3 * value + 1 if value % 2 else value // 2)


def problems():
    rng = np.random.default_rng(5)

    def whole(dtype, *shape):
        return rng.integers(-9, 10, shape).astype(dtype)

    x, y, a, b = whole("f4", 1000), whole("f4", 1000), whole("f4", 13, 21), whole("f4", 21, 10)
    d, h, z = whole("f8", 777), whole("f2", 20), whole("f8", 20) + 1j * whole("f8", 20)
    pixels, seeds, row = rng.integers(0, 256, 900, np.uint8), np.arange(1, 61), whole("i4", 50)
    bins, steps = np.bincount(pixels >> 4), np.array([collatz_steps(int(seed)) for seed in seeds])
    matrices = ", ".join(["float32[:, ::1]"] * 3)
    return {
        "saxpy": Problem("float32, float32[::1], float32[::1]", 3, 64, (np.float32(3), x, y), (1000,), 2, 3 * x + y),
        "matmul": Problem(matrices, (2, 2), (8, 8), (a, b, np.zeros((13, 10), "f4")), (13, 21, 10), 2, a @ b),
        "total": Problem("float64[::1], float64[::1]", 7, 128, (d, np.zeros(1)), (777,), 1, d.sum(keepdims=True)),
        "histogram": Problem("uint8[::1], int32[::1]", 8, 128, (pixels, np.zeros(16, "i4")), (900,), 1, bins),
        "collatz": Problem("int64[::1], int32[::1]", 1, 64, (seeds, np.zeros(60, "i4")), (60,), 1, steps),
        "reverse": Problem("int32[::1]", 1, 50, (row,), (50,), 0, row[::-1].copy(), shared=200),
        "rotate": Problem("complex128[::1], complex128, bool", 1, 32, (z, 2 - 3j, True), (20,), 0, -z * (2 - 3j)),
        "halves": Problem(
            "float16[::1], float16, float16[::1]", 1, 32, (h, np.float16(0.5), np.zeros(20, "f2")), (20,), 2, h + 0.5
        ),
    }


def solve(kernel, problem, sizes=()):
    kernel[problem.grid, problem.block](*problem.arguments, *sizes, shared=problem.shared)
    np.testing.assert_array_equal(problem.arguments[problem.result], problem.expected)


@pytest.mark.parametrize("name", problems())
def test_cpp(name, device):
    problem = problems()[name]
    solve(wb.compile(CPP)[name], problem, problem.sizes)


@pytest.mark.parametrize("name", problems())
@pytest.mark.parametrize("dialect", DIALECTS)
def test_python_with_types_from_the_launch(dialect, name, device):
    solve(wb.compile(getattr(written_in(dialect), name))[name], problems()[name])


def through_compile_all(function, output, **keywords):
    return wb.link(wb.compile_all(function, output=output, **keywords))


ROUTES = {
    "compile": wb.compile,
    "compile_all-ptx": functools.partial(through_compile_all, output="ptx"),
    "compile_all-ltoir": functools.partial(through_compile_all, output="ltoir"),
}


@pytest.mark.parametrize("name", ["matmul", "total", "halves"])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_python_with_declared_types(dialect, route, name, device):
    problem = problems()[name]
    solve(ROUTES[route](getattr(written_in(dialect), name), sig=problem.sig)[name], problem)


VIEWS = {
    "transposed": lambda block: block[:2, :3, :4].copy().transpose(2, 0, 1),
    "fortran": lambda block: np.asfortranarray(block[:4, :2, :3]),
    "stepped": lambda block: block[::2, 1:5:2, ::3],
    "reversed": lambda block: block[7:3:-1, :2, 4:1:-1],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_strided_arrays_are_read_and_written_in_place(dialect, view, device):
    x = VIEWS[view](np.arange(512, dtype=np.int16).reshape(8, 8, 8))
    around, expected = np.full((8, 8, 8), -1, np.int16), np.full((8, 8, 8), -1, np.int16)
    VIEWS["reversed"](expected)[...] = x
    wb.compile(written_in(dialect).copy3)["copy3"][1, (3, 2, 4)](x, VIEWS["reversed"](around))
    np.testing.assert_array_equal(around, expected)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_one_case_races_python_against_cpp(dialect, device):
    problem = problems()["saxpy"]
    a, x, y = problem.arguments
    case = wb.Case(
        {"a": a, "x": x, "y": y, "n": x.size},
        run={"python": wb.Launch("saxpy", 4, 64), "cpp": wb.Launch(wb.compile(CPP)["saxpy"], 4, 64)},
        expect={"y": problem.expected},
    )
    points = wb.bench(wb.compile(written_in(dialect).saxpy), case).points
    assert [(point.rival, point.status) for point in points] == [("python", "ok"), ("cpp", "ok")]
    assert all((point.timing is not None) == (device == "gpu") for point in points)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_bounds_check_names_the_python_line(dialect, device):
    module = wb.compile(written_in(dialect).fill, check_out_of_bound=True)
    with pytest.raises(wb.OutOfBoundsError) as caught:
        module["fill"][1, 5](np.zeros(4, np.float32), 1.0)
    error, source = caught.value, module.build.request.source
    assert (error.kernel, error.argument, error.index, error.extent, error.thread) == ("fill", "x", 4, 4, (4, 0, 0))
    assert "= value" in source.text.split("\n")[error.line - source.first_line]


@pytest.mark.parametrize("name", ["matmul", "total", "reverse"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_bounds_check_passes_a_sound_kernel(dialect, name, device):
    solve(wb.compile(getattr(written_in(dialect), name), check_out_of_bound=True)[name], problems()[name])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_debug_build_runs(dialect, device):
    solve(wb.compile(written_in(dialect).total, debug=True)["total"], problems()["total"])
