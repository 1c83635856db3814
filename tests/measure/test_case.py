import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import SAXPY, saxpy_case
from workbench.measure import launch_shape
from workbench.measure.case import make_case

KNOBS = {"BLOCK": 64, "TILE": 4}


def holding(*values):
    return wb.Case(values, grid=1, block=1)


@pytest.mark.parametrize(
    ("function", "size", "got"),
    [
        (lambda n, TILE: holding(n, TILE), 9, (9, 4)),
        (lambda n, other=1, *, BLOCK: holding(n, other, BLOCK), 9, (9, 1, 64)),
        (lambda n, **knobs: holding(knobs), 9, (KNOBS,)),
        (lambda shape, BLOCK: holding(shape), (2, 3), ((2, 3),)),
        (lambda m, n, BLOCK: holding(m, n, BLOCK), (2, 3), (2, 3, 64)),
        (lambda m, n, k=1, BLOCK=1: holding(m, n, k, BLOCK), (2, 3, 4), (2, 3, 4, 64)),
        (lambda shape, scale=1: holding(shape, scale), (2, 3), ((2, 3), 1)),
        (lambda BLOCK: holding(BLOCK), None, (64,)),
    ],
)
def test_a_case_function_gets_the_size_and_the_knobs_it_names(function, size, got):
    assert make_case(function, size, KNOBS).args == got


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_case(lambda n, BLOCKS: None, 9, KNOBS), "knobs BLOCK, TILE: missing .* 'BLOCKS'"),
        (lambda: make_case(lambda n: None, None, {}), "got no size"),
        (lambda: make_case(lambda BLOCK, n=1: holding(), 9, KNOBS), "size in BLOCK, which is a knob"),
        (lambda: make_case(lambda n: 3, 9, {}), "returned int"),
        (lambda: make_case(holding(), 9, {}), "A fixed Case has one size"),
        (lambda: wb.Case(np.ones(2), grid=1, block=1), r"write \(x,\)"),
        (lambda: wb.Case((), block=1), "give grid= and block="),
        (lambda: wb.Case((), grid=1, block=1, run=wb.Launch("k", 1, 1)), "leave them out"),
        (lambda: wb.Case((), run=["k"]), "run must be a Launch"),
        (lambda: wb.Case((), run={}), "run must be a Launch"),
        (lambda: wb.Case((), grid=1, block=1, rtol=float("nan")), "rtol must be a finite number"),
        (lambda: wb.out(2.5, np.float32), "whole lengths"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(wb.LaunchError, match=message):
        make()


def test_launch_shape_follows_the_knob():
    m = wb.compile(SAXPY, knobs={"BLOCK": 64})
    assert launch_shape(m, saxpy_case, 100) == {"saxpy": (64, 0)}
