"""Random effects against closed forms."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitwell as fw
from fitwell.design.penalised import random


def one_way(levels=12, each=6, deviation=1.0):
    rng = np.random.default_rng(0)
    y = 10 + rng.normal(0, deviation, (levels, 1)) + rng.normal(size=(levels, each))
    return y, pl.DataFrame({"y": y.ravel(), "g": np.repeat(np.arange(levels), each)})


@pytest.mark.parametrize("deviation", [1, 3000])
def test_a_balanced_layout_gives_the_analysis_of_variance(deviation):
    y, frame = one_way(deviation=deviation)
    within = y.var(axis=1, ddof=1).mean()
    between = 6 * y.mean(axis=1).var(ddof=1)
    model = fw.GAM("y ~ (1 | g)").fit(frame)
    assert_allclose(model.variances()["variance"], [(between - within) / 6, within], 2e-3)
    mean = model.coefficients().row(0, named=True)
    assert mean["std_error"] == pytest.approx(np.sqrt(between / 72), 1e-3)
    assert mean["df"] == pytest.approx(11, 1e-2)
    assert mean["conf_high"] - y.mean() == pytest.approx(stats.t.ppf(0.975, 11) * mean["std_error"], 1e-3)


def test_credibility_is_that_of_buhlmann_and_straub(data):
    model = fw.GAM("score ~ (1 | firm)", weights="w").fit(data)
    between, within = model.variances()["variance"]
    firms = data.group_by("firm").agg(pl.sum("w"), mean=pl.col("score").dot("w") / pl.sum("w")).sort("firm")
    z = (firms["w"] / (firms["w"] + within / between)).to_numpy()
    collective = np.average(firms["mean"], weights=z)
    levels = model.random_effects("firm")
    assert levels["level"].to_list() == firms["firm"].to_list()
    assert_allclose(levels["credibility"], z, 1e-4)
    assert_allclose(model.predict(firms), z * firms["mean"] + (1 - z) * collective, atol=1e-4)
    assert_allclose(levels["std_error"] ** 2, between * (1 - z + z**2 / z.sum()), 1e-4)


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
def test_a_new_level_is_the_average_with_the_variance_between_levels(data):
    model = fw.GAM("score ~ (1 | firm)").fit(data)
    intercept = model.coefficients().row(0, named=True)
    new = model.intervals(pl.DataFrame({"firm": ["unheard of", None]}), level=0.6827)
    assert_allclose(new["prediction"], intercept["estimate"])
    spread = np.sqrt(intercept["std_error"] ** 2 + model.variances()["variance"][0])
    assert_allclose(new["upper"] - new["prediction"], spread, 3e-3)


def test_eliminating_nested_effects_changes_nothing(data, monkeypatch):
    formula = "score ~ s(x) + (1 + x | rater) + (1 | rater:g) + (1 | firm:rater:g) + (1 | w)"
    fits = []
    for least, apart in (10**6, 1), (1, 3):
        monkeypatch.setattr(random, "_MIN_APART", least)
        model = fw.GAM(formula)
        model._fit_training(model.training(data))
        assert len(model.fitted_.design.apart) == apart
        errors = [model.random_effects(group)["std_error"] for group in ("rater", "rater:g", "firm:rater:g")]
        fits.append(np.concatenate([model.variances()["std_dev"], model.intervals(data)["upper"], *errors]))
    assert_allclose(*fits, atol=1e-5)


def test_nested_factors_may_both_be_large():
    rng = np.random.default_rng(0)
    pupil = np.repeat(np.arange(18_000), 2)
    y = rng.normal(0, 0.5, 18_000)[pupil] + rng.normal(0, 2, 6000)[pupil // 3] + rng.normal(size=len(pupil))
    frame = pl.DataFrame({"y": y, "school": pupil // 3, "pupil": pupil % 3})
    assert_allclose(fw.GAM("y ~ (1 | school/pupil)").fit(frame).variances()["std_dev"], [2, 0.5, 1], 0.05)


def test_a_variance_of_zero_is_a_finding():
    y, frame = one_way()
    with pytest.warns(fw.FitwellWarning, match="estimated at 0"):
        model = fw.GAM("y ~ (1 | g)").fit(frame.with_columns(y=(y - y.mean(axis=1, keepdims=True)).ravel()))
    assert model.variances()["std_dev"][0] == 0


@pytest.mark.parametrize("terms", ["firm + (1 | firm)", "(1 | firm) + (1 + x | firm)"])
def test_a_variance_that_repeats_a_term_is_a_finding(data, terms):
    with pytest.warns(fw.FitwellWarning, match="its value is arbitrary"):
        model = fw.GAM(f"score ~ {terms}").fit(data)
    assert model.variances()["conf_low"][0] is None


def test_a_model_may_have_random_effects_alone(capfd):
    y, frame = one_way()
    model = fw.GAM("y ~ 0 + (1 | g)").fit(frame)
    variance = np.mean(y.mean(axis=1) ** 2) - y.var(axis=1, ddof=1).mean() / 6
    assert model.variances()["variance"][0] == pytest.approx(variance, 2e-3)
    assert capfd.readouterr() == ("", "")
