import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from tests.support.builds import RUNAWAY, constants
from workbench import worker
from workbench.compiler import pool
from workbench.options import resolve


def test_compile_timeout():
    with pytest.raises(wb.CompileError, match=r"stopped after 0\.3 s.*raise compile_timeout"):
        wb.compile(RUNAWAY, compile_timeout=0.3)
    assert constants(["71"]) == [71]


def test_the_memory_limit(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pool, "MEMORY_LIMIT", 250 << 20)
        with pytest.raises(wb.CompileError, match="grew past its limit of 250 MiB"):
            wb.compile(RUNAWAY)
    assert constants(["72"]) == [72]


def test_a_crash_costs_only_that_build():
    with pytest.raises(wb.CompileError, match=r"crashed.*signal 6"):
        pool.call(resolve(), os.abort)
    assert constants(["73"]) == [73]


def test_a_build_can_be_cancelled():
    cancel = threading.Event()
    threading.Timer(0.3, cancel.set).start()
    with worker.cancellable(cancel), pytest.raises(worker.Cancelled):
        wb.compile(RUNAWAY)
    assert constants(["74"]) == [74]


@pytest.mark.parametrize("threads", [1, 2])
def test_num_compile_threads_is_how_many_run_at_once(threads):
    options = resolve({"num_compile_threads": threads})
    holding, most = set(), []

    def hold(_):
        with pool._borrow(options.num_compile_threads) as chosen:
            holding.add(chosen)
            time.sleep(0.1)
            most.append(len(holding))
            holding.remove(chosen)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(hold, range(4)))
    assert max(most) == threads
