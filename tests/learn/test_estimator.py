import numpy as np
import polars as pl
import pytest
from resampling_tables import counts

import fitwell as fw
from fitwell.learn.intake import _Check


def table(**bad):
    """Each keyword is a column, with its bad values by row."""
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.uniform(1, 2, 40) for name in "yxzw"})
    return frame.with_columns(frame[name].scatter(list(at), list(at.values())) for name, at in bad.items())


def outcome(fit):
    try:
        fitted = fit()
    except fw.FitwellError as error:
        return str(error)
    return fitted.findings_, fitted.linear.coefficients.tolist()


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x * z", "y ~ x + ns(x, df=2):z"])
@pytest.mark.parametrize(
    "bad",
    [
        {"x": {3: np.nan}},
        {"x": {3: np.inf, 4: -np.inf}},
        {"x": {3: None}, "z": {3: np.nan}},
        {"x": {3: np.inf}, "w": {3: 0.0}},
        {"z": {3: np.nan}, "y": {3: np.nan, 5: np.nan}},
        {"z": dict.fromkeys(range(40), np.nan)},
    ],
)
def test_least_squares_finds_in_its_sums_what_a_search_of_the_rows_would(formula, bad):
    glm, data = fw.GLM(formula, weights="w"), table(**bad)
    searched = outcome(lambda: glm.refit(glm.training(data)))
    assert searched[0]
    assert outcome(lambda: glm.fit(data)) == searched


def test_clean_predictors_of_least_squares_are_not_searched(monkeypatch):
    searched, gaps = set(), _Check._gaps

    def noted(self, name, column, is_float):
        searched.update([name] * is_float)
        return gaps(self, name, column, is_float)

    monkeypatch.setattr(_Check, "_gaps", noted)
    fw.GLM("y ~ x + log(z)").fit(table())
    assert searched == {"y", "z"}


def test_the_score_gives_no_credit_for_the_exposure():
    data = counts().with_columns(years=pl.col("y") + 0.5)
    flat, model = (fw.GLM(text, family="poisson", exposure="years").fit(data) for text in ("y ~ 1", "y ~ x"))
    assert flat.score(data) == pytest.approx(0, abs=1e-12)
    assert model.score(data) == pytest.approx(model.statistics()["r2"])


def test_the_score_leaves_out_incomplete_rows_and_says_so():
    data = table(x={3: None}, y={5: None})
    model = fw.GLM("y ~ x").fit(data.drop_nulls())
    with pytest.warns(fw.FitwellWarning, match="Left out 2 rows of 40"):
        assert model.score(data) == pytest.approx(model.statistics()["r2"])
