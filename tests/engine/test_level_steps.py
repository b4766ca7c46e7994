import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.block import Layout
from fitwell.engine import newton
from fitwell.engine.level_steps import exact_by_level


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_a_rare_level_gets_the_logarithm_of_its_ratio(power):
    ratios = np.array([0.4, 2.5])
    step = np.append(0, (ratios - 1) / (2 - power + (power - 1) * ratios))
    corrected = exact_by_level(Layout(True, (), (range(1, 3),)), power, np.diag([1e9, 1, 1]), step)
    np.testing.assert_allclose(corrected, np.append(0, np.log(ratios)), atol=1e-7)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_the_same_fit_takes_fewer_steps(family, monkeypatch):
    rng = np.random.default_rng(0)
    a, b = rng.choice(4, 5000, p=[0.02, 0.5, 0.4, 0.08]), rng.integers(0, 3, 5000)
    mu = np.exp(np.array([1.5, 0, 0.2, 1])[a] + 0.2 * b)
    y = rng.poisson(mu) if family == "poisson" else rng.gamma(3, mu / 3)
    data = pl.DataFrame({"y": y, "a": a.astype(str), "b": b.astype(str)})
    corrected = fw.GLM("y ~ a + b", family=family, link="log").fit(data).solution_
    monkeypatch.setattr(newton, "exact_by_level", lambda layout, power, gram, step: step)
    plain = fw.GLM("y ~ a + b", family=family, link="log").fit(data).solution_
    np.testing.assert_allclose(corrected.coefficients, plain.coefficients, atol=1e-7)
    assert corrected.steps < plain.steps
