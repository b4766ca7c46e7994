import numpy as np
import polars as pl
import pytest
from selection_tables import mixed, noise
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fitwell as fw

both = pytest.mark.parametrize("kind", [fw.PCR, fw.PLS])


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("width", [8, 70])
def test_agrees_with_scikit_learn_on_tall_and_wide_tables(width, scale):
    data = noise(40, width).with_columns(x0=pl.col("x0") * 3 + 1e6, constant=0.1)
    x, y = data.drop("y").to_numpy(), data["y"].to_numpy()
    pca = PCA(4, svd_solver="full")
    pcr = make_pipeline(StandardScaler(with_std=scale), pca, LinearRegression()).fit(x, y)
    model = fw.PCR("y ~ .", components=4, scale=scale).fit(data)
    assert model.predict(data) == pytest.approx(pcr.predict(x), abs=1e-7)
    assert model.explained()["predictors"].to_numpy() == pytest.approx(pca.explained_variance_ratio_.cumsum())
    assert model.statistics()["r2"] == pytest.approx(pcr.score(x, y))
    pls = PLSRegression(4, scale=scale).fit(x[:, :-1], y).predict(x[:, :-1])
    assert fw.PLS(components=4, scale=scale).fit(x, y).predict(x) == pytest.approx(pls, abs=1e-7)


@both
def test_all_components_give_least_squares(kind):
    data, formula = mixed(0).with_columns(twin=pl.col("a") + pl.col("b")), "y ~ a + b + c + f * g"
    with pytest.warns(fw.FitwellWarning, match="full least-squares fit"):
        model = kind(formula + " + twin", components=30, weights="w", offset="years").fit(data)
    assert model.predict(data) == pytest.approx(fw.GLM(formula, weights="w", offset="years").fit(data).predict(data))
    assert model.coefficients()["p_value"].is_null().all()


@both
@pytest.mark.parametrize("width", [5, 25])
def test_a_weight_of_two_is_a_repeated_row(kind, width):
    data = noise(20, width)
    weighted = kind("y ~ .", components=3, weights="w").fit(data.with_columns(w=1 + pl.int_range(20) // 10))
    repeated = kind("y ~ .", components=3).fit(pl.concat([data, data[10:]]))
    assert weighted.predict(data) == pytest.approx(repeated.predict(data))


@both
def test_cross_validation_counts_the_hidden_factors(kind):
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((150, 2)) * [3, 1]
    x, y = hidden @ rng.standard_normal((2, 20)) + rng.normal(0, 0.1, (150, 20)), hidden[:, 1] + rng.normal(0, 0.3, 150)
    model = kind(rule="1se", folds=5).fit(x, y)
    assert model.components_ == 2
    assert "2 components on 150 rows" in model.summary()
    assert model.cv().filter("chosen")["loss"][0] == pytest.approx(0.09, rel=0.3)


@both
def test_a_constant_target_or_no_predictor_gives_the_mean(kind):
    data = noise(30, 3)
    assert kind("y ~ .", folds=3).fit(data.with_columns(y=2.0)).predict(data) == pytest.approx(2)
    assert kind("y ~ 1", folds=3).fit(data).predict(data) == pytest.approx(data["y"].mean())


@pytest.mark.parametrize(
    ("options", "words"),
    [({"family": "poisson"}, "least squares"), ({"components": 1.5}, "whole"), ({"formula": "y ~ 0 + a"}, "intercept")],
)
def test_refusals(options, words):
    with pytest.raises(fw.FitwellError, match=words):
        fw.PLS(**{"formula": "y ~ a + b"} | options).fit(mixed(0, "poisson"))
