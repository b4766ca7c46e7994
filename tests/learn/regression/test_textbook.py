"""The covariance matrix, a Tweedie likelihood and means after a square root, against closed forms."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fitwell as fw

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
WEIGHT = RNG.uniform(0.5, 2, 300)
DATA = pl.DataFrame({"x": X, "w": WEIGHT, "y": RNG.gamma(RNG.poisson(WEIGHT * np.exp(X / 2)), np.exp(X / 2) / WEIGHT)})


def test_the_covariance_of_least_squares_and_none_for_what_is_aliased():
    with pytest.warns(fw.FitwellWarning, match="aliased"):
        model = fw.GLM("y ~ x + I(2 * x)").fit(DATA)
    x = np.c_[np.ones(300), X]
    assert_allclose(model.covariance()[:2, 1:3], model.statistics()["dispersion"] * np.linalg.inv(x.T @ x))
    assert model.covariance().row(2) == ("I(2 * x)", None, None, None)
    with pytest.raises(fw.FitwellError, match="no valid covariance"):
        fw.GLM("y ~ x", ridge=1).fit(DATA).covariance()


@pytest.mark.parametrize(("power", "parameters"), [(1.2, 3), ("estimate", 4)])
@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
def test_a_tweedie_aic_is_that_of_the_poisson_mixture_of_gammas(power, parameters):
    model = fw.GLM("y ~ x", family="tweedie", power=power, weights="w").fit(DATA)
    p = model.model.task.family.power
    y = DATA["y"].to_numpy()
    mu = model.predict(DATA)
    counts = np.arange(1, 80)[:, None]

    def loss(dispersion):
        rate = WEIGHT * mu ** (2 - p) / (dispersion * (2 - p))
        amounts = stats.gamma(counts * (2 - p) / (p - 1), scale=dispersion * (p - 1) * mu ** (p - 1) / WEIGHT)
        densities = (stats.poisson.pmf(counts, rate) * amounts.pdf(np.where(y > 0, y, 1))).sum(axis=0)
        return -np.log(np.where(y > 0, densities, np.exp(-rate))).sum()

    least = optimize.minimize_scalar(loss, bounds=(0.7, 4)).fun
    assert model.statistics()["aic"] == pytest.approx(2 * least + 2 * parameters, abs=1e-3)


def test_a_square_root_gives_means_on_the_original_scale():
    model = fw.GLM("sqrt(y) ~ x").fit(DATA)
    assert model.predict_mean(DATA).mean() == pytest.approx(DATA["y"].mean())
    weighted = fw.GLM("sqrt(y) ~ x", weights="w").fit(DATA)
    variances = weighted.statistics()["dispersion"] / WEIGHT
    assert_allclose(weighted.predict_mean(DATA), weighted.predict(DATA) ** 2 + variances)
