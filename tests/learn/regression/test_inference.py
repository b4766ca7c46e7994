import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.base import clone

import fitwell as fw
from fitwell.table import source

pytestmark = pytest.mark.filterwarnings("error")
FAMILIES = json.loads((Path(__file__).parent / "reference.json").read_text())["families"]
every_family = pytest.mark.parametrize("want", FAMILIES.values(), ids=list(FAMILIES))


def errors(model, data):
    return model.fit(data).coefficients()["std_error"]


@every_family
def test_covariances(want, data):
    for cov, values in want["errors"].items():
        assert_allclose(errors(fw.GLM(**want["args"], cov=cov), data), values, 1e-6)
    assert_allclose(errors(fw.GLM(**want["args"], cluster="firm"), data), want["cluster"], 1e-6)
    assert_allclose(errors(fw.GLM(**want["args"], cov="cluster", group="firm"), data), want["cluster"], 1e-6)
    assert_allclose(
        errors(fw.GLM(**want["args"], cov="newey_west", lags=3, time="day"), data), want["newey_west"], 1e-6
    )
    assert_allclose(errors(fw.GLM(**want["args"], lags=3), data.sort("day")), want["newey_west"], 1e-6)


@every_family
def test_hypotheses(want, data):
    model, robust = (fw.GLM(**want["args"], cov=cov).fit(data) for cov in (None, "HC3"))
    smaller = clone(model).set_params(formula=model.formula.split("+")[0]).fit(data)
    assert_allclose(model.drop1(data)["p_value"], want["drop1"], 1e-5, 1e-14)
    assert_allclose(model.anova(data)["p_value"], want["anova"], 1e-5, 1e-14)
    got = {
        "nested": model.likelihood_ratio(smaller, data),
        "segments": model.segments(data, "side").test,
        "overall": model.fit_.overall,
        "wald": model.wald("x = 0.3", "2 * g[T.b] = g[T.c] + 0.1"),
        "robust_wald": robust.wald("g"),
    }
    assert_allclose([test.p_value for test in got.values()], [want[name] for name in got], 1e-5, 1e-14)
    assert smaller.likelihood_ratio(model, data).p_value == got["nested"].p_value
    assert robust.drop1(data)["p_value"][-1] == pytest.approx(want["robust_wald"], rel=1e-5)


@every_family
def test_intervals_and_influence(want, data):
    model = fw.GLM(**want["args"]).fit(data)
    assert_allclose(
        model.profile(data, terms=["Intercept", "x"]).select("conf_low", "conf_high"), want["profile"], 1e-5
    )
    assert_allclose(model.intervals(data.head(3)).select("lower", "upper"), want["confidence"], 1e-6)
    assert_allclose(model.vif()["vif"], want["vif"], 1e-6)
    for column in ("leverage", "studentized", "standardized", "cooks_distance"):
        assert_allclose(model.influence(data)[column][:4], want[column], 1e-5)


def test_adjustments_and_residual_p_values(data, r):
    model = fw.GLM("y ~ x + z + g").fit(data)
    for method, want in r["adjusted"].items():
        assert_allclose(model.coefficients(adjust=method)["p_adjusted"], [np.nan, *want], 1e-8)
    assert_allclose(model.tests(data)["p_value"], r["residual_p"], 2e-3)


def test_negative_binomial_ratio_estimates_each_theta(data, r):
    small, large = (fw.GLM(f, family="negative_binomial").fit(data) for f in ("count ~ x", "count ~ x + g"))
    assert small.likelihood_ratio(large, data).p_value == pytest.approx(r["negative_binomial"], rel=1e-5)


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cluster": "firm"}, {"lags": 2, "time": "day"}])
def test_no_result_depends_on_the_blocks_or_on_units(data, options, monkeypatch):
    def results(rows):
        model = fw.GLM("count ~ x + g", family="poisson", **options).fit(rows)
        parts = model.coefficients()["statistic"][1:], model.tests(rows)["p_value"], model.drop1(rows)["statistic"]
        return np.concatenate([*parts, model.influence(rows)["cooks_distance"]])

    whole = results(data)
    monkeypatch.setattr(source, "_BLOCK_ROWS", 50)
    monkeypatch.setattr(source, "_SMALLEST_BLOCK", 50)
    assert_allclose(results(data.with_columns(x=1e12 + 1e6 * pl.col("x"))), whole, 1e-6)


def test_durbin_watson_moments_across_chunks():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"g": np.sort(rng.integers(300, size=1200)), "y": rng.normal(size=1200)})
    got = fw.GLM("y ~ C(g)").fit(data).tests(data).row(1, named=True)
    x = data["g"].to_dummies().to_numpy().astype(float)
    steps = np.diff(np.eye(1200) - x @ np.linalg.pinv(x), axis=0)
    product, df = steps @ steps.T, 1200 - x.shape[1]
    mean = np.trace(product) / df
    deviation = np.sqrt(2 * (np.sum(product**2) - df * mean**2) / (df * (df + 2)))
    assert got["p_value"] == pytest.approx(2 * norm.sf(abs(got["statistic"] - mean) / deviation), abs=0.01)


def test_a_contrast_is_a_coefficient_in_other_terms(data):
    contrast = fw.GLM("y ~ x + z").fit(data).contrasts("x - z").drop("contrast")
    other = fw.GLM("y ~ x + I(x + z)").fit(data).coefficients().drop("term")[1]
    assert_allclose(contrast, other)


def test_robust_overall_test_with_an_implicit_intercept(data):
    first, second = (fw.GLM(f, cov="HC1").fit(data).statistics() for f in ("y ~ g + x", "y ~ 0 + g + x"))
    assert first["f_statistic"] == pytest.approx(second["f_statistic"])


def test_drop1_respects_interactions(data):
    assert fw.GLM("y ~ x * g + z").fit(data).drop1(data)["term"].to_list() == ["z", "x:g"]
    assert fw.GLM("y ~ 1").fit(data).drop1(data).is_empty()


def test_segments_are_separate_fits(data):
    result = fw.GLM("y ~ x").fit(data).segments(data, "g")
    alone = fw.GLM("y ~ x").fit(data.filter(g="b"))
    assert_allclose(result.coefficients.filter(segment="b").drop("segment", "term"), alone.coefficients().drop("term"))
    assert_allclose(result.models["b"].predict(data), alone.predict(data))
    assert result.statistics["n"].sum() == len(data)


def test_ratios_include_the_reference(data):
    table = fw.GLM("count ~ g", family="poisson").fit(data).relativities()
    means = data.group_by("g").agg(pl.col("count").mean()).sort("g")["count"]
    assert table["term"].to_list() == ["Intercept", "g[a]", "g[T.b]", "g[T.c]"]
    assert_allclose(table["relativity"], [means[0], *(means / means[0])])
    left, right = (data.filter(side=side)["event"].mean() for side in "lr")
    odds = fw.GLM("event ~ side", family="binomial").fit(data).odds_ratios()["odds_ratio"][-1]
    assert odds == pytest.approx(right / (1 - right) * (1 - left) / left)


@pytest.mark.parametrize("function", ["log", "log10", "log2", "log1p"])
def test_a_logged_target_predicts_its_mean(data, function):
    assert_allclose(fw.GLM(f"{function}(amount) ~ 1").fit(data).predict_mean(data), data["amount"].mean())


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"formula": "count ~ z + g"}, "not nested"),
        ({"formula": "count ~ I(2 * x)"}, "nothing to test"),
        ({"formula": "count ~ x + gappy"}, "same rows"),
        ({"formula": "none ~ x + z"}, "target"),
        ({"family": "quasipoisson"}, "family"),
        ({"link": "sqrt"}, "link"),
        ({"exposure": "years"}, "exposure"),
        ({"weights": "w"}, "weights"),
        ({"ridge": 1}, "ridge"),
        ({"cov": "HC1"}, "cov"),
    ],
)
def test_likelihood_ratio_refusals(data, other, message):
    data = data.with_columns(gappy=pl.when(pl.col("z") > 0.1).then("z"))
    model = fw.GLM("count ~ x", family="poisson").fit(data)
    rival = fw.GLM(**{"formula": "count ~ x + z", "family": "poisson"} | other)
    with pytest.raises(fw.FitwellError, match=message):
        model.likelihood_ratio(rival._fit_training(rival.training(data)), data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC9"}, "no covariance"),
        ({"cov": "cluster"}, "need clusters"),
        ({"cluster": "frim"}, "firm"),
        ({"cov": "HC1", "lags": 2}, "lags"),
        ({"lags": 500}, "Lower"),
        ({"firth": True}, "Firth"),
        ({"ridge": 1, "cov": "HC1"}, "ridge"),
        ({"power": "estimate"}, "tweedie"),
        ({"family": "tweedie", "power": "auto"}, "estimate"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(fw.FitwellError, match=message):
        fw.GLM("amount ~ x", **options).fit(data)


def test_bad_requests(data):
    model = fw.GLM("y ~ x + g", weights="w").fit(data)
    requests = {
        "Did you mean `x`": lambda: model.wald("xx = 1"),
        "cannot be read": lambda: model.wald("x * x = 1"),
        "contradict": lambda: model.wald("x = 1", "x = 2"),
        "no coefficient": lambda: model.wald("x - x"),
        "single combination": lambda: model.contrasts("g"),
        "log link": model.relativities,
        "logit": model.odds_ratios,
        "lacks `w`": lambda: model.intervals(data.drop("w"), "prediction"),
        "from 2 to 100": lambda: model.segments(data, "day"),
        "not been fitted": fw.GLM("y ~ x").summary,
    }
    for message, request in requests.items():
        with pytest.raises(fw.FitwellError, match=message):
            request()
    with pytest.warns(fw.FitwellWarning, match="not the 180"):
        model.drop1(data.head(100))


def test_summary(data):
    model = fw.GLM("side ~ x + g", family="binomial", cluster="firm").fit(data)
    text = model.summary()
    assert repr(text) == str(text)
    assert all(part in text for part in ("Event: `r`, against `l`", "clustered by firm (30 clusters)", "Converged"))


def test_a_subclass_can_add_a_caveat(data):
    class Chosen(fw.GLM):
        def caveat(self):
            return "Chosen on these rows."

    model = Chosen("y ~ x").fit(data)
    assert "WARNING: Chosen on these rows." in model.summary()
    for request in (model.coefficients, lambda: model.wald("x"), lambda: model.anova(data)):
        with pytest.warns(fw.FitwellWarning, match="Chosen"):
            request()
