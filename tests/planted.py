"""Simulated tables whose model is right, or has one known fault."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

import fitwell as fw


def simulated(case, rows, seed):
    """A fit and its table. `case` is a family or "smooth", for a right model, or a check that should fire."""
    rng = np.random.default_rng([seed, rows])
    x, z, noise = rng.normal(size=(3, rows))
    level, years = rng.integers(3, size=rows), rng.uniform(0.1, 1, rows)
    eta = 1 + 0.6 * x - 0.4 * z + 0.3 * level
    columns, options = {}, {}
    counts = {"family": "poisson", "exposure": "years"}
    match case:
        case "gaussian":
            y = eta + noise
        case "poisson":
            y, options = rng.poisson(years * np.exp(eta - 1)), counts
        case "binomial":
            y, options = rng.binomial(1, 1 / (1 + np.exp(2 - eta))), {"family": "binomial"}
        case "gamma":
            y, options = rng.gamma(2, np.exp(eta) / 2), {"family": "gamma"}
        case "ordinal" | "proportional-odds":
            spread = np.exp(1.5 * z) if case == "proportional-odds" else 1
            y = np.digitize(eta + spread * rng.logistic(size=rows), [0, 2.5])
            options = {"family": "ordinal"}
        case "nonlinearity":
            y = eta + 0.5 * x**2 + noise
        case "interaction":
            y = eta + 1.3 * x * (level == 1) + noise
        case "exposure":
            y, options = rng.poisson(years**0.5 * np.exp(eta)), counts
        case "link":
            y = np.exp(eta) + noise
        case "underfitting":
            y = eta + 3 * (np.abs(x) < 0.7) + noise
        case "overfitting":
            columns = {f"n{j}": rng.normal(size=rows) for j in range(50)}
            y = eta * 6 / rows**0.5 + noise
        case "unequal-variance":
            y = eta + np.exp(0.5 * z) * noise
        case "overdispersion":
            y, options = rng.poisson(years * np.exp(eta) * rng.gamma(2, 0.5, rows)), counts
        case "excess-zeros":
            y, options = rng.poisson(years * np.exp(eta + 0.5)) * (rng.random(rows) > 0.25), counts
        case "normality":
            y = eta + rng.exponential(size=rows)
        case "autocorrelation":
            y = eta + lfilter([1], [1, -0.4], noise)
        case "collinearity":
            y, columns = eta + noise, {"twin": x + 0.2 * rng.normal(size=rows)}
        case "smooth" | "basis-size" | "concurvity":
            twin = np.sqrt(years) + rng.normal(0, 0.02, rows) if case == "concurvity" else years + z / 3
            y = eta + 2 * np.sin((40 if case == "basis-size" else 5) * years) + noise
            data = pl.DataFrame({"y": y, "x": x, "years": years, "twin": twin})
            return fw.GAM("y ~ x + s(years) + s(twin)").fit(data), data
        case "outliers":
            y = eta + noise + 8 * (np.arange(rows) % 1000 == 7)
        case "leverage" | "influence":
            x[7] = 2 * rows**0.5
            y = eta + noise if case == "influence" else 1 + 0.6 * x - 0.4 * z + 0.3 * level + noise
    columns |= {"x": x, "z": z, "level": pl.Series(["a", "b", "c"], dtype=pl.Enum(list("abc"))).gather(level)}
    data = pl.DataFrame(columns | {"y": y, "years": years})
    return fw.GLM(f"y ~ {' + '.join(columns)}", **options).fit(data), data
