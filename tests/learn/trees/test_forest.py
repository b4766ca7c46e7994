import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor
from tree_tables import simulated

import fitwell as fw
from fitwell.fitted.trees import Trees
from fitwell.learn.rates import Rates
from fitwell.learn.trees.forest import ForestGrower


def test_the_stored_form_equals_scikit_learn():
    data, forest = simulated(800, "gaussian").with_columns(pl.col("g") == "g1"), fw.Forest("y ~ x + noise + g")
    tree_data = forest._tree_data(forest.training(data))
    nursery = ForestGrower(tree_data, Rates.of(tree_data.outcomes), DecisionTreeRegressor(min_samples_leaf=8))
    nodes, _ = nursery.grow(np.ones(800, int), 0)
    theirs = DecisionTreeRegressor(min_samples_leaf=8, random_state=0).fit(tree_data.x, data["y"]).predict(tree_data.x)
    np.testing.assert_allclose(
        Trees(tree_data.variables, nodes, np.zeros(1)).total(tree_data.x)[:, 0], theirs, rtol=1e-10
    )


def test_numbers_that_single_precision_cannot_tell_apart_are_split():
    data = pl.DataFrame({"x": 1e9 + np.arange(200) / 1000, "y": (np.arange(200) >= 100) * 1.0})
    assert fw.Forest("y ~ x", trees=10).fit(data).score(data) > 0.98


def test_one_split_divides_levels_into_sets():
    data = simulated(600, "gaussian").with_columns(y=pl.col("g").is_in(["g0", "g3", "g4"]) * 1.0)
    assert fw.Forest("y ~ g", trees=20, max_leaves=2).fit(data).score(data) > 0.999


def test_the_out_of_bag_loss_foretells_the_loss_on_fresh_rows():
    forest = fw.Forest("y ~ x + g + noise", trees=50).fit(simulated(1500, "gaussian"))
    fresh = simulated(5000, "gaussian", 1)
    loss = np.mean((forest.predict(fresh) - fresh["y"].to_numpy()) ** 2)
    assert forest.statistics()["oob_loss"] == pytest.approx(loss, abs=3 * forest.oob_loss_.se)
    assert forest.statistics()["mtry"] == 1


def test_noise_is_shrunk_away():
    assert fw.Forest("y ~ noise", trees=30, min_leaf=3).fit(simulated(1000, "gaussian")).shrinkage_ > 0.8


def test_leaves_are_larger_where_there_is_more_noise():
    data = simulated(1500, "gaussian")
    clear, noisy = (fw.Forest(f"{y} ~ x + g", trees=2).fit(data).min_leaf_ for y in ("rate", "I(y + 2 * noise)"))
    assert clear <= 2 < 20 <= noisy
