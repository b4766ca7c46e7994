"""On a real cluster of worker processes, on the loopback address."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import numpy as np
import polars as pl
import psutil
import pytest
from distributed import Client, LocalCluster
from partitioned import FORMULA, TASK, portfolio, written
from polars.testing import assert_frame_equal

import fitwell as fw
from fitwell.assess.tuning.search import Tuner
from fitwell.engine.problem import Problem
from fitwell.table.scale import cluster as remote
from fitwell.table.scale.budget import MemoryBudget
from fitwell.table.scale.resources import current_cluster

FRAME = portfolio()


@pytest.fixture(scope="module")
def connection():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health page would take a fixed port
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(connection):
    connection.wait_for_workers(2)  # of which an earlier test may have killed one
    return connection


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
    assert current_cluster() is None


def test_a_gam_on_the_workers_is_that_in_memory(client, tmp_path):
    model = fw.GAM("claims ~ s(age) + ti(age, power) + (1 | region) + (1 | bonus)", **TASK)
    want = model.fit(FRAME).intervals(FRAME)
    with fw.resources(memory="8MB", scheduler=client.scheduler.address):
        model.fit(written(FRAME, tmp_path))
    assert_frame_equal(model.intervals(FRAME), want, rel_tol=1e-6)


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


@pytest.mark.parametrize(
    "table",
    [
        lambda: fw.learning_curve(fw.GLM("claims ~ power", **TASK), FRAME, shares=[0.5, 1], folds=2).table(),
        lambda: fw.Stepwise("claims ~ age + power", criterion="cv", folds=4, **TASK).fit(FRAME).steps_,
    ],
)
def test_every_loop_over_folds_goes_to_the_workers(client, table):
    before = tasks_run(client)
    with fw.resources(scheduler=client):
        got = table()
    assert (tasks_run(client) - before).sum() >= 4
    assert_frame_equal(got, table(), rel_tol=1e-10)


def test_a_whole_study_on_the_workers_is_the_study_in_memory(client, tmp_path, monkeypatch):
    monkeypatch.setattr(MemoryBudget, "largest_table", 0)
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


def test_a_wave_of_trials_is_begun_before_any_is_judged(client, monkeypatch):
    def history():
        search = {"space": {"ridge": (0.1, 1e5, "log")}, "trials": 5, "folds": 2, "holdout": None}
        return fw.tune(fw.GLM("claims ~ power", **TASK), FRAME, **search).history()

    want, events, submit, judged = history(), [], remote.Cluster.submit, Tuner._judged
    monkeypatch.setattr(remote.Cluster, "submit", lambda *given: events.append("+") or submit(*given))
    monkeypatch.setattr(Tuner, "_judged", lambda *given: events.append("-") or judged(*given))
    with fw.resources(scheduler=client):
        assert_frame_equal(history(), want, rel_tol=1e-10)
    assert "".join(events) == "+++---+-+-"


def steps(rows=4000):
    """Sorted by `x` and `zone`, so that no worker sees all their values. The rate is known, and has no noise."""
    rng = np.random.default_rng(0)
    x, zone = 1e9 + np.arange(rows) * 40 // rows, np.arange(rows) * 8 // rows
    gap, years = rng.choice([0, 1, np.nan], rows), rng.uniform(0.1, 2, rows)
    rate = np.exp(0.5 * (x - 1e9 > 2) - 0.8 * (x - 1e9 > 36) + 0.4 * (zone % 2) + 0.3 * np.isnan(gap))
    columns = {"x": x, "zone": [f"z{one}" for one in zone], "gap": gap, "years": years, "w": rng.uniform(1, 9, rows)}
    return pl.DataFrame(columns | {"y": rate * years, "rate": rate})


def stepping(**options):
    options = {"rounds": 25, "learning_rate": 0.5, "leaves": 8, "column_fraction": 1, "most_rows": 1000} | options
    return fw.Boosting("y ~ x + zone + gap", family="gamma", exposure="years", weights="w", **options)


def test_each_shard_of_classes_stops_early_on_its_own_rows(client, tmp_path):
    frame = steps().with_columns(y=pl.format("c{}", (pl.col("rate") > 1.2).cast(int) + (pl.col("rate") > 2)))
    options = {"family": "multinomial", "learning_rate": 0.5, "max_rounds": 12, "bags": 1, "most_rows": 1000}
    with fw.resources(scheduler=client):
        model = fw.Boosting("y ~ x + zone + gap", leaves=8, **options).fit(written(frame, tmp_path))
    assert len(model.trees_.nodes.roots) == pytest.approx(4 * 3 * model.rounds_, abs=6)
    assert (
        np.take(model.model.task.classes, model.predict(frame).argmax(axis=1)) == frame["y"].to_numpy()
    ).mean() > 0.99


def test_what_is_sent_moves_between_workers_as_it_came():
    sent = remote._Sent(pickle.dumps({"asked": 1}))
    sent.value["cached"] = 2
    assert pickle.loads(pickle.dumps(sent)).value == {"asked": 1}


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


def listening():
    """The addresses on which this process and the workers accept connections."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [one for process in processes if process.is_running() for one in process.net_connections()]
    return {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN}


def test_workers_boost_on_every_row_however_the_files_are_cut_and_open_no_port(client, tmp_path):
    frame, before, processes = steps(), listening(), client.run(os.getpid)
    with fw.resources(scheduler=client):
        model = stepping(bags=5).fit(written(frame, tmp_path / "a"))
        recut = stepping(bags=5).fit(written(frame, tmp_path / "b", cuts=(0.9,)))
    assert [(finding.code, finding.evidence) for finding in model.findings_] == [
        ("sharded", {"rows": 4000, "shards": 4})
    ]
    assert len(model.trees_.nodes.roots) == 4 * 2 * 25  # every shard has as many bags
    np.testing.assert_allclose(model.predict(frame), frame["y"], rtol=0.03)
    np.testing.assert_allclose(np.dot(model.predict(frame), frame["w"]), np.dot(frame["y"], frame["w"]))
    np.testing.assert_allclose(recut.predict(frame), model.predict(frame), rtol=1e-9)
    assert client.run(os.getpid) == processes
    assert listening() == before
    assert {address.ip for address in before} == {"127.0.0.1"}


def test_a_death_while_boosting_costs_only_time_and_no_other_worker(client, tmp_path):
    data = written(frame := steps(), tmp_path / "data")
    with fw.resources(scheduler=client):
        want = stepping().fit(data)

    class Dying(fw.Boosting):
        def _boost(self, *arguments):
            with suppress(FileExistsError):
                (tmp_path / "died").mkdir()
                os.kill(os.getpid(), signal.SIGKILL)
            return fw.Boosting._boost(self, *arguments)

    processes = set(client.run(os.getpid).values())
    with fw.resources(scheduler=client):
        got = Dying(**stepping().get_params()).fit(data)
    assert len(processes - set(client.run(os.getpid).values())) == 1
    np.testing.assert_allclose(got.predict(frame), want.predict(frame), rtol=1e-9)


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
