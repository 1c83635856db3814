"""A bad kernel costs a worker, and nothing else."""

import os
import signal
import threading

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import SPIN, k
from tests.support.processes import ends
from workbench import options, runtime
from workbench.runtime.dispatch import device_worker

FOUR_SECONDS = 8 * 10**9


def still_works():
    o = np.zeros(1, np.float32)
    k("o[0] = 1;")[1, 1](o)
    return o[0] == 1


def test_printf_lands_once(device, capsys):
    k(r'printf("hi %d\n", threadIdx.x);')[1, 2](None)
    assert sorted(capsys.readouterr().out.splitlines()) == ["hi 0", "hi 1"]


def test_a_null_write_is_an_error_and_changes_no_array(device):
    kernel = wb.compile("__global__ void f(float* o, float* null) { *o = 5; *null = 1; }")["f"]
    o = np.zeros(1, np.float32)
    with pytest.raises(wb.DeviceFault if device == "gpu" else (wb.DeviceFault, wb.OutOfBoundsError), match=r"\bf\b"):
        kernel[1, 1](o, None)
    assert o[0] == 0
    assert still_works()


def test_a_failed_assert_shows_its_condition(device):
    with pytest.raises(wb.DeviceFault, match="o != nullptr"):
        k("assert(o != nullptr);")[1, 1](None)
    assert still_works()


def test_a_timeout_stops_the_kernel(device):
    spin = wb.compile(SPIN, launch_timeout=0.5)["spin"]
    with pytest.raises(wb.DeviceFault, match=r"launch_timeout") as fault:
        spin[1, 1](FOUR_SECONDS, np.zeros(1, np.int32))
    assert fault.value.timed_out
    assert still_works()


def test_an_interrupt_replaces_the_worker(device):
    spin, done = wb.compile(SPIN)["spin"], np.zeros(1, np.int32)
    spin[1, 1](1, done)
    pid = device_worker(options.resolve()).pid
    interrupt = threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    # A shell ignores SIGINT in what it starts in the background, and Python then leaves it so.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupt.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            spin[1, 1](FOUR_SECONDS, done)
    finally:
        interrupt.cancel()
        signal.signal(signal.SIGINT, previous)
    assert ends(pid)
    assert still_works()


@pytest.mark.parametrize(("isolate", "here"), [("auto", False), ("always", False), ("never", True)])
def test_isolate_decides_the_process(isolate, here):
    pid = runtime.run_on_device(options.resolve({"isolate": isolate}), os.getpid)
    assert (pid == os.getpid()) is here


def test_the_worker_takes_the_callers_options():
    wb.init(gpu_max_reg=40)
    assert runtime.run_on_device(options.resolve(), options.resolve).gpu_max_reg == 40


def test_a_worker_that_dies_is_a_device_fault():
    with pytest.raises(wb.DeviceFault, match=r"could not finish.*signal 6"):
        runtime.run_on_device(options.resolve(), os.abort)
