"""On a real cluster of worker processes, on the loopback address."""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from partitioned import FORMULA, TASK, portfolio, written
from polars.testing import assert_frame_equal

import fitwell as fw
from fitwell.engine.problem import Problem
from fitwell.table import cluster as remote
from fitwell.table.resources import Resources, current

FRAME = portfolio()


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health page would take a fixed port
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def tasks_run(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


def same_coefficients(got, want):
    assert_frame_equal(got.coefficients(), want.coefficients(), rel_tol=1e-8, abs_tol=1e-12)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_both_workers_read_and_the_fit_is_that_in_memory(client, ending, tmp_path):
    data, before = written(FRAME, tmp_path, ending=ending), tasks_run(client)
    with fw.resources(memory="8MB", scheduler=client.scheduler.address):
        got = fw.GLM(FORMULA, cov="HC1", **TASK).fit(data)
        predicted = got.predict(data)
    assert (tasks_run(client) > before).all()
    same_coefficients(got, want := fw.GLM(FORMULA, cov="HC1", **TASK).fit(FRAME))
    np.testing.assert_allclose(predicted, want.predict(FRAME), rtol=1e-9)
    assert current().cluster is None


def test_an_error_on_a_worker_keeps_its_message(client, tmp_path):
    data = written(FRAME.with_columns(FRAME["years"].clone().scatter(2900, -1.0)), tmp_path)
    with pytest.raises(fw.FitwellError, match="`years` is negative"), fw.resources(scheduler=client):
        fw.GLM(FORMULA, **TASK).fit(data)


def test_folds_and_trials_of_a_frame_go_to_the_workers(client):
    model = fw.GLM("claims ~ age + power", **TASK)

    def results():
        tuned = fw.Tuned(estimator=model, space={"ridge": [0.1, 1e5]}, method="grid", folds=3, holdout=None).fit(FRAME)
        return tuned.history(), fw.cross_validate(model, FRAME, folds=4).predictions()

    before = tasks_run(client)
    with fw.resources(scheduler=client):
        got = results()
    assert (tasks_run(client) - before).sum() >= 3 + 3 + 4
    for ours, theirs in zip(got, results(), strict=True):
        assert_frame_equal(ours, theirs, rel_tol=1e-10)


def test_a_whole_study_on_the_workers_is_the_study_in_memory(client, tmp_path, monkeypatch):
    monkeypatch.setattr(Resources, "largest_table", 0)
    frame = FRAME.drop("bonus", "age")[-800:]
    options = {"target": "claims", "exposure": "years", "effort": "quick", "final": True}
    data, before = written(frame, tmp_path / "data", cuts=(0.6,)), tasks_run(client)
    got = fw.study(data, out=tmp_path / "dask", memory="3MB", scheduler=client, **options)
    assert (tasks_run(client) > before + 100).all()
    want = fw.study(frame, out=tmp_path / "memory", **options)
    assert got.record.seal == want.record.seal
    assert_frame_equal(*(pl.read_parquet(one.path / "runs/1/sealed.parquet") for one in (got, want)), rel_tol=1e-8)
    assert_frame_equal(got.models(), want.models(), rel_tol=1e-7)
    assert [finding.code for finding in got.findings] == [finding.code for finding in want.findings]


def test_a_worker_killed_in_the_middle_of_a_fit_costs_only_time(client, tmp_path, monkeypatch):
    model, sums, passes = fw.GLM(FORMULA, **TASK), Problem.sums, []
    want, processes = fw.GLM(FORMULA, **TASK).fit(FRAME), client.run(os.getpid)

    def dying(problem, *arguments):
        if problem.layout.width > 1:
            passes.append(None)
            if len(passes) == 3:
                holders = client.who_has(list(problem.matrices.parts))
                os.kill(processes[next(iter(holders.values()))[0]], signal.SIGKILL)
        return sums(problem, *arguments)

    monkeypatch.setattr(Problem, "sums", dying)
    with fw.resources(memory="8MB", scheduler=client):
        model.fit(written(FRAME, tmp_path))
    assert len(passes) > 3
    assert set(processes.values()) - set(client.run(os.getpid).values())
    same_coefficients(model, want)


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(remote, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(fw.FitwellError, match=f"`{address}` cannot be reached"), fw.resources(scheduler=address):
            pass
    with pytest.raises(fw.FitwellError, match="must be an address"), fw.resources(scheduler=7):
        pass


def test_dask_is_imported_only_when_a_scheduler_is_named():
    code = "import sys, fitwell.deploy.scoring; sys.exit('distributed' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
