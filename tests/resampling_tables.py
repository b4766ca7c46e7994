"""Small simulated tables with a known truth."""

import numpy as np
import polars as pl


def linear(rows=120, seed=0):
    """y = 1 + 2x + 0.5 [g = b] + noise of variance 1. `z` has no effect."""
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=rows), rng.normal(size=rows), rng.choice(["a", "b", "c"], rows)
    y = 1 + 2 * x + 0.5 * (g == "b") + rng.normal(size=rows)
    return pl.DataFrame({"x": x, "z": z, "g": g, "w": rng.uniform(0.5, 2, rows), "y": y})


def counts(rows=400, seed=0):
    data, rng = linear(rows, seed), np.random.default_rng([seed, 1])
    return data.with_columns(y=rng.poisson(data["w"].to_numpy() * np.exp(0.2 + 0.4 * data["x"].to_numpy())))


def clustered(groups=40, size=8, seed=0):
    """`x` and most of y are constant within a firm, and have nothing to do with each other."""
    rng, firm = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    y = rng.normal(size=groups)[firm] + 0.3 * rng.normal(size=len(firm))
    return pl.DataFrame({"firm": firm, "x": rng.normal(size=groups)[firm], "y": y})


def with_lone_level(data, row=0):
    return data.with_columns(g=pl.when(pl.int_range(pl.len()) == row).then(pl.lit("lone")).otherwise("g"))
