"""What the machine does wrong is said to be so, and is never a kernel's verdict."""

import errno
import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.compiler import pool
from workbench.compiler.inspect import debug_types
from workbench.compiler.toolchain import translate
from workbench.measure import runs
from workbench.options import resolve
from workbench.runtime import run_on_device
from workbench.runtime.backends.cuda import driver

KILL = signal.raise_signal, signal.SIGKILL


@pytest.fixture
def m(tmp_path):
    wb.init(cache_dir=tmp_path / "cache", num_compile_threads=1)
    return wb.compile(f"// {tmp_path}\n__global__ void k(float* y) {{ *y = 2 + 0 * A; }}", knobs={"A": [0, 1]})


def case(length=1):
    return wb.Case((wb.out(length, np.float32),), grid=1, block=1, expect={"y": 2})


def statuses(sweep):
    return [(trial.knobs["A"], trial.status) for trial in sweep.trials]


@pytest.mark.parametrize("step", [translate.translate, debug_types.describe], ids=["code", "signatures"])
def test_a_build_whose_compiler_is_killed_is_tried_again(m, monkeypatch, step):
    call, deaths = pool.call, [KILL]
    monkeypatch.setattr(
        pool, "call", lambda o, *a, **k: call(o, *(deaths.pop() if deaths and a[0] is step else a), **k)
    )
    assert (statuses(wb.tune(m, case(), knobs={"A": [1]})), deaths) == ([(1, "ok")], [])


def test_a_trial_whose_device_worker_is_killed_is_tried_again(m, monkeypatch):
    deaths = [KILL]
    monkeypatch.setattr(
        runs, "run_on_device", lambda o, *a, **k: run_on_device(o, *(deaths.pop() if deaths else a), **k)
    )
    assert (statuses(wb.tune(m, case())), deaths) == ([(0, "ok"), (1, "ok")], [])


@pytest.mark.parametrize("where", ["case", "device"])
def test_a_point_that_always_fails_has_no_trial_and_is_tried_by_the_next_call(m, tmp_path, where):
    def greedy(A):
        return case(len(np.empty(2**50)) if where == "case" else 2**50) if A else case()

    with pytest.warns(errors.WorkbenchWarning, match=r"machine failed 3 times at \{'A': 1\}.*out of memory"):
        sweep = wb.tune(m, greedy, save=tmp_path / "s.json")
    assert statuses(sweep) == statuses(wb.load_sweep(tmp_path / "s.json")) == [(0, "ok")]
    assert "out of memory" in repr(sweep)
    assert statuses(wb.tune(m, case(), save=tmp_path / "s.json")) == [(0, "ok"), (1, "ok")]


@pytest.mark.parametrize("isolate", ["auto", "never"])
def test_an_array_that_is_too_large_is_a_clear_error(m, isolate):
    with wb.using(isolate=isolate), pytest.raises(wb.LaunchError, match="out of memory") as raised:
        wb.check(m, case(2**50))
    assert isinstance(raised.value, wb.MachineError)


def test_a_reference_that_is_too_large_is_a_clear_error(m):
    with pytest.raises(wb.MachineError, match="out of memory"):
        wb.check(m, wb.Case(case().args, grid=1, block=1, expect={"y": range(2**50)}))


def test_a_full_gpu_is_the_machines_failure():
    error = driver.explain(driver.DriverError("cuMemAlloc failed.", 2), "k")
    assert (isinstance(error, wb.MachineError), isinstance(error, wb.LaunchError)) == (True, True)


@pytest.mark.parametrize(("call", "kind"), [(pool.call, wb.CompileError), (run_on_device, wb.DeviceFault)])
def test_a_kill_is_the_machines_failure_and_a_crash_is_not(call, kind):
    with pytest.raises(kind, match="killed from outside") as killed:
        call(resolve(), *KILL)
    with pytest.raises(kind, match="signal 6") as crashed:
        call(resolve(), os.abort)
    assert [isinstance(each.value, wb.MachineError) for each in (killed, crashed)] == [True, False]


@pytest.mark.parametrize(
    ("statement", "message"),
    [("bytearray(2**60)", "out of memory"), ("open('/dev/full', 'wb', 0).write(b'x')", os.strerror(errno.ENOSPC))],
)
def test_a_compiler_without_memory_or_disk_says_so(statement, message):
    with pytest.raises(errors.CompilerStopped, match=message):
        pool.call(resolve(), exec, statement, {})


@pytest.mark.parametrize(
    "failure",
    [
        "kill -KILL $$",
        "echo Killed; exit 137",
        "echo \"nvcc error   : 'ptxas' died due to signal 9 (Kill signal)\"; exit 9",
        "echo 'gcc: fatal error: Killed signal terminated program cc1plus'; exit 1",
        "echo 'k.cu:1:1: fatal error: when writing output to k.ii: No space left on device'; exit 1",
    ],
)
def test_nvcc_stopped_by_the_machine_says_so(tmp_path, failure):
    (path := tmp_path / "nvcc").write_text(f'#!/bin/sh\n[ "$1" = --version ] && exec echo release 13.0\n{failure}\n')
    path.chmod(0o755)
    with pytest.raises(errors.CompilerStopped, match="The machine stopped the compiler"):
        wb.compile("__global__ void k() {}", compiler="nvcc", nvcc_path=path, compiler_flags="-ccbin=g++")


def test_a_compiler_that_fails_on_a_full_disk_is_not_believed(monkeypatch, tmp_path):
    log = "nvcc fatal   : Failed to preprocess host compiler properties."
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("workbench.worker.in_worker", lambda: True)
    assert pool.check_machine(log, 1) is None
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(errors.CompilerStopped, match="is full"):
        pool.check_machine(log, 1)


def test_a_source_that_speaks_of_memory_is_still_at_fault():
    with pytest.raises(wb.CompileError) as raised:
        wb.compile('static_assert(false, "out of memory"); // error: No space left on device')
    assert not isinstance(raised.value, wb.MachineError)
