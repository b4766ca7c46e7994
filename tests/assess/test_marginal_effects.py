from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import fitwell as fw


def simulated(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    g = rng.choice(["a", "b", "c"], rows)
    years = rng.uniform(0.2, 2, rows)
    eta = 0.8 * x + 0.7 * (g == "b") - 0.3
    columns = {"x": x, "g": g, "k": rng.integers(3, 6, rows), "flag": rng.random(rows) < 0.4, "years": years}
    targets = {"y": eta + rng.normal(size=rows), "event": rng.random(rows) < expit(eta)}
    return pl.DataFrame(columns | targets | {"count": rng.poisson(years * np.exp(eta))})


DATA = simulated()
X = DATA["x"].to_numpy()


def delta(function, model):
    """A function of the coefficients, and its error from a numerical gradient."""
    linear = model.model.predictor.linear
    beta = linear.coefficients.T.ravel()
    gradient = np.array([function(beta + step) - function(beta - step) for step in 1e-6 * np.eye(len(beta))]) / 2e-6
    return function(beta), np.linalg.norm(gradient.T @ linear.root, axis=-1)


def numbers(table):
    return table["estimate", "std_error"].to_numpy().T


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}])
def test_the_effects_of_an_additive_linear_model_are_its_coefficients(options):
    model = fw.GLM("y ~ flag + x + C(g, ref='b') + factor(k)", **options).fit(DATA)
    effects = fw.marginal_effects(model, DATA)
    assert effects["term"].to_list() == model.coefficients()["term"].to_list()[1:]
    assert_allclose(effects[:, 2:], model.coefficients()[1:, 1:], rtol=1e-6)


def test_slopes_and_risk_differences_by_group():
    model = fw.GLM("event ~ x * flag", family="binomial").fit(DATA)
    flag = DATA["flag"].to_numpy()

    def effects(b):
        def chance(flag):
            return expit(b[0] + b[1] * X + (b[2] + b[3] * X) * flag)

        by_row = [(b[1] + b[3] * flag) * chance(flag) * (1 - chance(flag)), chance(1) - chance(0)]
        return np.array([values[DATA["g"] == g].mean() for values in by_row for g in "abc"])

    table = fw.marginal_effects(model, DATA, by="g")
    assert table["term", "contrast", "g"].rows()[2:4] == [("x", "slope", "c"), ("flag", "1 - 0", "a")]
    assert_allclose(numbers(table), delta(effects, model), rtol=1e-5)


def test_adjusted_means_are_rates_weighted_by_exposure():

    def rates(b):
        return np.array([np.average(np.exp(b[0] + b[3] * X + shift), weights=DATA["years"]) for shift in (0, *b[1:3])])

    model = fw.GLM("count ~ g + x", family="poisson", exposure="years").fit(DATA)
    assert_allclose(numbers(fw.marginal_effects(model, DATA, "g", kind="means")), delta(rates, model), rtol=1e-6)
    held = fw.marginal_effects(model, DATA, "g", kind="means", at={"x": 0, "g": "a"})
    assert held["estimate"].item() == pytest.approx(np.exp(model.coefficients()["estimate"][0]))
    curve = fw.dependence(model, DATA, "g", rows=len(DATA)).table()
    assert_allclose(curve["prediction", "std_error"].to_numpy().T, delta(rates, model), rtol=1e-6)


def test_each_of_several_classes_has_its_effect():
    model = fw.GLM("g ~ y", family="multinomial").fit(DATA)

    def difference(b):
        return softmax(b[::2] + 2 * b[1::2]) - softmax(b[::2] - b[1::2])

    table = fw.marginal_effects(model, DATA, at={"y": [-1, 2]})
    assert table["contrast", "class"].row(2) == ("2 - -1", "c")
    assert_allclose(numbers(table), delta(difference, model), rtol=1e-6)


def test_a_logged_target_has_effects_on_its_own_scale():
    data = DATA.with_columns(size=pl.col("y").exp())
    model = fw.GLM("log(size) ~ x").fit(data)
    slope = model.coefficients()["estimate"][1] * model.model.predict_mean(data).mean()
    assert fw.marginal_effects(model, data)["estimate"].item() == pytest.approx(slope)


def test_aliased_columns_and_dates_have_their_slopes():
    data = DATA.with_columns(day=pl.lit(date(2020, 1, 1)) + pl.duration(days=pl.int_range(len(DATA))))
    with pytest.warns(fw.FitwellWarning):
        model = fw.GLM("y ~ day + x + I(2 * x)").fit(data)
    assert_allclose(numbers(fw.marginal_effects(model, data)), numbers(model.coefficients()[1:3]), rtol=1e-6)


def test_steps_have_a_slope_over_a_standard_deviation_and_errors_from_refits():
    data = simulated(2000)
    tree = fw.Tree("y ~ x", cp=0.002).fit(data)
    plain = fw.marginal_effects(tree, data).row(0, named=True)
    assert plain["contrast"].startswith("slope over")
    assert plain["estimate"] == pytest.approx(0.8, abs=0.1)
    assert plain["std_error"] is None
    line = fw.GLM("y ~ x").fit(data)
    refitted = fw.marginal_effects(line, data, folds=30)["std_error"].item()
    assert refitted == pytest.approx(line.coefficients()["std_error"][1], rel=0.35)


def test_refits_may_read_columns_that_the_model_does_not():
    data = DATA.with_columns(pl.DataFrame(np.random.default_rng(1).normal(size=(len(DATA), 8))))
    model = fw.Stepwise("y ~ . - event - count - g").fit(data)
    with pytest.warns(fw.FitwellWarning, match="selected"):
        assert fw.marginal_effects(model, data, "x", folds=4)["std_error"].item() > 0
    assert (fw.dependence(model, data, "x", folds=4).std_error > 0).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"columns": "z"}, "does not use a column `z`"),
        ({"by": "sex"}, "no column `sex`"),
        ({"at": {"x": ["old"]}}, "values of its own kind"),
        ({"at": {"x": 1}}, "no two values"),
        ({"columns": "g", "at": {"x": [0, 1]}}, "one value"),
        ({"folds": 5}, "can be fitted again"),
    ],
)
def test_bad_requests_are_refused(options, words):
    with pytest.raises(fw.FitwellError, match=words):
        fw.marginal_effects(fw.GLM("y ~ x + g").fit(DATA).model, DATA, **options)
