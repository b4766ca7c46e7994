import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.families import FAMILIES
from fitwell.table.source import Local

PAIRS = [
    (name, link) for name, kind in FAMILIES.items() for link in kind.links if name not in ("multinomial", "ordinal")
]


def simulated(name, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.uniform(-1, 1, rows), rng.integers(0, 3, rows)
    mu = 0.4 + 0.1 * x + 0.05 * g
    if name == "binomial":
        y = rng.random(rows) < mu
    elif name == "quasibinomial":
        y = rng.beta(6 * mu, 6 * (1 - mu))
    elif name in ("gaussian", "gamma", "inverse_gaussian"):
        y = rng.gamma(6, mu / 6)
    else:
        y = rng.poisson(rng.gamma(2, 5 * mu))
    return pl.DataFrame({"y": y.astype(float), "x": x, "g": g.astype(str), "w": rng.integers(1, 4, rows)})


def estimates(model):
    return model.coefficients()["estimate"].to_numpy()


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_the_score_is_zero_and_a_weight_is_a_repeated_row(name, link):
    data = simulated(name)
    model = fw.GLM("y ~ x + g", family=name, link=link, weights="w").fit(data)
    family, mu = model.model.task.family, model.predict(data)
    score = data["w"].to_numpy() * (data["y"].to_numpy() - mu) * family.slope(family.eta(mu)) / family.variance(mu)
    np.testing.assert_allclose(score @ model.linear.design.matrix(data) / np.abs(score).sum(), 0, atol=1e-8)
    repeated = fw.GLM("y ~ x + g", family=name, link=link).fit(data[np.repeat(np.arange(400), data["w"])])
    np.testing.assert_allclose(estimates(repeated), estimates(model), rtol=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "poisson", "gamma", "binomial"])
@pytest.mark.parametrize("formula", ["y ~ bs(x, df=5) + g", "y ~ g + x + I(x + x**2 / 1e6)"], ids=["cholesky", "qr"])
def test_neither_blocks_nor_threads_change_the_fit(name, formula, monkeypatch):
    model = fw.GLM(formula, family=name)
    whole = model.training(simulated(name))
    pieces = whole.with_rows(Local([whole.frame()[a:b] for a, b in [(0, 0), (0, 3), (3, 250), (250, 400)]]))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    serial = model.refit(pieces).coefficients()
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert model.refit(pieces).coefficients().equals(serial)
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose(serial[column], model.refit(whole).coefficients()[column], rtol=1e-6)


def test_an_ill_conditioned_polynomial_is_recovered():
    x = np.arange(21.0)
    data = pl.DataFrame({"x": x, "y": sum(x**k for k in range(8))})
    np.testing.assert_allclose(estimates(fw.GLM("y ~ poly(x, 7, raw=True)").fit(data)), 1, rtol=1e-7)


@pytest.mark.parametrize("name", ["gaussian", "gamma", "tweedie", "quasipoisson"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_targets_unit_changes_only_the_intercept(name, unit):
    data, model = simulated(name), fw.GLM("y ~ x + g", family=name, link="log")
    usual = estimates(model.fit(data))
    np.testing.assert_allclose(estimates(model.fit(data.with_columns(pl.col("y") * unit)))[1:], usual[1:], rtol=1e-7)


def test_a_ridge_is_the_closed_form():
    data = simulated("gaussian", rows=30)
    model = fw.GLM("y ~ x + g", ridge=2).fit(data)
    x, penalty = model.linear.design.matrix(data), 2 * np.diag([0, data["x"].var(), 1, 1])
    np.testing.assert_allclose(estimates(model), np.linalg.solve(x.T @ x + penalty, x.T @ data["y"].to_numpy()))


def test_a_link_whose_steps_overshoot_still_converges():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2, 40))
        data = pl.DataFrame({"a": x[0], "b": x[1], "y": (x[0] + rng.logistic(size=40) > 0).astype(int)})
        assert fw.GLM("y ~ a + b", family="binomial", link="cauchit").fit(data).statistics()["converged"]
