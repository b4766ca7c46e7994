import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fitwell as fw
from fitwell.core.families import family_named

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.core.errors.FitwellWarning")


def codes(model):
    return [finding.code for finding in model.findings_]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_complete_separation_leaves_no_p_value(link, unit):
    data = pl.DataFrame({"x": np.r_[-4:0, 1:5] * unit, "z": [1, -1, -1, 1] * 2, "y": [0] * 4 + [1] * 4})
    model = fw.GLM("y ~ x + z", family="binomial", link=link).fit(data)
    assert codes(model) == ["separation"]
    assert model.coefficients()["p_value"].null_count() == 3
    assert "firth=True" in model.summary()
    assert "NOT CONVERGED" in model.summary()
    assert np.isnan(model.wald("x").p_value)
    firth = fw.GLM("y ~ x + z", family="binomial", link=link, firth=True).fit(data)
    assert not codes(firth)
    assert firth.coefficients()["p_value"].null_count() == 0


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "rare ~ x + g", "family": "binomial", "weights": "w"},
        {"formula": "rare ~ x + g", "family": "binomial", "link": "probit"},
        {"formula": "rare ~ x + g", "family": "binomial", "link": "cauchit"},
        {"formula": "rare ~ x + g", "family": "binomial", "link": "cloglog", "exposure": "years"},
        {"formula": "rare ~ z + g", "family": "binomial", "link": "log"},
        {"formula": "none ~ x + g", "family": "poisson", "exposure": "years"},
        {"formula": "none ~ x + g", "family": "quasipoisson"},
        {"formula": "none ~ x + g", "family": "negative_binomial"},
        {"formula": "I(none * 1e6) ~ x + g", "family": "tweedie"},
    ],
)
def test_a_level_without_events_loses_only_its_own_test(data, options):
    model = fw.GLM(**options).fit(data)
    assert model.findings_[0].columns == ("g",)
    assert model.coefficients()["p_value"].is_null().to_list() == [False, False, False, True]
    assert_allclose(
        model.linear.coefficients[:3], fw.GLM(**options).fit(data.filter(pl.col("g") != "c")).linear.coefficients, 1e-4
    )
    assert model.intervals(data)["upper"].is_null().equals(data["g"] == "c")
    assert model.profile(data, terms="g")["conf_low"].is_null().to_list() == [False, True]
    assert model.drop1(data)["p_value"][-1] < 1e-6


def test_the_other_errors_are_those_of_the_other_rows(data, r):
    for cov, want in ((None, "std_error"), ("HC0", "HC0")):
        table = fw.GLM("rare ~ x + g", family="binomial", cov=cov).fit(data).coefficients()
        assert_allclose(table["std_error"], [*r["separated"][want], np.nan], 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "I(x > 0.5) ~ x", "family": "binomial", "link": "log"},
        {"formula": "rare ~ g", "family": "binomial", "link": "identity"},
        {"formula": "none ~ g", "family": "poisson", "link": "identity"},
        {"formula": "none ~ g", "family": "poisson", "link": "sqrt"},
        {"formula": "none ~ g", "family": "tweedie", "link": "identity"},
        {"formula": "I(1 - rare) ~ g", "family": "binomial", "link": "log"},
    ],
)
def test_a_fit_on_the_boundary_does_not_pass_as_converged(data, options):
    model = fw.GLM(**options).fit(data)
    assert not model.statistics()["converged"]
    assert model.coefficients()["p_value"][-1] is None
    assert "WARNING" in model.summary()


@pytest.mark.parametrize("link", ["logit", "probit", "log"])
def test_firth_maximises_the_penalised_likelihood(data, r, link):
    target, family = ("none", "poisson") if link == "log" else ("rare", "binomial")
    model, want = fw.GLM(f"{target} ~ x + g", family=family, link=link, firth=True).fit(data), r["firth"][link]
    assert_allclose(model.coefficients()["estimate"], want["estimate"], atol=1e-4)
    assert_allclose(model.profile(data, terms=["g[T.c]"]).row(0)[2:], want["profile"], 1e-4)
    assert model.drop1(data)["statistic"][-1] == pytest.approx(want["ratio"], rel=1e-6)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    data = pl.DataFrame({"g": ["a", "b"], "share": [0.3, 0.0], "trials": [10, 7]})
    model = fw.GLM("share ~ g", family="binomial", weights="trials", firth=True).fit(data)
    assert_allclose(model.predict(data), [3.5 / 11, 0.5 / 8])


def test_tweedie_density_and_power(data, r):
    for row in r["density"]:
        family = family_named("tweedie", power=row["power"])
        (got,) = family.saturated(np.array([row["y"]], float), np.ones(1), float(row["dispersion"]))
        assert got == pytest.approx(row["log_density"], abs=1e-7)
    for target in ("cost", "I(1e6 * cost)"):
        model = fw.GLM(f"{target} ~ x + g", family="tweedie", power="estimate").fit(data)
        assert model.statistics()["power"] == model.model.task.family.power == pytest.approx(r["power"], abs=1e-3)
    assert codes(fw.GLM("I(amount ** 3) ~ x", family="tweedie", power="estimate").fit(data))[0] == "power-at-limit"


def test_aliased_terms(data):
    for cov in (None, "HC1"):
        model = fw.GLM("y ~ x + z + I(x + z) + g", cov=cov).fit(data)
        assert model.drop1(data)["df"].to_list() == [0, 0, 0, 2]
        assert model.vif()["vif"].is_infinite().to_list() == [True, True, True, False]
        assert "aliased" in model.summary()
        with pytest.raises(fw.FitwellError, match="aliased"):
            model.wald("x = 1")
        reduced = fw.GLM("y ~ x + z + g", cov=cov).fit(data)
        assert model.wald("x + I(x + z) = 1").statistic == pytest.approx(reduced.wald("x = 1").statistic)


def test_leverage_one_and_few_clusters_are_named(data):
    data = data.with_columns(first=pl.int_range(pl.len()) == 0)
    model = fw.GLM("y ~ x + first", cov="HC3").fit(data)
    assert codes(model) == ["leverage-one"]
    assert model.coefficients()["std_error"][-1] > model.statistics()["sigma"]
    assert model.influence(data)["cooks_distance"].is_null().equals(data["first"])
    model = fw.GLM("y ~ x + z + i1", cluster="g").fit(data)
    assert codes(model) == ["few-clusters"]
    assert np.isnan(model.statistics()["f_statistic"])


@pytest.mark.parametrize("family", ["gaussian", "gamma", "poisson", "negative_binomial", "binomial", "multinomial"])
def test_ridge_takes_more_columns_than_rows(family):
    x = np.random.default_rng(0).normal(size=(30, 60))
    y = {"binomial": np.arange(30) % 2, "multinomial": np.arange(30) % 3}.get(family, np.arange(1, 31))
    model = fw.GLM(family=family, ridge=1, preparation=fw.Preparation()).fit(x, y)
    assert set(codes(model)) <= {"theta-unbounded"}
    assert np.isfinite(model.predict(x)).all()
    assert model.coefficients()["p_value"].is_null().all()
    assert "ridge 1" in model.summary()


@pytest.mark.parametrize("link", ["logit", "cloglog", "cauchit"])
def test_firth_converges_on_small_tables_with_outliers(link):
    rng = np.random.default_rng(0)
    for _ in range(4):
        x = rng.standard_t(3, size=(15, 2))
        y = (x @ [2, 1] + rng.logistic(size=15) > 0).astype(int)
        assert fw.GLM(family="binomial", link=link, firth=True).fit(x, y).statistics()["converged"]


@pytest.mark.parametrize("far", [1e7, 1e9])
def test_one_outlying_row_that_is_predicted_well_is_not_separation(far):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = (x + rng.logistic(size=200) > 0).astype(int)
    plain, outlying = (
        fw.GLM("y ~ x", family="binomial").fit(pl.DataFrame(table))
        for table in ({"x": x, "y": y}, {"x": np.r_[x, far], "y": np.r_[y, 1]})
    )
    assert not codes(outlying)
    assert_allclose(outlying.linear.coefficients, plain.linear.coefficients, rtol=1e-6)


@pytest.mark.parametrize(("family", "last"), [("binomial", 1), ("binomial", 0), ("multinomial", 1), ("multinomial", 0)])
def test_a_very_flat_maximum_is_told_from_separation(family, last):
    """Level b has two rows, far to each side. With one of each class, its effect is finite: by symmetry, 0."""
    x = [-1] * 4 + [1] * 4 + [-20, 20]
    data = pl.DataFrame({"x": x, "g": ["a"] * 8 + ["b"] * 2, "y": [0, 0, 0, 1, 0, 1, 1, 1, 0, last]})
    model = fw.GLM("y ~ x + g", family=family).fit(data)
    assert codes(model) == ([] if last else ["separation"])
    if last:
        assert_allclose(model.coefficients()["estimate"], [0, np.log(3), 0], atol=1e-3)


def test_a_weighted_yes_or_no_is_still_predicted_to_be_one_or_the_other():
    data = pl.DataFrame({"y": [0, 1], "w": [60, 40]})
    bounds = fw.GLM("y ~ 1", family="binomial", weights="w").fit(data).intervals(data, kind="prediction")
    assert bounds.select("lower", "upper").rows() == [(0, 1), (0, 1)]
