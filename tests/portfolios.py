"""Simulated rows of any family with a known truth, for monitoring and what-ifs."""

from functools import cache

import numpy as np
import polars as pl

import fitwell as fw
from fitwell.api.monitor import profiled

FAMILIES = ("poisson", "gaussian", "binomial", "gamma", "tweedie", "multinomial")


def rows(count, seed, family="poisson", older=0.0, extra=lambda age, region: 0.0):
    """`extra` adds to the true linear predictor. `tenure` goes with age, and has no effect of its own."""
    rng = np.random.default_rng(seed)
    age, place = rng.normal(45, 12, count).round() + older, rng.choice(4, count, p=[0.5, 0.3, 0.17, 0.03])
    region = np.array(["east", "north", "south", "west"])[place]
    years = rng.uniform(0.1, 1, count)
    eta = -0.02 * (age - 45) + 0.2 * place + extra(age, region)
    if family == "multinomial":
        scores = np.column_stack([0 * eta, eta, -eta - 0.5]) + rng.gumbel(size=(count, 3))
        y = np.array(["a", "b", "c"])[scores.argmax(axis=1)]
    else:
        y = {
            "poisson": lambda: rng.poisson(years * np.exp(eta - 1)),
            "gaussian": lambda: rng.normal(eta, 0.5),
            "binomial": lambda: np.where(rng.logistic(eta - 1) > 0, "yes", "no"),
            "gamma": lambda: rng.gamma(0.7, 1000 * np.exp(eta)),
            "tweedie": lambda: rng.gamma(rng.poisson(0.1 * np.exp(eta)) * 0.8, 1000),
        }[family]()
    tenure = 0.8 * (age - older) + rng.normal(0, 6, count)
    return pl.DataFrame({"age": age, "region": region, "tenure": tenure, "years": years, "y": y})


@cache
def estimator(family="poisson", count=20_000):
    exposure = "years" if family == "poisson" else None
    return fw.GLM("y ~ age + region + tenure", family=family, exposure=exposure).fit(rows(count, 1000, family))


@cache
def model(family="poisson", count=20_000):
    return profiled(estimator(family, count), rows(count, 1000, family))
