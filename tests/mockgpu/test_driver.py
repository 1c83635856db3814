"""The stand-in keeps to what CUDA's documentation says, and gives no more than that."""

import ctypes

import numpy as np
import pytest

import workbench as wb
from tests.support.mockgpu import card

pytestmark = pytest.mark.mockgpu


def settled_zeros(cp):
    array = cp.zeros(1, np.int32)
    cp.cuda.Device().synchronize()
    return array


def stream_of(cp, kind):
    return cp.cuda.Stream(null=kind == "legacy", ptds=kind == "per-thread", non_blocking=kind == "non-blocking")


@pytest.mark.parametrize(
    ("writer", "reader", "ordered"),
    [("legacy", "blocking", True), ("blocking", "legacy", True), ("per-thread", "legacy", True),
     ("blocking", "blocking", False), ("per-thread", "blocking", False),
     ("legacy", "non-blocking", False), ("non-blocking", "legacy", False)],
)  # fmt: skip
def test_only_the_legacy_stream_orders_others(cp, writer, reader, ordered):
    array = settled_zeros(cp)
    with stream_of(cp, writer):
        array.fill(1)
    with stream_of(cp, reader):
        assert array.tolist() == [int(ordered)]


def test_unordered_work_runs_newest_first(cp):
    array = settled_zeros(cp)
    for value in (1, 2, 3):
        with cp.cuda.Stream():
            array.fill(value)
    assert array.tolist() == [1]


def test_a_wait_is_for_the_events_record_of_that_moment(cp):
    array, event = settled_zeros(cp), cp.cuda.Event()
    writer, reader = stream_of(cp, "non-blocking"), stream_of(cp, "non-blocking")
    with writer:
        array.fill(1)
        event.record()
        reader.wait_event(event)
        array.fill(2)
        event.record()
    with reader:
        assert array.tolist() == [1]


def test_a_copy_from_the_host_is_staged_and_lands_later(cp):
    array, host, runtime = settled_zeros(cp), np.int32([7]), cp.cuda.runtime
    runtime.memcpy(array.data.ptr, host.ctypes.data, 4, runtime.memcpyDefault)
    host[0] = 8
    with stream_of(cp, "non-blocking"):
        assert array.tolist() == [0]
    assert array.tolist() == [7]


def test_polling_a_stream_ends(cp):
    array = cp.zeros(1)
    answers = [cp.cuda.Stream.null.done for _ in range(100)]
    assert (answers[0], answers[-1], array.tolist()) == (False, True, [0])


def test_bad_pointers_and_handles_give_cudas_codes(cp):
    from cuda.bindings import driver

    runtime, codes, array = cp.cuda.runtime, driver.CUresult, settled_zeros(cp)
    dropped, unfinished = cp.cuda.alloc(4).ptr, cp.cuda.Event()
    cp.cuda.Device().synchronize()
    unfinished.record()
    for call, code in [
        (lambda: runtime.memsetAsync(array.data.ptr, 0, 5, 0), codes.CUDA_ERROR_INVALID_VALUE),
        (lambda: runtime.memsetAsync(dropped, 0, 4, 0), codes.CUDA_ERROR_INVALID_VALUE),
        (lambda: runtime.streamSynchronize(12345), codes.CUDA_ERROR_INVALID_HANDLE),
        (lambda: runtime.setDevice(card.COUNT), codes.CUDA_ERROR_INVALID_DEVICE),
        (lambda: cp.cuda.get_elapsed_time(unfinished, unfinished), codes.CUDA_ERROR_NOT_READY),
    ]:
        with pytest.raises(runtime.CUDARuntimeError) as caught:
            call()
        assert caught.value.status == code
    ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    assert driver.cuPointerGetAttribute(ordinal, ctypes.addressof(ctypes.c_int()))[0] == codes.CUDA_ERROR_INVALID_VALUE


def test_the_status_codes_are_cudas():
    from cuda.bindings import driver

    from tests.support.mockgpu.status import Status

    assert [driver.CUresult(status).name for status in Status] == [f"CUDA_ERROR_{status.name}" for status in Status]


def test_a_kernel_cannot_follow_a_host_address():
    host = np.zeros(1, np.int32)
    kernel = wb.compile("__global__ void f(unsigned long long address) { *(int*)address = 1; }")["f"]
    with pytest.raises(wb.DeviceFault, match="illegal memory access"):
        kernel[1, 1](host.ctypes.data)
    assert host[0] == 0
