"""Which card work runs on, and what a card refuses."""

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import SAXPY, k, saxpy_case
from tests.support.mockgpu import card

pytestmark = pytest.mark.mockgpu


@pytest.fixture
def saxpy():
    return wb.compile(SAXPY)["saxpy"][1, 4]


def ones_on(cp, index):
    with cp.cuda.Device(index):
        return cp.ones(4, np.float32)


def test_a_launch_follows_its_arrays_and_leaves_the_current_card(cp, saxpy):
    for index in (0, 1, 1, 0):
        x, y = ones_on(cp, index), ones_on(cp, index)
        saxpy(2, x, y, 4)
        assert (y.tolist(), cp.cuda.runtime.getDevice()) == ([3] * 4, 0)


@pytest.mark.parametrize("kind", ["InterfaceArray", "DLPackArray"])
def test_a_launch_follows_another_librarys_array(cp, foreign, saxpy, kind):
    with cp.cuda.Device(1):
        x = getattr(foreign, kind)(np.ones(4, np.float32))
    y = ones_on(cp, 1)
    saxpy(2, x, y, 4)
    assert y.tolist() == [3] * 4


def test_arrays_on_two_cards_are_refused_even_after_a_good_launch(cp, saxpy):
    x, y, far = ones_on(cp, 0), ones_on(cp, 0), ones_on(cp, 1)
    saxpy(2, x, y, 4)
    with pytest.raises(wb.LaunchError, match="on GPU 1, and the launch on GPU 0"):
        saxpy(2, x, far, 4)


def test_variables_move_with_the_launches_from_card_to_card(cp):
    module = wb.compile("__device__ float total; __global__ void add(const float* x) { total += *x; }")
    arrays = [ones_on(cp, index) for index in (0, 1, 0)]
    for x in arrays:
        module["add"][1, 1](x)
    assert module.globals["total"] == 3


def test_the_device_option_chooses_the_card_that_is_timed():
    result = wb.bench(wb.compile(SAXPY, device=1), saxpy_case(128), l2="warm")
    assert result.origin.card == card.name(1)
    assert result.points[0].timing.median == pytest.approx(2 * card.kernel_seconds(128))


def test_a_case_too_large_for_the_card_is_an_error_and_leaves_room_for_the_next():
    def case(count):
        arguments = [2, *(np.zeros(count, np.float32) for _ in "xy"), 1]
        return wb.Case(arguments, grid=1, block=1, expect={"y": 0})

    module = wb.compile(SAXPY)
    with pytest.raises(wb.LaunchError, match="out of memory"):
        wb.check(module, case(card.MEMORY_BYTES // 6))
    assert wb.check(module, case(card.MEMORY_BYTES // 10))


def test_a_stream_of_another_card_is_refused(cp, saxpy):
    with cp.cuda.Device(1):
        stream = cp.cuda.Stream()
    with pytest.raises(wb.LaunchError, match="refused the launch with CUDA_ERROR_INVALID_HANDLE"):
        saxpy(2, ones_on(cp, 0), ones_on(cp, 0), 4, stream=stream)


def test_the_stack_limit_of_this_process_is_raised_and_never_lowered(cp):
    runtime, o = cp.cuda.runtime, cp.zeros(1, np.float32)
    for limit in (40_000, 2048):
        k("*o = 1;", cuda_stack_limit=limit)[1, 1](o)
    assert runtime.deviceGetLimit(runtime.cudaLimitStackSize) == 40_000
