"""Hurdle and zero-inflated models, against pscl and against what their own distributions imply."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fitwell as fw
from fitwell.table.source import Local

NB = {"family": "negative_binomial"}
CASES = {
    "hurdle_poisson": fw.Hurdle("count ~ x + g"),
    "hurdle_negative_binomial": fw.Hurdle("count ~ x + g | z", weights="w", **NB),
    "hurdle_exposure": fw.Hurdle("count ~ x + g | z", exposure="years", **NB),
    "inflated_poisson": fw.ZeroInflated("count ~ x + g | z", weights="w"),
    "inflated_negative_binomial": fw.ZeroInflated("count ~ x + g | z + x", **NB),
    "inflated_exposure": fw.ZeroInflated("count ~ x + g + offset(log(years)) | 1", **NB),
}


@pytest.fixture(scope="module")
def models(data):
    return {name: estimator.fit(data) for name, estimator in CASES.items()}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_is_that_of_pscl(data, r, models, case):
    """Under the cloglog link, pscl's errors come from the observed information, and these from the expected."""
    model = models[case]
    table = model.coefficients()
    assert_allclose(table["estimate"], r[case]["estimate"], rtol=1e-4, atol=1e-6)
    assert_allclose(table["std_error"], r[case]["std_error"], rtol=0.05 if case == "hurdle_exposure" else 1e-4)
    for name in {"log_likelihood", "aic", "theta"} & model.statistics().keys():
        assert_allclose(model.statistics()[name], r[case][name], rtol=1e-5)
    assert_allclose(model.predict(data[:6]), r[case]["fitted"], rtol=1e-5)
    assert_allclose(model.probabilities(data[:6], up_to=3), r[case]["probabilities"], rtol=1e-4)


@pytest.mark.parametrize("case", ["hurdle_exposure", "inflated_exposure"])
def test_a_saved_model_scores_and_explains_alike_and_gives_0_without_exposure(data, models, case, tmp_path):
    models[case].save(tmp_path / "model.json")
    loaded = fw.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(data), models[case].predict(data), rtol=1e-15)
    parts = fw.contributions(loaded, data)
    assert_allclose(np.exp(parts.base + sum(parts.parts.values()) + parts.offset), parts.mean, rtol=1e-6)
    assert models[case].probabilities(data[:1].with_columns(years=0.0), up_to=1).tolist() == [[1, 0]]


def test_blocks_give_the_same_fit(data, models):
    model = models["hurdle_negative_binomial"]
    training = model.training(data)
    frame = training.frame().sort("count")  # so that the first block has only zeros
    parts = model.refit(training.with_rows(Local([frame[:90], frame[90:250], frame[250:]])))
    assert_allclose(parts.coefficients()["std_error"], model.coefficients()["std_error"], rtol=1e-6)


def test_draws_checks_and_totals_follow_the_models_own_distribution(data, models):
    model = models["inflated_poisson"]
    chances = model.probabilities(data[:1], up_to=60)[0]
    draws = fw.simulate(model, pl.concat([data[:1]] * 4000))["draw_1"]
    assert_allclose(np.bincount(draws.cast(int), minlength=61) / 4000, chances, atol=0.02)

    drawn = data.with_columns(count=fw.simulate(model, data)["draw_1"])
    refit = fw.ZeroInflated("count ~ x + g | z").fit(drawn)
    assert not fw.check(refit, drawn, only=["excess-zeros", "overdispersion"]).findings

    every = refit.probabilities(data, up_to=200)
    variance = np.sum(every @ np.arange(201) ** 2 - refit.predict(data) ** 2)
    (totals,) = fw.whatif(refit, data, "z += 0", draws=2000).totals().to_dicts()
    assert totals["outcome_high"] - totals["outcome_low"] == pytest.approx(2 * 1.96 * np.sqrt(variance), rel=0.1)


def test_counts_that_are_not_overdispersed_have_the_poisson_fit(data):
    narrow = data.with_columns(count=np.random.default_rng(0).binomial(5, 0.4, len(data)))
    with pytest.warns(UserWarning, match="theta has no finite estimate"):
        model = fw.Hurdle("count ~ x", **NB).fit(narrow)
    assert model.coefficients().equals(fw.Hurdle("count ~ x").fit(narrow).coefficients())


@pytest.mark.parametrize("kind", [fw.Hurdle, fw.ZeroInflated])
def test_a_level_of_zeros_is_named_and_predicted_as_0(data, kind):
    none = data.with_columns(count=pl.when(g="c").then(0).otherwise("count"))
    with pytest.warns(UserWarning, match=r"`g\[T.c\]`"):
        model = kind("count ~ x + g").fit(none)
    assert model.predict(none.filter(g="c")).max() < 1e-6
    assert model.coefficients().filter(term="x")["std_error"].null_count() == 0
    assert not kind("count ~ x + g", ridge=1).fit(none).findings_


def test_both_parts_are_prepared_and_cross_validated(data):
    blanks = data.with_columns(z=pl.when(pl.col("w") > 1).then("z"))
    model = fw.Hurdle("count ~ x | z", preparation=fw.Preparation(cap=0.01))
    assert model.fit(blanks).coefficients()["term"].to_list() == ["Intercept", "x", "Intercept", "z", "missing(z)"]
    assert np.isfinite(fw.cross_validate(model, blanks, folds=2).loss.value)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fw.Hurdle("count ~ x", family="gamma"), "gamma"),
        (fw.Hurdle("z ~ x"), "not a whole number"),
        (fw.Hurdle("w ~ x"), "0 in no row"),
        (fw.ZeroInflated("count ~ x | 0 + g"), "need the intercept"),
        (fw.ZeroInflated("count ~ x | offset(z)"), "offset of its own"),
    ],
)
def test_what_has_no_two_parts_is_refused(data, model, message):
    with pytest.raises(fw.FitwellError, match=message):
        model.fit(data)
