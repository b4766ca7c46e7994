"""What every model of trees must do."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from tree_tables import simulated

import fitwell as fw
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.store import load_model
from fitwell.table.source import collect

FORMULA = "y ~ x + g + noise"


def blend(formula, **task):
    members = [
        fw.GLM(preparation=fw.Preparation()),
        fw.Boosting(rounds=15, learning_rate=0.3),
        fw.Tree(cp=0.01, folds=0),
    ]
    return fw.Blend(members[task.get("family") == "multinomial" :], formula=formula, folds=2, **task)


KINDS = {
    "tree": partial(fw.Tree, folds=3, rule="best"),
    "forest": partial(fw.Forest, trees=20),
    "boosting": partial(fw.Boosting, bags=2, learning_rate=0.3),
    "blend": blend,
}
TASKS = [
    {"family": "gaussian"},
    {"family": "poisson", "exposure": "years"},
    {"family": "negative_binomial", "exposure": "years"},
    {"family": "tweedie", "exposure": "years"},
    {"family": "binomial", "link": "cloglog", "exposure": "years"},
    {"family": "binomial"},
    {"family": "gamma", "link": "inverse"},
    {"family": "inverse_gaussian"},
    {"family": "multinomial"},
]
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@every_kind
@pytest.mark.parametrize("task", TASKS, ids=lambda task: "-".join(task.values()))
def test_a_model_is_skilful_calibrated_saved_and_taken_apart(make, task, tmp_path):
    fitted = make(FORMULA, **task).fit(simulated(2000, task["family"]))
    fresh = simulated(8000, task["family"], seed=1)
    model, means = fitted.model, fitted.predict(fresh)
    rows = collect(model.rows(fresh, outcomes=True))
    y = Outcomes(model.task, rows).y
    assert fitted.score(fresh) > 0.05
    observed = np.eye(3)[y.astype(int)] if means.ndim == 2 else y
    error = observed.std(axis=0) * np.sqrt(1 / 2000 + 1 / 8000)  # of the gap between the two samples' means
    assert (np.abs(means.mean(axis=0) - observed.mean(axis=0)) < 3 * error).all()

    fitted.save(tmp_path / "model.json")
    assert (load_model(tmp_path / "model.json").predict(fresh) == means).all()

    taken = model.predictor.contributions(rows[:200])
    np.testing.assert_allclose(taken.base + sum(taken.parts.values()), model.predictor.eta(rows[:200]), atol=1e-8)

    if "exposure" in task:
        doubled = fitted.predict(fresh.with_columns(pl.col("years") * 2))
        np.testing.assert_allclose(doubled, 1 - (1 - means) ** 2 if "link" in task else 2 * means, rtol=1e-10)
        rates = np.exp(model.predictor.eta(rows))
        assert np.abs(np.log(rates / fresh["rate"].to_numpy())).mean() < 0.2
    if task["family"] == "negative_binomial":
        assert 1.3 < model.task.family.theta < 3


@every_kind
@pytest.mark.parametrize("family", ["gaussian", "tweedie"])
def test_the_units_of_the_target_and_the_weights_do_not_matter(make, family):
    data = simulated(400, family)
    scaled = data.with_columns(pl.col("y") * 2.0**-30, pl.col("years") * 1024)
    ordinary, small = (make(FORMULA, family=family, weights="years").fit(d).predict(d) for d in (data, scaled))
    np.testing.assert_allclose(small * 2.0**30, ordinary, rtol=0.02)


@every_kind
def test_a_model_without_events_in_some_rows_is_never_certain(make):
    data = pl.DataFrame({"x": np.arange(200.0), "y": np.arange(200) >= 120})
    for family in ("binomial", "poisson"):
        means = make("y ~ x", family=family)._fit_training(fw.GLM("y ~ x", family=family).training(data)).predict(data)
        assert means.min() > 0
        assert means[:100].max() < 0.1
        assert family == "poisson" or means.max() < 1


@pytest.mark.parametrize("kind", [fw.Tree, partial(fw.Forest, trees=10), fw.Boosting])
class TestAwkwardRows:
    def test_constant_columns_and_targets_give_the_mean(self, kind):
        data = pl.DataFrame({"x": [1.0] * 30, "g": ["a"] * 30, "gone": [np.nan] * 30, "y": np.arange(30.0)})
        assert kind("y ~ .").fit(data).predict(data) == pytest.approx(14.5, rel=0.05)
        assert kind("x ~ y").fit(data).predict(data) == pytest.approx(1)

    @pytest.mark.parametrize("rows", [2, 5])
    def test_a_handful_of_rows_is_fitted(self, kind, rows):
        data = simulated(rows, "gamma")
        means = kind(FORMULA, family="gamma").fit(data).predict(data)
        assert (means >= data["y"].min()).all()
        assert (means <= data["y"].max()).all()

    def test_an_unseen_level_is_scored_as_the_largest(self, kind):
        data = simulated(300, "gaussian")
        model = kind(FORMULA, preparation=fw.Preparation()).fit(data)
        unseen, largest = (model.predict(data.with_columns(g=pl.lit(g))) for g in ("new", data["g"].mode().min()))
        assert (unseen == largest).all()
        assert model.trees_.variables[0].nodes[0].kind == "column"  # not filled

    def test_many_rows_are_sampled_with_a_finding(self, kind):
        model = kind(FORMULA, most_rows=100).fit(simulated(400, "gaussian"))
        assert [finding.code for finding in model.findings_] == ["sampled"]

    def test_time_is_honoured(self, kind):
        data = simulated(600, "gaussian").with_row_index("day")
        assert kind(FORMULA, time="day").fit(data).score(simulated(600, "gaussian", 1)) > 0.3

    def test_groups_stop_a_model_from_learning_copies(self, kind):
        rng = np.random.default_rng(0)
        data = pl.DataFrame({"who": np.arange(150), "x": rng.normal(size=150), "y": rng.normal(size=150)})
        copies = pl.concat([data] * 8)
        assert kind("y ~ x", group="who").fit(copies).score(data) < 0.35

    def test_threads_change_nothing(self, kind, monkeypatch):
        data, results = simulated(300, "gaussian"), []
        for threads in "12":
            monkeypatch.setenv("OMP_NUM_THREADS", threads)
            results.append(kind(FORMULA).fit(data).predict(data))
        assert (results[0] == results[1]).all()


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (fw.Tree(FORMULA, cp=-1), "`cp` must be"),
        (fw.Tree(FORMULA, folds=0), "`folds` must be"),
        (fw.Tree(FORMULA, family="poisson", link="sqrt", offset="years"), "Use the log link"),
        (fw.Forest(FORMULA, mtry=4), "`mtry` must be a whole number from 1 to 3"),
        (fw.Boosting(FORMULA, learning_rate=0), "`learning_rate` must be"),
        (fw.Boosting(FORMULA, monotone={"g": 1}), "must be a number"),
        (fw.Boosting(FORMULA, monotone={"nois": 1}), "Did you mean `noise`"),
    ],
)
def test_bad_options_are_refused(estimator, words):
    with pytest.raises(fw.FitwellError, match=words):
        estimator.fit(simulated(50))
