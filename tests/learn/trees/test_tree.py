from datetime import date, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tree_tables import simulated

import fitwell as fw
from fitwell.core.families import family_named
from fitwell.learn.validation import FoldFits


@pytest.mark.parametrize(
    ("family", "criterion", "peer"),
    [
        ("gaussian", "gini", DecisionTreeRegressor()),
        ("poisson", "gini", DecisionTreeRegressor(criterion="poisson")),
        ("multinomial", "gini", DecisionTreeClassifier()),
        ("multinomial", "entropy", DecisionTreeClassifier(criterion="entropy")),
        ("binomial", "entropy", DecisionTreeClassifier(criterion="entropy")),
    ],
)
def test_splits_on_numbers_agree_with_scikit_learn(family, criterion, peer):
    data = simulated(900, family)
    data = data.with_columns(pl.col("y") + 1) if family == "poisson" else data
    x, options = data.select("x", "noise").to_numpy(), {"cp": 0, "folds": 0, "prune_on": "deviance"}
    ours = fw.Tree("y ~ x + noise", family=family, weights="years", criterion=criterion, min_leaf=40, **options)
    peer.set_params(min_samples_leaf=40).fit(x, data["y"].to_numpy(), data["years"].to_numpy())
    means = ours.fit(data).predict(data).reshape(900, -1)
    theirs = peer.predict_proba(x)[:, -means.shape[1] :] if ours.model.task.classes else peer.predict(x)[:, None]
    mixed = (theirs > 0).all(axis=1)
    np.testing.assert_allclose(means[mixed], theirs[mixed], rtol=1e-9)


def test_the_pruning_sequence_agrees_with_scikit_learn():
    data = simulated(300, "gaussian").drop_nans()
    table = fw.Tree("y ~ x + noise", cp=0, folds=0).fit(data).pruning()
    peer = DecisionTreeRegressor(min_samples_leaf=7, min_samples_split=20)
    path = peer.cost_complexity_pruning_path(data.select("x", "noise").to_numpy(), data["y"].to_numpy())
    np.testing.assert_allclose(table["cp"], path.ccp_alphas[::-1] / path.impurities[-1], atol=1e-10)
    np.testing.assert_allclose(table["training_error"], path.impurities[::-1] / path.impurities[-1])


def test_pruning_on_errors_agrees_with_rpart():
    from sklearn.datasets import load_iris

    tree = fw.Tree(family="multinomial", cp=0.01).fit(*load_iris(return_X_y=True))
    rpart = [(0.5, 1, 1), (0.44, 2, 0.5), (0.01, 3, 0.06)]
    np.testing.assert_allclose(tree.pruning().select("cp", "leaves", "training_error").rows(), rpart)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "tweedie", "inverse_gaussian", "multinomial"])
def test_the_division_of_levels_is_the_best_of_all(family):
    data, kind = simulated(300, family, seed=3), family_named(family)
    exposure = "years" if kind.link == "log" else None
    options = {"cp": 0, "max_depth": 1, "folds": 0, "criterion": "entropy", "prune_on": "deviance"}
    table = fw.Tree("y ~ g", family=family, exposure=exposure, **options).fit(data).pruning()

    def deviance(rows):
        if family == "multinomial":
            counts = rows["y"].value_counts()["count"].to_numpy()
            return counts @ np.log(counts.sum() / counts)
        y, years = rows["y"].to_numpy(), rows["years"].to_numpy() ** bool(exposure)
        return kind.unit_deviance(y, years * np.average(y / years, weights=years ** (2 - kind.variance_power))).sum()

    level = data["g"].str.slice(1).cast(int).to_numpy()
    sides = [np.array([True, *side])[level] for side in product([False, True], repeat=5)][:-1]
    best = min(deviance(data.filter(side)) + deviance(data.filter(~side)) for side in sides)
    assert table["training_error"][-1] == pytest.approx(best / deviance(data), rel=1e-9)


def test_cross_validated_errors_are_those_of_trees_refitted_in_each_fold():
    data = simulated(400, "gaussian")
    tree = fw.Tree("y ~ x + g + noise", folds=4).fit(data)
    table, training = tree.pruning(), tree.training(data)
    fixed = fw.Tree(cp=np.sqrt(table["cp"][2] * table["cp"][1]), folds=0)
    means = FoldFits.of(fixed, training, training.folds(4)).mean(training.frame())
    y = data["y"].to_numpy()
    assert table["cv_error"][2] == pytest.approx(np.mean((y - means) ** 2) / y.var())
    best = table.sort("cv_error").row(0, named=True)
    within = table.filter(pl.col("cv_error") <= best["cv_error"] + best["cv_se"])
    assert tree.statistics()["leaves"] == within["leaves"].min() == len(tree.rules())


def test_rare_events_are_not_pruned_away():
    rng = np.random.default_rng(0)
    x = rng.random(4000)
    tree = fw.Tree(family="binomial", folds=3).fit(x[:, None], rng.random(4000) < np.where(x > 0.8, 0.2, 0.01))
    assert tree.statistics()["leaves"] == 2


def test_rules_speak_of_levels_missing_values_and_dates():
    days = [date(2020, 1, 1) + timedelta(2 * day) for day in range(10)]
    data = pl.DataFrame(list(product([1.0, 2.0, None], "abc", days)), schema=["x", "g", "day"], orient="row")
    late = (pl.col("day") > days[4]) * 1.0
    data = data.with_columns(y=pl.when(pl.col("x") == 1).then(20 + late).otherwise(5.0 * (pl.col("g") == "b")))
    tree = fw.Tree("y ~ .", cp=0.0001).fit(data)
    assert tree.rules().rows() == [
        ("x is at most 1; day is up to 2020-01-10", 15, pytest.approx(20)),
        ("x is at most 1; day is after 2020-01-10", 15, pytest.approx(21)),
        ("x is above 1 (or missing); g is a or c", 40, pytest.approx(0)),
        ("x is above 1 (or missing); g is b", 20, pytest.approx(5)),
    ]
    assert "\n    g is b: 5.00 (20 rows)" in tree.summary()


def test_a_split_on_many_levels_is_flagged():
    data = simulated(600, "gaussian").with_columns(code=(pl.int_range(600) % 40).cast(str))
    (finding,) = fw.Tree("y ~ code + noise", cp=0.01, folds=0).fit(data).findings_
    assert (finding.code, finding.columns) == ("many-levels", ("code",))
