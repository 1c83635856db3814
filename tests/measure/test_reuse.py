import gc
import math
import weakref

import numpy as np
import pytest

import workbench as wb
from workbench.measure import reuse
from workbench.measure.case import make_case

SCALE = 1


def ramp(n):
    return np.arange(n, dtype=np.float32) * SCALE


def no_knob(n):
    return wb.Case((ramp(n),), grid=n, block=1)


def shape_alone(n, B):
    x = ramp(n)
    return wb.Case((x,), grid=wb.cdiv(len(x), B), block=B, expect={"x": x + 1})


def through_names(n, B, ITEMS=2):
    each, x = B * ITEMS, 0
    y = ramp(n)
    return wb.Case((y,), grid=math.ceil(n / each), block=(B, 1), shared=4 * each + x)


def in_launches(n, B):
    x = ramp(n)
    blocks = n // B
    assert blocks
    return wb.Case({"x": x}, run=[wb.Launch("a", blocks, B), wb.Launch("b", 1, min(blocks, 1024))])


def padded(n, B):
    return wb.Case((ramp(n + B),), grid=1, block=B)


def padded_by_a_name(n, B):
    length = wb.cdiv(n, B) * B + B
    x = ramp(length)
    return wb.Case((x,), grid=1, block=B)


def written(n, B):
    x = ramp(n)
    x[0] = B
    return wb.Case((x,), grid=1, block=B)


def filled(n, B):
    x = ramp(n)
    _ = x.fill(B)
    return wb.Case((x,), grid=1, block=B)


def branching(n, B):
    x = ramp(n)
    if B > 8:
        x = -x
    return wb.Case((x,), grid=1, block=B)


def as_an_argument(n, B):
    return wb.Case((ramp(n), B), grid=1, block=B)


def in_the_reference(n, B):
    return wb.Case((ramp(n),), grid=1, block=B, reference=lambda: B)


def rebound(n, B):
    blocks = max(n, 32 * B)
    n = 64
    return wb.Case((ramp(n),), grid=blocks, block=B)


def reflective(n, B):
    x = ramp(n) + locals()["B"]
    return wb.Case((x,), grid=1, block=1)


def all_knobs(n, **knobs):
    return wb.Case((ramp(n) + knobs["B"],), grid=1, block=1)


def through_a_global(n, B):
    global SCALE
    SCALE = B
    return wb.Case((ramp(n),), grid=1, block=1)


SHARING = [no_knob, shape_alone, through_names, in_launches, lambda n, B: wb.Case((ramp(n),), grid=1, block=B)]
APART = [
    padded,
    padded_by_a_name,
    written,
    filled,
    branching,
    as_an_argument,
    in_the_reference,
    rebound,
    reflective,
    all_knobs,
]


def made(kept, n, knob):
    return make_case(kept.source(), n, {"B": knob})


def first_array(case):
    return next(iter(case.args.values() if isinstance(case.args, dict) else case.args))


def described(case):
    return repr({**vars(case), "reference": case.reference and case.reference()})


@pytest.mark.parametrize("function", SHARING + APART)
def test_a_case_is_what_its_function_would_give_and_shares_data_only_where_the_knob_cannot_reach_it(function):
    kept = reuse.KeptCases(function)
    first, second = made(kept, 64, 16), made(kept, 64, 1)
    assert described(second) == described(function(64) if function is no_knob else function(64, B=1))
    assert (first_array(first) is first_array(second)) == (function in SHARING)
    assert first_array(made(kept, 64, 16)) is first_array(first)
    assert first_array(made(kept, 32, 16)) is not first_array(first)


def test_an_assertion_about_the_knob_still_holds():
    kept = reuse.KeptCases(in_launches)
    made(kept, 64, 16)
    with pytest.raises(AssertionError):
        made(kept, 64, 128)


def test_a_change_in_what_the_function_reads_makes_new_data(monkeypatch):
    kept = reuse.KeptCases(shape_alone)
    made(kept, 4, 1)
    monkeypatch.setitem(globals(), "SCALE", 10)
    assert list(first_array(made(kept, 4, 2))) == [0, 10, 20, 30]


def test_a_knob_that_reaches_the_data_through_a_global_makes_new_data(monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 1)
    kept = reuse.KeptCases(through_a_global)
    assert [first_array(made(kept, 2, knob))[1] for knob in (1, 5, 1)] == [1, 5, 1]


def test_a_change_between_two_sizes_of_a_run_leaves_none_of_the_older_data(monkeypatch):
    kept = reuse.KeptCases(shape_alone)
    source = kept.source()
    source(2, B=1)
    monkeypatch.setitem(globals(), "SCALE", 10)
    source(4, B=1)
    assert list(first_array(made(kept, 2, 2))) == [0, 10]


def test_a_function_that_fills_one_buffer_for_every_size_is_called_each_time():
    buffer = np.zeros(8, np.float32)

    def case(n):
        buffer[:] = n
        return wb.Case((buffer[:n],), grid=1, block=1)

    kept = reuse.KeptCases(case)
    for _ in range(3):
        source = kept.source()
        assert [source(n).args[0][0] for n in (2, 8)] == [2, 8]


def test_large_arrays_outside_the_function_are_not_read_to_see_whether_they_changed(monkeypatch):
    weights = np.zeros(reuse.MOST_BYTES_READ + 1, np.uint8)
    monkeypatch.setattr("zlib.crc32", lambda _: pytest.fail("It was read."))
    kept = reuse.KeptCases(lambda n: wb.Case((weights[:n] + 1,), grid=1, block=1))
    made(kept, 1, 1)
    weights[0] = 6
    assert first_array(made(kept, 1, 1))[0] == 7


def test_the_cases_of_a_panel_that_is_gone_make_way_for_the_next():
    data = weakref.ref(first_array(made(reuse.KeptCases(no_knob), 8, 1)))
    gc.collect()
    made(reuse.KeptCases(no_knob), 8, 1)
    assert data() is None


def test_no_more_is_kept_than_the_limit(monkeypatch):
    monkeypatch.setattr(reuse, "_kept", reuse.Lru(100_000, lambda kept: kept.size))
    kept = reuse.KeptCases(no_knob)
    small, large = made(kept, 100, 1), made(kept, 100_000, 1)
    assert (made(kept, 100, 1) is small, made(kept, 100_000, 1) is large) == (True, False)


@pytest.mark.parametrize("head", ["using T = int;", "template <class T>"])
def test_a_panel_makes_the_data_and_the_reference_once_for_all_its_moves_and_again_when_asked(head, capsys):
    def case(n, B):
        print("data")
        return wb.Case((wb.out(n, np.int32),), grid=n // B, block=B, reference=lambda: print("reference") or 7)

    source = head + " __global__ void k(T* y) { y[blockIdx.x * B + threadIdx.x] = 7; }"
    panel = wb.panel(wb.compile(source, knobs={"B": [32, 64]}, device="sim"), case, sizes=[128])
    panel.wait()
    panel.set("knob:B", 64)
    assert [(point.block, point.status) for point in panel.bench.points] == [(64, "ok")]
    assert capsys.readouterr().out.split() == ["data", "reference"]
    panel.act("rerun")
    panel.wait()
    assert capsys.readouterr().out.split() == ["data", "reference"]
