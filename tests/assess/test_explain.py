import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import fitwell as fw
from fitwell.assess.explain import probing
from fitwell.assess.explain.importance import importance_of
from fitwell.learn.validation import FoldFits


def table(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    (a, b, noise), zone, years = rng.normal(size=(3, rows)), rng.choice(list("pqr"), rows), rng.uniform(0.2, 2, rows)
    columns = {"a": a, "b": b, "noise": noise, "zone": zone, "years": years}
    claims = rng.poisson(years * np.exp(0.4 * a + 0.8 * ((b > 0.5) & (zone == "r"))))
    return pl.DataFrame(columns | {"y": 2 * a + b + rng.normal(size=rows), "product": a + b + a * b, "claims": claims})


def counts(formula="claims ~ a + b + zone + noise", kind="GLM", **options):
    return getattr(fw, kind)(formula, family="poisson", exposure="years", **options).fit(table())


@pytest.mark.parametrize("rows", [None, 1500])
def test_shuffling_a_column_of_least_squares_costs_twice_its_variance(rows):
    result = fw.importance(fw.GLM("y ~ noise + b + a").fit(table()), table(6000, 1), rows=rows)
    assert result.names == ["a", "b", "noise"]
    assert result.table()["importance"].to_list() == pytest.approx([8, 2, 0], rel=0.12, abs=0.02)
    assert result.columns[0].rise.low < 8.2
    assert 0 < result.columns[0].spread < 1


def test_importance_from_folds_gives_noise_no_credit():
    booster = fw.Boosting("y ~ a + noise", rounds=60, learning_rate=0.5, leaves=30, min_leaf=2)
    training = booster.training(table(600))
    folds, frame = training.folds(3), training.frame()
    held = [
        (model, frame.filter(folds.of(frame) == k))
        for k, model in enumerate(FoldFits.of(booster, training, folds).models)
    ]
    honest, flattered = importance_of(held), fw.importance(booster.fit(table(600)), table(600))
    assert honest.columns[1].rise.low < 0 < flattered.columns[1].rise.low
    assert honest.rows == 600


def test_wide_models_are_screened_for_their_leading_columns():
    x = np.random.default_rng(0).normal(size=(400, 60))
    data = pl.DataFrame(x).with_columns(y=3 * x[:, 57] + x[:, 41] + np.random.default_rng(1).normal(size=400))
    result = fw.importance(fw.GLM("y ~ .").fit(data[:300]), data[300:])
    assert (result.names[:2], len(result.names), result.unmeasured) == (["column_57", "column_41"], 30, 30)


@pytest.mark.parametrize("columns", [["a"], ["zone"], ["b", "zone"]])
def test_dependence_is_the_rate_when_every_row_is_given_the_value(columns):
    data, model = table(200, 1), counts(kind="Boosting", rounds=20)
    for *values, mean in fw.dependence(model, data.drop("claims"), *columns, points=4).table().rows():
        changed = data.with_columns(pl.lit(value).alias(name) for name, value in zip(columns, values, strict=True))
        assert mean == pytest.approx(model.predict(changed).sum() / data["years"].sum())


def test_individual_curves_of_main_effects_are_parallel_on_the_link_scale():
    result = fw.dependence(counts(), table(), "a")
    assert np.ptp(np.log(result.curves / result.mean), axis=1) == pytest.approx(0, abs=1e-9)
    assert result.curves.shape == (30, 20)


def test_h_is_zero_for_main_effects_and_known_for_a_product():
    assert fw.interactions(counts(), table(), rows=30).table()["h"].to_list() == [0] * 6
    data = table(120)
    top, *others = fw.interactions(fw.GLM("product ~ a * b + noise").fit(data), data).pairs
    a, b = data["a"].to_numpy(), data["b"].to_numpy()
    extra = np.std((a - a.mean()) * (b - b.mean()))
    assert (top.first, top.second) == ("a", "b")
    assert (top.strength, top.h) == pytest.approx((extra, extra / np.std(a + b + a * b)))
    assert [pair.h for pair in others] == [0, 0]


@pytest.mark.parametrize(("kind", "options"), [("GLM", {}), ("Boosting", {"rounds": 20}), ("Tree", {})])
def test_contributions_add_up_to_the_prediction(kind, options):
    data, model = table(50, 1), counts(kind=kind, **options)
    for against in (None, data):
        parts = fw.contributions(model, data, against=against).table()
        assert np.exp(parts.drop("(prediction)").sum_horizontal().to_numpy()) == pytest.approx(model.predict(data))
    assert parts["a"].dot(data["years"]) == pytest.approx(0, abs=1e-9)


def test_more_than_two_classes_are_explained():
    data = table(400).with_columns(kind=(pl.col("y") > -1).cast(int) + (pl.col("y") > 1).cast(int))
    model = fw.GLM("kind ~ a + b + noise", family="multinomial").fit(data)
    parts = fw.contributions(model, data[:5]).table().select("(base)", "a", "b", "noise").sum_horizontal()
    assert softmax(parts.to_numpy().reshape(5, 3), axis=1) == pytest.approx(model.predict(data[:5]))
    assert fw.dependence(model, data, "a").mean.sum(axis=1) == pytest.approx(1)
    assert fw.importance(model, data).names == ["a", "b", "noise"]
    assert fw.interactions(model, data, rows=20).pairs[0].h == 0


def test_a_planted_segment_is_found_by_its_bias_and_against_a_better_model():
    data, plain = table(12_000, 1), counts("claims ~ a + noise")
    better = counts("claims ~ a + I(b > 0.5) * zone")
    for result in (
        fw.weak_segments(plain, data, ["a", "b", "zone", "noise"]),
        fw.weak_segments(plain, data, against=better),
    ):
        top = result.segments[0]
        assert "`zone` is r" in top.rule
        assert "`b` ≥ 0.5" in top.rule
        assert top.value > 1.4 * top.reference


def test_a_right_model_seldom_has_a_weak_segment():
    model = fw.GLM("y ~ a + b + noise + zone").fit(table(30_000))
    results = [fw.weak_segments(model, table(1000, seed), seed=seed) for seed in range(1, 41)]
    assert sum(result.tested for result in results) > 40
    assert sum(bool(result.segments) for result in results) <= 5


def test_the_loss_is_highest_where_the_noise_is():
    data = table(4000).with_columns(y=pl.col("a") + pl.col("noise") * pl.when(zone="q").then(3).otherwise(1))
    result = fw.weak_segments(fw.GLM("y ~ a + zone").fit(data), data, measure="loss")
    assert result.segments[0].rule == "`zone` is q"
    assert result.segments[0].value == pytest.approx(9, rel=0.2)


def test_bad_requests_are_refused():
    model, data = counts(), table(50)
    with pytest.raises(fw.FitwellError, match="Did you mean `zone`"):
        fw.dependence(model, data, "zones")
    with pytest.raises(fw.FitwellError, match="one column or two"):
        fw.dependence(model, data)
    with pytest.raises(fw.FitwellError, match="is not a model"):
        fw.importance(data, model)
    with pytest.raises(fw.FitwellError, match="no column `claims`"):
        fw.importance(model, data.drop("claims"))


@pytest.mark.parametrize("batch", [4, 7, 1000])
def test_alterations_are_scored_alike_however_they_are_batched(batch, monkeypatch):
    monkeypatch.setattr(probing, "_BATCH_ROWS", batch)
    data = pl.DataFrame({"a": np.arange(10.0), "b": np.arange(10.0) ** 2}).with_columns(y=pl.col("a") + 2 * pl.col("b"))
    model = fw.GLM("y ~ a + b").fit(data).model
    rows = np.array([3, 1, 4, 1, 5])
    values = pl.Series(np.arange(5.0))
    alterations = [probing.Alteration(rows, changed) for changed in ({"a": values}, {}, {"b": values})]
    means = probing.predict_altered(model, model.rows(data).first(), alterations)
    np.testing.assert_allclose(
        means, [values + 2 * rows**2, rows + 2 * rows**2, rows + 2 * values.to_numpy()], atol=1e-9
    )
