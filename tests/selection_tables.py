"""Small seeded tables for the tests of selection."""

import numpy as np
import polars as pl


def mixed(seed, family="gaussian", rows=None):
    """Correlated and skewed numbers, two factors with thin levels, weights, an exposure, and a target `y`."""
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.integers(40, 200))
    x = rng.standard_normal((rows, 4)) + rng.uniform(0, 2) * rng.standard_normal((rows, 1))
    x[:, 3] = np.exp(x[:, 3] / 2)
    f, g = rng.choice(4, rows, p=[0.5, 0.3, 0.14, 0.06]), rng.integers(0, 2, rows)
    effects = rng.normal(0, rng.choice([0.2, 0.5, 1.0]), 11) * (rng.random(11) < 0.6)
    eta = (x / x.std(axis=0)) @ effects[:4] + effects[4:8][f] + g * (effects[8] + effects[9] * x[:, 0] / 2)
    eta, years = np.clip(eta - eta.mean(), -4, 4), rng.uniform(0.5, 2, rows)
    draw = {
        "gaussian": lambda: eta + rng.standard_normal(rows),
        "binomial": lambda: rng.random(rows) < 1 / (1 + np.exp(0.5 - 2 * eta)),
        "poisson": lambda: rng.poisson(years * np.exp(eta - 0.5)),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
        "inverse_gaussian": lambda: rng.wald(np.exp(eta / 2), 4),
        "tweedie": lambda: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
        "negative_binomial": lambda: rng.poisson(years * rng.gamma(2, np.exp(eta))),
    }
    columns = dict(zip("abcd", x.T, strict=True)) | {"f": np.array(list("pqrs"))[f], "g": np.array(["u", "v"])[g]}
    y = draw[family.removeprefix("quasi")]().astype(float)
    return pl.DataFrame(columns | {"w": rng.integers(1, 4, rows).astype(float), "years": years, "y": y})


def noise(rows, width, seed=0):
    """Columns x0, x1, ... and a target `y` that has nothing to do with them."""
    values = np.random.default_rng(seed).standard_normal((rows, width + 1))
    return pl.DataFrame(values, [*(f"x{j}" for j in range(width)), "y"], orient="row")
