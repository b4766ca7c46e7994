from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.design.nodes import evaluate
from fitwell.fitted.trees import by_place, given_feature
from fitwell.learn.trees.boosting import _averaged
from fitwell.learn.trees.encodings import Encoder
from fitwell.learn.trees.objective import Objective
from fitwell.learn.trees.stopping import Overgrown, cross_stopped
from fitwell.learn.validation import Splits

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")


def encoded(frame, **task):
    """The training rows' target encoding of `town`, and that of the same rows if they were new."""
    boosting = fw.Boosting("y ~ town", encode=True, **task)
    data = boosting._tree_data(boosting.training(frame))
    objective = Objective.of(data.outcomes, data.training.task.family)
    encoder = Encoder.of(data, objective, np.ones(len(frame), bool), 0)
    (feature,) = encoder.targets("town", given_feature(0), data.x[:, 0])
    return feature.values, evaluate(feature.node, by_place(data.x))


def towns(rows=3000, count=150):
    rng = np.random.default_rng(0)
    town = rng.integers(count, size=rows)
    return rng, town, pl.DataFrame({"town": np.char.add("t", town.astype(str))})


def test_a_row_is_not_encoded_from_its_own_outcome():
    rng, _, frame = towns()
    y = rng.normal(size=len(frame))
    training, new = encoded(frame.with_columns(y=y))
    assert abs(np.corrcoef(training, y)[0, 1]) < 0.06 < 0.15 < np.corrcoef(new, y)[0, 1]


def test_nor_from_its_group():
    rng, town, frame = towns()
    owner = 4 * town + rng.integers(4, size=len(town))
    y = rng.normal(size=600)[owner]
    frame = frame.with_columns(y=y, owner=owner)
    assert abs(np.corrcoef(encoded(frame, group="owner")[0], y)[0, 1]) < 0.15
    assert np.corrcoef(encoded(frame)[0], y)[0, 1] > 0.35


def test_nor_from_later_rows():
    rng, town, frame = towns()
    day = np.arange(len(town))
    effect = rng.normal(size=150)[town]
    y = effect * (day >= 2000) + rng.normal(0, 0.3, len(town))
    training, _ = encoded(frame.with_columns(y=y, day=day), time="day")
    assert not training[:200].any()
    assert abs(np.corrcoef(training[1000:2000], effect[1000:2000])[0, 1]) < 0.2
    assert np.corrcoef(training[2700:], effect[2700:])[0, 1] > 0.7


@pytest.mark.parametrize("role", ["exposure", "weights"])
def test_an_encoding_follows_the_rate_and_not_the_volume(role):
    rng, town, frame = towns()
    rate = rng.lognormal(0, 0.5, 150)[town]
    years = rng.lognormal(2, 1, 150)[town] * rng.lognormal(0, 1, len(town))
    claims = rng.poisson(rate * years)
    y = claims if role == "exposure" else claims / years
    _, new = encoded(frame.with_columns(y=y, years=years), family="quasipoisson", **{role: "years"})
    assert np.corrcoef(new, np.log(rate))[0, 1] > 0.9


def loans(seed, rows=2000):
    rng = np.random.default_rng(seed)
    debt, income, other = rng.lognormal(0, 1, (3, rows))
    a, b = rng.integers(12, size=(2, rows))
    y = np.sin(3 * np.log(debt / income)) + np.random.default_rng(9).normal(size=(12, 12))[a, b]
    y += np.log(debt / income) + a / 6 + b / 6 + rng.normal(0, 0.3, rows)
    frame = pl.DataFrame({"y": y, "debt": debt, "income": income, "other": other, "a": a, "b": b})
    return frame.with_columns(pl.format("v{}", "a").alias("a"), pl.format("v{}", "b").alias("b"))


@pytest.fixture(scope="module", params=[False, True], ids=["leaf-wise", "symmetric"])
def paired(request):
    return fw.Boosting("y ~ .", encode=True, pairs=3, rounds=30, learning_rate=0.3, symmetric=request.param, leaves=8)


def test_a_ratio_and_a_pair_are_found(paired):
    fitted = paired.fit(loans(0))
    assert {"debt / income", "outcome by a and b"} <= {feature.label for feature in fitted.trees_.generated}
    assert 1 - fitted.score(loans(1)) < 0.6 * (1 - replace(paired, pairs=0).fit(loans(0)).score(loans(1)))


def test_a_saved_model_its_query_and_its_parts_all_agree(paired, tmp_path):
    fitted = replace(paired, bags=2, rounds=8).fit(loans(0))
    data = loans(1, 200).with_columns(
        income=pl.when(pl.col("other") < 2).then(pl.col("income").floor()), a=pl.col("a").replace("v1", "new")
    )
    expected = fitted.predict(data)
    fitted.save(tmp_path / "model.json")
    assert (fw.load(tmp_path / "model.json").predict(data) == expected).all()
    np.testing.assert_allclose(duckdb.sql(fw.to_sql(fitted)).pl()["prediction"], expected, rtol=1e-9)
    parts = fitted.trees_.contributions(next(iter(fitted.model.rows(data))))
    assert set(parts.parts) <= set(data.columns)
    np.testing.assert_allclose(parts.base + sum(parts.parts.values()), expected)


def test_no_look_up_holds_a_small_cell_or_a_mean():
    train = loans(0, 700)
    trees = fw.Boosting("y ~ a + b", pairs=1, rounds=10).fit(train).trees_
    lookup = next(feature.nodes[0] for feature in trees.generated if feature.label == "outcome by a and b")
    codes = np.column_stack([evaluate(variable.code, train) for variable in trees.variables])
    cells = evaluate(lookup.argument, by_place(codes))
    assert min(np.count_nonzero(cells == key) for key in lookup.keys) == 5
    assert all(value.is_integer() for value in lookup.values)


def test_a_monotone_column_is_in_no_generated_feature():
    fitted = fw.Boosting("y ~ .", pairs=9, rounds=10, monotone={"debt": 1}).fit(loans(0, 500))
    assert fitted.trees_.generated
    assert not any("debt" in feature.label for feature in fitted.trees_.generated)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_stored_symmetric_trees_give_the_scores_that_grew_them(family):
    frame = loans(0, 600).with_columns(pl.when(pl.col("debt") < 3).then("debt"), pl.col("y").abs().floor().clip(0, 2))
    boosting = fw.Boosting("y ~ .", family=family, symmetric=True, leaves=16, encode=True, pairs=2, max_rounds=15)
    training = boosting.training(frame)
    split = Splits(training, training.folds(3)).split(0)
    bag = Overgrown.of(boosting, split).bag
    data = boosting._tree_data(split.train)
    objective = Objective.of(data.outcomes, training.task.family)
    held = replace(data.outcomes, frame=pl.concat(split.test))
    trees = _averaged(data, [bag.first(10)], objective)
    deviance = objective.on(held).deviance(trees.eta(held.frame) / objective.unit)
    assert deviance * objective.scale == pytest.approx(bag.deviances[10])
    assert bag.deviances[10] < bag.deviances[0]


def test_a_folds_own_rows_do_not_choose_its_rounds():
    boosting = fw.Boosting("y ~ .", max_rounds=3)
    training = boosting.training(loans(0, 200))
    grown = Overgrown.of(boosting, Splits(training, training.folds(3)).split(0))
    curves = [[9, 0, 9, 9], [9, 8, 7, 6], [9, 8, 5]]
    folds = [replace(grown, bag=replace(grown.bag, deviances=np.array(curve))) for curve in curves]
    assert [one.rounds for one in cross_stopped(boosting, folds)] == [3, 1, 1]
