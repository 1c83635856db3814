"""Launches are ordered against the work of their arrays' owners. The stand-in runs anything unordered backwards."""

import gc

import numpy as np
import pytest

import workbench as wb
from workbench.ops import fwt

pytestmark = pytest.mark.mockgpu

# Apart from the variable, since moving a module's variables waits for the whole card.
RELAY = "__global__ void relay(int* to, const int* from) { *to = *from + 1; }"
BIAS = """
__device__ int bias;
__global__ void read_bias(int* to) { *to = bias; }
__global__ void set_bias(const int* from) { bias = *from; }
"""

ZERO = np.zeros(1, np.int32)


@pytest.fixture
def module(cp):
    """Loaded already, so that no test's order rests on what loading waits for."""
    module = wb.compile(RELAY)
    module["relay"][1, 1](cp.asarray(ZERO), cp.asarray(ZERO))
    return module


@pytest.fixture
def relay(module):
    return module["relay"][1, 1]


@pytest.fixture
def pair(cp, module):
    arrays = cp.asarray(ZERO), cp.asarray(ZERO)
    cp.cuda.Device().synchronize()
    return arrays


@pytest.mark.parametrize("given", ["current", "stream", "handle"])
def test_first_and_repeated_launches_are_queued_on_the_callers_stream(cp, relay, pair, given):
    (to, source), stream = pair, cp.cuda.Stream(non_blocking=True)
    for value in (10, 20):
        with stream:
            source.fill(value)
        with stream if given == "current" else cp.cuda.Stream.null:
            relay(to, source, stream={"current": None, "stream": stream, "handle": stream.ptr}[given])
        assert (stream.done, cp.cuda.Stream.null.done) == (False, True)
        with stream:
            assert to.tolist() == [value + 1]


def test_a_launch_with_attributes_is_queued_on_the_callers_stream(cp, relay, pair):
    to, source = pair
    with cp.cuda.Stream(non_blocking=True):
        source.fill(10)
        relay(to, source, cooperative=True)
        assert to.tolist() == [11]


@pytest.mark.parametrize("kind", ["InterfaceArray", "DLPackArray"])
def test_a_launch_waits_for_the_work_of_an_arrays_owner(foreign, relay, pair, kind):
    source = getattr(foreign, kind)(ZERO)
    for value in (10, 20):
        source.fill(value)
        relay(pair[0], source)
        assert pair[0].tolist() == [value + 1]


def test_an_owners_later_work_waits_for_the_launch(foreign, relay, pair):
    source = foreign.InterfaceArray(np.int32([10]))
    relay(pair[0], source)
    source.fill(99)
    assert (source.tolist(), pair[0].tolist()) == ([99], [11])


@pytest.mark.parametrize("kind", ["InterfaceArray", "DLPackArray"])
def test_an_exported_stream_is_waited_for_even_when_a_stream_is_given(cp, foreign, relay, kind):
    to, source = foreign.InterfaceArray(ZERO), getattr(foreign, kind)(np.int32([10]))
    relay(to, source, stream=cp.cuda.Stream(non_blocking=True))
    assert to.tolist() == [11]


@pytest.mark.parametrize("default", ["null", "ptds"])
def test_an_array_may_export_a_default_stream(cp, foreign, relay, pair, default):
    source = foreign.InterfaceArray(np.int32([10]), getattr(cp.cuda.Stream, default))
    with cp.cuda.Stream(non_blocking=True):
        relay(pair[0], source)
        assert pair[0].tolist() == [11]


@pytest.mark.parametrize("options", [{}, {"isolate": "always"}, {"check_out_of_bound": True}], ids=str)
def test_a_launch_that_copies_waits_for_owners_and_has_landed_when_it_returns(foreign, relay, options):
    host, source, to = ZERO.copy(), foreign.InterfaceArray(np.int32([10])), foreign.InterfaceArray(ZERO)
    with wb.using(**options):
        relay(host, source)
        relay(to, host)
    assert (host.tolist(), to.tolist()) == ([11], [12])


def test_a_check_reads_a_cases_arrays_after_their_owners_work(foreign, module):
    case = wb.Case((wb.out(1, np.int32), foreign.InterfaceArray(np.int32([10]))), grid=1, block=1, expect={"to": 11})
    assert wb.check(module["relay"], case)


def test_variables_are_ordered_against_launches_on_any_stream(cp, pair):
    (before, after), module = pair, wb.compile(BIAS)
    with cp.cuda.Stream(non_blocking=True):
        module["set_bias"][1, 1](cp.full(1, 5, np.int32))
        assert module.globals["bias"] == 5
        module["read_bias"][1, 1](before)
        module.globals["bias"] = 6
        module["read_bias"][1, 1](after)
        assert (before.tolist(), after.tolist()) == ([5], [6])


def test_a_module_outlives_its_queued_launches(cp, pair):
    with cp.cuda.Stream(non_blocking=True):
        wb.compile(RELAY)["relay"][1, 1](*pair)
        gc.collect()
        assert pair[0].tolist() == [1]


def test_an_operation_is_ordered_both_ways_against_another_librarys_array(cp, foreign):
    x, out = foreign.InterfaceArray(np.float32([1, 2, 3, 4])), foreign.InterfaceArray(np.zeros(4, np.float32))
    fwt(x, out=out)
    x.fill(0)
    assert (x.tolist(), out.tolist()) == ([0] * 4, [10, -2, -4, 0])


def test_a_launch_on_a_raw_address_and_a_host_array_waits_for_its_stream(cp, pair, relay):
    module = wb.compile("struct Box { const int* at; }; __global__ void peek(int* to, Box box) { *to = *box.at; }")
    stream, host = cp.cuda.Stream(non_blocking=True), ZERO.copy()
    relay(*pair, stream=stream)
    module["peek"][1, 1](host, (pair[0].data.ptr,), stream=stream)
    assert host.tolist() == [1]
