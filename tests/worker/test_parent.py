import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import worker_calls
from tests.support.processes import ends
from workbench import worker


@pytest.fixture
def child():
    made = worker.Worker("test", arena_bytes=4 << 20)
    yield made
    made.stop()


def test_calls_share_one_warm_process_in_its_own_session(child):
    pid = child.call(os.getpid)
    assert pid == child.call(os.getpid) != os.getpid()
    assert os.getsid(pid) == pid


def test_large_arrays_come_back_whole_and_writable(child):
    x = np.arange(3_000_000)
    y = child.call(np.negative, x)
    y += x
    assert not y.any()


def test_arrays_arrive_whole_however_they_travel_and_the_callers_are_untouched(child):
    small, odd = np.arange(5, dtype=np.uint8), np.full(2**20 + 3, 7, np.uint8)
    too_large, wide = np.zeros(3 << 20, np.uint8), np.arange(2.0**18)
    too_large[-1] = 9
    for _ in range(2):
        assert child.call(worker_calls.take_last, odd, small, too_large, wide) == [7, 4, 9, 2**18 - 1]
    first = child.call(np.asarray, wide)
    child.call(np.asarray, -wide)
    assert np.array_equal(first, np.arange(2**18))


def test_an_exception_keeps_its_type_and_the_worker(child):
    pid = child.call(os.getpid)
    with pytest.raises(ValueError, match="invalid literal"):
        child.call(int, "x")
    with pytest.raises(RuntimeError, match="ValueError"):
        child.call(worker_calls.fail_unpicklably)
    assert child.pid == pid


def test_events_arrive_in_order(child):
    seen = []
    assert child.call(worker_calls.count_to, 4, on_event=seen.append) == 4
    assert seen == [0, 1, 2, 3]


def test_a_crash_is_reported_with_the_output_of_that_call_alone(child):
    child.call(worker_calls.print_from_c, "earlier")
    with pytest.raises(worker.WorkerDied) as raised:
        child.call(os.system, "echo last words; kill -9 $PPID")
    assert raised.value.output == "last words\n"


def test_calls_follow_the_callers_directory(child, tmp_path, monkeypatch):
    child.start()
    monkeypatch.chdir(tmp_path)
    assert child.call(os.getcwd) == str(tmp_path)


def test_a_timeout_kills_the_worker_and_the_next_call_works(child):
    pid = child.call(os.getpid)
    with pytest.raises(worker.WorkerTimeout, match=r"0\.1 s"):
        child.call(time.sleep, 30, timeout=0.1)
    assert ends(pid)
    assert child.call(abs, -2) == 2


def test_a_time_limit_covers_only_its_block(child):
    child.call(worker_calls.limited, 0.6, 0, 0.5)
    with pytest.raises(worker.WorkerTimeout):
        child.call(worker_calls.limited, 0, 30, 0.1)


def test_a_crash_names_the_signal(child):
    with pytest.raises(worker.WorkerDied, match="Abort") as died:
        child.call(os.abort)
    assert died.value.status == -signal.SIGABRT
    assert child.call(abs, -2) == 2


def test_a_worker_killed_while_idle_is_replaced_unnoticed(child):
    pid = child.call(os.getpid)
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert child.call(os.getpid) != pid


def test_a_worker_may_retire(child):
    assert child.call(worker_calls.retire) != child.call(os.getpid)


def test_the_memory_limit_holds(child):
    child.memory_limit = 100 << 20
    with pytest.raises(worker.WorkerMemoryError, match="100 MiB"):
        child.call(worker_calls.hoard, 200 << 20)


def test_cancelling_kills_the_workers_children_too(child):
    stop, grandchildren = threading.Event(), []

    def on_event(pid):
        grandchildren.append(pid)
        stop.set()

    with pytest.raises(worker.Cancelled), worker.cancellable(stop):
        child.call(worker_calls.sleep_with_a_child, on_event=on_event)
    assert ends(grandchildren[0])


def test_threads_get_their_own_answers(child):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: child.call(abs, -n), range(40))) == list(range(40))


def test_a_busy_worker_ends_with_a_parent_that_is_killed():
    program = (
        "import os, time; from workbench.worker import Worker; w = Worker('t');"
        "print(w.call(os.getpid), flush=True); w.call(time.sleep, 60)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
    assert ends(pid)
