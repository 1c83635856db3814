import sys
import threading

from workbench import worker
from workbench.panels import task_queue
from workbench.panels.task_queue import TaskQueue

PATIENCE = 30


def test_only_the_latest_waiting_job_runs():
    queue, started, release, ran = TaskQueue("test", grace=PATIENCE), threading.Event(), threading.Event(), []
    queue.submit(lambda: (started.set(), release.wait(PATIENCE), ran.append("first")))
    started.wait(PATIENCE)
    for name in ("second", "third", "last"):
        queue.submit(lambda name=name: ran.append(name))
    release.set()
    assert queue.wait(PATIENCE)
    assert ran == ["first", "last"]


def test_a_job_that_outlasts_its_grace_is_cancelled_and_the_next_is_not():
    queue, started, ran = TaskQueue("test", grace=0.01), threading.Event(), []

    def slow():
        started.set()
        for _ in range(PATIENCE * 100):
            threading.Event().wait(0.01)
            worker.check_cancelled()
        ran.append("slow")

    queue.submit(slow)
    started.wait(PATIENCE)
    queue.submit(lambda: (worker.check_cancelled(), ran.append("next")))
    assert queue.wait(2 * PATIENCE)
    assert ran == ["next"]


def test_what_a_job_raises_is_handed_on_and_the_next_job_runs():
    seen = []
    queue = TaskQueue("test", grace=PATIENCE, ended=lambda error: seen.append(type(error)))
    for job in (lambda: 1 / 0, sys.exit, lambda: None):
        queue.submit(job)
        assert queue.wait(PATIENCE)
    assert seen == [ZeroDivisionError, SystemExit, type(None)]


def test_asking_again_for_the_running_job_spares_it():
    queue, started, release, ran = TaskQueue("test", grace=PATIENCE), threading.Event(), threading.Event(), []
    queue.submit(lambda: (started.set(), release.wait(PATIENCE), ran.append("first")), key="a")
    started.wait(PATIENCE)
    queue.submit(lambda: ran.append("other"), key="b")
    queue.submit(lambda: ran.append("first again"), key="a")
    release.set()
    assert queue.wait(PATIENCE)
    assert ran == ["first"]


def test_a_replaced_job_that_never_looks_up_is_interrupted_but_not_within_an_import(monkeypatch, tmp_path):
    monkeypatch.setattr(task_queue, "_REPLACED_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(task_queue, "_PATIENCE_SECONDS", 0.01)
    (tmp_path / "slow_to_import.py").write_text("import time\nfor _ in range(30): time.sleep(0.01)")
    monkeypatch.syspath_prepend(tmp_path)
    queue, started, ran = TaskQueue("test", grace=0.1), threading.Event(), []

    def endless():
        started.set()
        __import__("slow_to_import")
        while not ran:
            pass

    queue.submit(endless)
    started.wait(PATIENCE)
    queue.submit(lambda: ran.append("next"))
    rested = queue.wait(PATIENCE)
    ran.append("end")
    assert (rested, ran[0]) == (True, "next")
    assert sys.modules.pop("slow_to_import", None)


def test_an_error_in_telling_of_a_jobs_end_leaves_the_queue_working(capsys):
    queue, ran = TaskQueue("test", grace=PATIENCE, ended=lambda _: 1 / 0), []
    for name in ("first", "second"):
        queue.submit(lambda name=name: ran.append(name))
        assert queue.wait(PATIENCE)
    assert ran == ["first", "second"]
    assert "ZeroDivisionError" in capsys.readouterr().err
