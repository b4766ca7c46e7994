"""Simulated rows with a known mean, for the tests of trees."""

import numpy as np
import polars as pl


def simulated(rows, family="poisson", seed=0):
    """`x` (a tenth missing) and the level of `g` move the mean, `noise` does not, and `years` is an exposure."""
    rng = np.random.default_rng(seed)
    x, level, years = rng.normal(size=rows), rng.integers(6, size=rows), rng.uniform(0.2, 2, rows)
    x[rng.random(rows) < 0.1] = np.nan
    eta = np.where(np.isnan(x), 0.9, 0.7 * (x > 0)) + 0.8 * (level % 2) - 1
    mu = np.exp(eta)
    y = {
        "gaussian": lambda: eta + 3 + rng.normal(0, 0.5, rows),
        "poisson": lambda: rng.poisson(years * mu),
        "negative_binomial": lambda: rng.poisson(years * mu * rng.gamma(2, 0.5, rows)),
        "binomial": lambda: rng.poisson(years * mu) > 0,
        "gamma": lambda: rng.gamma(3, mu / 3),
        "inverse_gaussian": lambda: rng.wald(mu, 4),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(years * mu), 0.5),
        "multinomial": lambda: np.array(["a", "b", "c"])[np.digitize(eta + rng.normal(0, 0.5, rows), [-0.5, 0.3])],
    }[family]()
    columns = {"x": x, "g": [f"g{k}" for k in level], "noise": rng.normal(size=rows), "years": years}
    return pl.DataFrame(columns | {"y": y, "rate": mu})
