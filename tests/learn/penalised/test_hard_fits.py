"""Degenerate tables and bad input."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fitwell as fw

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")


def codes(model):
    return [finding.code for finding in model.findings_]


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("I(x > 0.5) ~ s(x)", "binomial"),
        ("I((x > 0.3) & (x < 0.6)) ~ s(x)", "binomial"),
        ("I(count * (g != 'c')) ~ g + s(x)", "poisson"),
    ],
)
def test_separation_is_named(data, formula, family):
    assert "separation" in codes(fw.GAM(formula, family=family).fit(data))


def test_a_level_without_events_is_shrunk_and_raises_no_alarm(data):
    assert not codes(fw.GAM("I(count * (rater != 'c')) ~ (1 | rater)", family="poisson").fit(data))


def test_means_that_press_on_their_bound_have_not_converged(data):
    assert codes(fw.GAM("I(x + z > 1) ~ s(x) + s(z)", family="binomial", link="log").fit(data))[0] == "not-converged"


def test_a_line_beside_its_own_smooth_changes_no_prediction(data):
    assert_allclose(fw.GAM("y ~ x + s(x)").fit(data).predict(data), fw.GAM("y ~ s(x)").fit(data).predict(data), 0, 1e-3)


@pytest.mark.parametrize("target", ["I(2 * x + 1)", "I(0 * x)"])
def test_an_exact_fit_is_exact(data, target):
    frame = data.with_columns(copy="x")
    model = fw.GAM(f"{target} ~ s(copy) + (1 | firm)").fit(frame)
    assert_allclose(model.predict(frame), 2 * data["x"] + 1 if "2" in target else 0, atol=1e-8)
    assert "Smooth" in model.summary()


@pytest.mark.parametrize(("formula", "rows"), [("y ~ s(x, k=3)", 3), ("y ~ s(x) + s(z)", 12), ("y ~ te(x, z)", 6)])
def test_a_tiny_table_may_have_fewer_rows_than_coefficients(data, formula, rows):
    model = fw.GAM(formula).fit(data.head(rows))
    assert model.statistics()["edf"] <= rows
    assert np.isfinite(model.predict(data)).all()


def test_the_scales_of_the_columns_do_not_matter(data):
    formula = "score ~ s(z) + (1 + x | firm)"
    scaled = data.with_columns(pl.col("score") * 1e-10, pl.col("x") * 1e6 + 1e7, pl.col("z") * 1e-9)
    assert_allclose(
        fw.GAM(formula).fit(scaled).predict(scaled) * 1e10, fw.GAM(formula).fit(data).predict(data), 0, 1e-3
    )


def test_a_smooth_alone_averages_zero(data):
    assert np.log(fw.GAM("count ~ 0 + s(x)", family="poisson").fit(data).predict(data)).mean() == pytest.approx(0)
    with pytest.raises(fw.FitwellError, match="needs an intercept"):
        fw.GAM("amount ~ 0 + s(x)", family="gamma", link="inverse").fit(data)


def test_a_variable_may_have_the_name_of_a_result(data):
    assert fw.GAM("y ~ s(estimate)").fit(data.rename({"x": "estimate"})).curve("estimate").columns[0] == "estimate_"


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(w)", "4 distinct values, too few for 10 knots. Give k=4 or less"),
        ("s(x, k=2)", "`k` must be a whole number from 3"),
        ("s(g)", r"`g` is a category. Write \(1 \| g\)"),
        ("s(x, z)", "`s` takes one variable"),
        ("te(x, x)", "same variable twice"),
        ("s(x, fx=TRUE)", "no option of `s` called `fx`"),
        ("s(x, bs='tp')", "Splines are cubic"),
        ("s(x, monotone='up')", "`increasing` and `decreasing`"),
        ("s(x, monotone='increasing', cyclic=1)", "cannot be monotone"),
        ("s(x):g", r"write s\(x, by=g\)"),
        ("geo(x, I(100 * z))", "must lie between -89 and 89"),
        ("(1 | I(0 * x))", "has one level"),
        ("(1 | row)", "a level for every row"),
        ("(1 | poly(x, 2))", "makes several columns"),
        ("(1 + I(0 * x) | firm)", "does not vary"),
    ],
)
def test_bad_terms_are_refused(data, terms, message):
    with pytest.raises(fw.FitwellError, match=message):
        fw.GAM(f"y ~ {terms}").fit(data.with_row_index("row"))


def test_another_estimator_points_to_this_one(data):
    with pytest.raises(fw.FitwellError, match=r"only fw\.GAM fits"):
        fw.GLM("y ~ s(x)").fit(data)
