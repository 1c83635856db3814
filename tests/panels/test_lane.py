import threading

from workbench import worker
from workbench.panels.lane import Lane

PATIENCE = 30


def test_only_the_latest_waiting_job_runs():
    lane, started, release, ran = Lane("test", grace=PATIENCE), threading.Event(), threading.Event(), []
    lane.submit(lambda: (started.set(), release.wait(PATIENCE), ran.append("first")))
    started.wait(PATIENCE)
    for name in ("second", "third", "last"):
        lane.submit(lambda name=name: ran.append(name))
    release.set()
    assert lane.wait(PATIENCE)
    assert ran == ["first", "last"]


def test_a_job_that_outlasts_its_grace_is_cancelled_and_the_next_is_not():
    lane, started, ran = Lane("test", grace=0.01), threading.Event(), []

    def slow():
        started.set()
        for _ in range(PATIENCE * 100):
            threading.Event().wait(0.01)
            worker.check_cancelled()
        ran.append("slow")

    lane.submit(slow)
    started.wait(PATIENCE)
    lane.submit(lambda: (worker.check_cancelled(), ran.append("next")))
    assert lane.wait(2 * PATIENCE)
    assert ran == ["next"]


def test_a_job_that_raises_is_reported_and_does_not_stop_the_lane(monkeypatch):
    seen = []
    monkeypatch.setattr(threading, "excepthook", lambda details: seen.append(details.exc_type))
    lane = Lane("test", grace=PATIENCE)
    for job in (lambda: 1 / 0, lambda: seen.append("next")):
        lane.submit(job)
        assert lane.wait(PATIENCE)
    assert seen == [ZeroDivisionError, "next"]
