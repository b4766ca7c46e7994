"""The readable model's intervals and false interactions, on simulated tables whose truth is additive."""

import numpy as np
import polars as pl
from race import report
from scipy.special import expit

import fitwell as fw

STUDIES = 100
CASES = [("gaussian", 500), ("gaussian", 5000), ("poisson", 30_000), ("binomial", 5000), ("gamma", 3000)]


def simulated(family, rows, rng):
    """A curve, a skewed number that goes with a flag, a step, eight levels, and three columns of noise."""
    levels = rng.normal(0, 0.25, 8)
    shared = rng.normal(size=rows)
    truths = {
        "age": (rng.integers(18, 80, rows), lambda age: 0.7 * np.exp((18 - age) / 10) - 0.004 * age),
        "size": (np.exp(0.24 * shared + 0.32 * rng.normal(size=rows)), lambda size: 0.5 * np.log(size)),
        "score": (rng.uniform(0, 10, rows), lambda score: 0.3 * (score >= 6)),
        "region": (rng.integers(0, 8, rows), lambda region: levels[region]),
        "flag": ((rng.random(rows) < 0.3 + 0.2 * (shared > 0)).astype(int), lambda flag: 0.2 * flag),
    }
    eta = sum(truth(values) for values, truth in truths.values())
    draws = {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "poisson": lambda: rng.poisson(np.exp(eta - 1)),
        "binomial": lambda: rng.binomial(1, expit(eta - 0.5)),
        "gamma": lambda: rng.exponential(np.exp(eta)),
    }
    noise = {"a": rng.normal(size=rows), "b": rng.choice(list("pqrs"), rows), "c": rng.integers(0, 5, rows)}
    table = pl.DataFrame({name: values for name, (values, _) in truths.items()} | noise | {"y": draws[family]()})
    return table.with_columns(pl.format("r{}", "region").alias("region")), truths


def covered(table, frame, values, truth):
    """Whether each line but the base holds its true effect: at a point, or else the mean over the line's rows."""
    (dimension,) = table.dimensions
    line = dimension.nearest(frame)
    true = (
        truth(np.array(dimension.points)) if dimension.points else np.bincount(line, truth(values)) / np.bincount(line)
    )
    true = true - true[table.reference]
    return np.delete((table.low <= true) & (true <= table.high), table.reference)


if __name__ == "__main__":
    for family, rows in CASES:
        hits = []
        crossed = 0
        for seed in range(STUDIES):
            frame, truths = simulated(family, rows, np.random.default_rng(seed))
            model = fw.Readable("y ~ .", family=family, link="log" if family == "gamma" else None).fit(frame)
            tables = model.tables(frame).tables
            crossed += any(len(table.dimensions) > 1 for table in tables)
            hits += [covered(table, frame, *truths[table.name]) for table in tables if table.name in truths]
        share = np.concatenate(hits).mean()
        figure = f"intervals cover {share:.1%}, and {crossed} of {STUDIES} show an interaction"
        report(f"{family}, {rows:,} rows", figure, 0.9 <= share <= 0.98 and crossed <= STUDIES / 10)
