import threading

from workbench import worker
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


def test_a_job_that_raises_is_reported_and_does_not_stop_the_lane(monkeypatch):
    seen = []
    monkeypatch.setattr(threading, "excepthook", lambda details: seen.append(details.exc_type))
    queue = TaskQueue("test", grace=PATIENCE)
    for job in (lambda: 1 / 0, lambda: seen.append("next")):
        queue.submit(job)
        assert queue.wait(PATIENCE)
    assert seen == [ZeroDivisionError, "next"]
