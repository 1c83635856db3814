"""Sweeps on a real Dask cluster."""

import os
import signal

import psutil
import pytest
from distributed import Client, LocalCluster

import workbench as wb
from tests.support.kernels import MIXED, mixed_case
from tests.support.processes import ends


@pytest.fixture
def client(tmp_path):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as connected:
        yield connected


def test_a_worker_killed_midway_loses_no_trial(client):
    pids, killed = client.run(os.getpid), {}

    def kill_a_busy_worker(sweep):
        if sweep.done == 3:
            address = next(address for address, tasks in client.processing().items() if tasks)
            killed[pids[address]] = psutil.Process(pids[address]).children()
            os.kill(pids[address], signal.SIGKILL)

    m = wb.compile(MIXED, knobs={"MODE": range(12)}, device="sim")
    sweep = wb.tune(m, mixed_case, executor=client.get_executor(), on_progress=kill_a_busy_worker)
    statuses = ["ok", "wrong", "fault", "compile_error", "invalid"] + ["ok"] * 7
    assert [(trial.knobs["MODE"], trial.status) for trial in sweep.trials] == list(enumerate(statuses))
    ((pid, its_workers),) = killed.items()
    assert all(ends(each) for each in (pid, *(child.pid for child in its_workers)))


@pytest.mark.gpu
def test_trials_carry_their_workers_card(client):
    sweep = wb.tune(wb.compile(MIXED, knobs={"MODE": range(6)}), mixed_case, executor=client)
    assert sweep.best.knobs["MODE"] in (0, 5)
    assert sweep.best.origin.card.startswith("NVIDIA")
