"""95% intervals cover about 95%. Fits are costly beside rows, so each has many independent slopes."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import fitwell as fw

SLOPES = [f"x{j}" for j in range(10)]


def tweedie(rng, mu, power=1.5, dispersion=2):
    shape, events = (2 - power) / (power - 1), rng.poisson(mu ** (2 - power) / (dispersion * (2 - power)))
    return rng.gamma(events * shape, dispersion * (power - 1) * mu ** (power - 1))


DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "quasipoisson": lambda rng, eta: rng.negative_binomial(np.exp(eta) / 2, 1 / 3),
    "negative_binomial": lambda rng, eta: rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
    "inverse_gaussian": lambda rng, eta: rng.wald(np.exp(eta), 200),
    "tweedie": lambda rng, eta: tweedie(rng, np.exp(eta)),
}


def coverage(simulate, table=lambda model, data: model.coefficients(), runs=30, **options):
    """The share of intervals that hold the slopes' true value, 0.1. Its standard error is about 0.013."""
    rng, hits = np.random.default_rng(1), []
    for _ in range(runs):
        x, y, more = simulate(rng)
        data = pl.DataFrame(x, SLOPES, orient="row").with_columns(y=y, **more)
        bounds = table(fw.GLM("y ~ " + " + ".join(SLOPES), **options).fit(data), data)[1:]
        hits += list((bounds["conf_low"] < 0.1) & (bounds["conf_high"] > 0.1))
    return np.mean(hits)


def independent(family, rows=400):
    def simulate(rng):
        x = rng.normal(size=(rows, 10))
        return x, DRAWS[family](rng, 0.5 + 0.1 * x.sum(axis=1)), {}

    return simulate


@pytest.mark.parametrize("family", DRAWS)
def test_wald(family):
    assert 0.91 < coverage(independent(family), family=family) < 0.985


def test_profile():
    assert 0.89 < coverage(independent("binomial", 150), lambda m, data: m.profile(data), 15, family="binomial") < 0.99


def unequal(rng):
    x = rng.standard_t(5, size=(400, 10))
    return x, 0.1 * x.sum(axis=1) + rng.normal(size=400) * (x**2).sum(axis=1), {}


def clustered(rng):
    firm = np.arange(800) % 80
    x = rng.normal(size=(80, 10))[firm] + rng.normal(size=(800, 10))
    return x, 0.1 * x.sum(axis=1) + rng.normal(size=80)[firm] + rng.normal(size=800), {"firm": firm}


def serial(rng):
    x = lfilter([1], [1, -0.6], rng.normal(size=(1500, 11)), axis=0)
    return x[:, 1:], 0.1 * x[:, 1:].sum(axis=1) + x[:, 0], {}


@pytest.mark.parametrize(
    ("simulate", "options"), [(unequal, {"cov": "HC3"}), (clustered, {"cluster": "firm"}), (serial, {"lags": 15})]
)
def test_sandwiches_cover_where_classical_errors_do_not(simulate, options):
    assert coverage(simulate) < 0.89 < 0.9 < coverage(simulate, **options) < 0.985


@pytest.mark.parametrize("family", DRAWS)
def test_prediction_intervals(family):
    rng = np.random.default_rng(2)
    x = rng.uniform(size=8000)
    if family == "binomial":
        data, options = pl.DataFrame({"x": x, "y": rng.binomial(400, expit(x)) / 400, "n": 400}), {"weights": "n"}
    else:
        data, options = pl.DataFrame({"x": x, "y": DRAWS[family](rng, 4 + x)}), {}
    bounds = fw.GLM("y ~ x", family=family, **options).fit(data[:4000]).intervals(data[4000:], "prediction")
    assert 0.01 < (data["y"][4000:] < bounds["lower"]).mean() < 0.035
    assert 0.01 < (data["y"][4000:] > bounds["upper"]).mean() < 0.035


@pytest.mark.parametrize("dispersion", [0.005, 5])
def test_tweedie_prediction_intervals_with_many_events_and_with_few(dispersion):
    rng = np.random.default_rng(3)
    data = pl.DataFrame({"y": tweedie(rng, np.ones(20_000), dispersion=dispersion)})
    bounds = fw.GLM("y ~ 1", family="tweedie").fit(data).intervals(data[:1], "prediction")
    np.testing.assert_allclose(bounds.row(0)[1:], np.quantile(data["y"], [0.025, 0.975]), 0.03)


@pytest.mark.filterwarnings("ignore:The instruments")
def test_instruments_cover_where_least_squares_does_not():
    rng, hits = np.random.default_rng(4), []
    for _ in range(100):
        z, u, v, e = rng.normal(size=(4, 200))
        data = pl.DataFrame({"z": z, "x": z + u + v, "y": (z + u + v) + 2 * u + e})
        hits.append(fw.IV("y ~ x", endogenous="x", instruments="z").fit(data).wald("x = 1").p_value > 0.05)
    assert 0.89 < np.mean(hits) < 1
    assert fw.GLM("y ~ x").fit(data).wald("x = 1").p_value < 1e-6
