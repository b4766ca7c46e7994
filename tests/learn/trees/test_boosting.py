import lightgbm
import numpy as np
import polars as pl
import pytest
from tree_tables import simulated

import fitwell as fw
from fitwell.design.nodes import Column
from fitwell.design.terms import Factor, Numbers
from fitwell.fitted.trees import Trees
from fitwell.learn.trees.lightgbm_text import read_nodes


@pytest.mark.parametrize("classes", [1, 3])
def test_the_stored_form_equals_lightgbm(classes):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=3000), rng.integers(70, size=3000), rng.integers(3, size=3000), rng.random(3000)]
    y = np.digitize(x[:, 0] + x[:, 1] % 3 + x[:, 2] + rng.normal(size=3000), [1, 3])
    x[:, :2][rng.random((3000, 2)) < 0.1] = np.nan
    options = {"objective": "multiclass" if classes > 1 else "l2", "num_class": classes, "verbosity": -1}
    booster = lightgbm.train(options | {"num_threads": 1}, lightgbm.Dataset(x, y, categorical_feature=[1, 2]), 15)
    levels = np.array([0, 70, 3, 0])
    variables = tuple(Factor("f", Column("f"), ("l",) * k) if k else Numbers("n", (Column("n"),)) for k in levels)
    trees = Trees(variables, read_nodes(booster.model_to_string(), levels, classes, 1.0), np.zeros(classes))
    assert (trees.total(x) == booster.predict(x, raw_score=True).reshape(3000, -1)).all()


def test_least_squares_takes_the_steps_of_lightgbms_own_objective():
    data = simulated(500, "gaussian")
    shared = {"learning_rate": 0.2, "min_data_in_leaf": 9, "num_leaves": 5, "min_data_in_bin": 1, "num_threads": 1}
    x = data.select("x", "noise").to_numpy()
    theirs = lightgbm.train(shared | {"verbosity": -1}, lightgbm.Dataset(x, data["y"].to_numpy()), 10)
    options = {"learning_rate": 0.2, "min_leaf": 9, "leaves": 5, "l2": 0, "row_fraction": 1, "column_fraction": 1}
    ours = fw.Boosting("y ~ x + noise", rounds=10, **options).fit(data)
    np.testing.assert_allclose(ours.predict(data), theirs.predict(x), rtol=1e-5)
    assert ours.rounds_ == 10


@pytest.mark.parametrize("link", ["log", "inverse"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_column_moves_the_mean_one_way(link, direction):
    data = simulated(600, "gamma").with_columns(pl.col("x") * direction)
    model = fw.Boosting("y ~ x + g", family="gamma", link=link, monotone={"x": direction}, rounds=40).fit(data)
    steps = direction * np.diff(model.predict(pl.DataFrame({"x": np.linspace(-3, 3, 200), "g": ["g1"] * 200})))
    assert steps.min() >= 0
    assert steps.sum() > 0.2


def test_forty_rows_are_learned_from_and_noise_is_not():
    rng = np.random.default_rng(0)
    x, fresh = rng.normal(size=(40, 2)), rng.normal(size=(500, 2))
    assert fw.Boosting().fit(x, x[:, 0] + rng.normal(0, 0.3, 40)).score(fresh, fresh[:, 0]) > 0.7
    assert fw.Boosting().fit(fresh, rng.normal(size=500)).predict(fresh).std() < 0.15


def test_the_identity_link_gives_no_negative_count():
    data = simulated(500).with_columns(y=pl.col("y") * (pl.col("noise") > 0))
    model = fw.Boosting("y ~ x + g + noise", family="poisson", link="identity", rounds=60, learning_rate=0.3).fit(data)
    assert model.predict(simulated(3000, seed=1)).min() > 0


def test_one_booster_is_the_same_on_two_threads_and_says_nothing(monkeypatch, capfd):
    data, results = simulated(5000), []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(fw.Boosting("y ~ x + g + noise", family="poisson", rounds=3).fit(data).predict(data))
    assert (results[0] == results[1]).all()
    assert capfd.readouterr() == ("", "")


def test_running_out_of_rounds_is_a_finding():
    model = fw.Boosting("y ~ x + g", max_rounds=3).fit(simulated(300, "gaussian"))
    assert [finding.code for finding in model.findings_] == ["rounds-exhausted"]


def test_varied_bags_grow_trees_of_other_shapes():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    y, options = x[:, 0] * x[:, 1], {"rounds": 5, "bags": 2, "leaves": 16, "min_leaf": 5, "column_fraction": 1.0}
    alike, varied = (fw.Boosting(varied=flag, **options).fit(x, y).model.predictor.parameters for flag in (False, True))
    assert (alike, varied) == pytest.approx((2 * 5 * 16, 5 * 16 + 5 * 4), abs=1)


@pytest.mark.parametrize(("weight", "alone"), [(1, False), (30, True)])
def test_min_leaf_counts_effective_rows(weight, alone):
    data = pl.DataFrame({"x": np.arange(200), "y": np.r_[np.zeros(199), 9], "w": np.r_[np.ones(199), weight]})
    options = {"min_leaf": 20, "rounds": 1, "leaves": 2, "row_fraction": 1}
    predicted = fw.Boosting("y ~ x", weights="w", **options).fit(data).predict(data)
    assert np.count_nonzero(predicted == predicted[-1]) == (1 if alone else 20)
