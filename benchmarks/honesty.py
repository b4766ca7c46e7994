"""Whether the cross-validated loss of `best` holds on fresh rows, and whether any member beats it there.

Each loss is taken less that of the true means on the same rows, which removes most of the noise of a small table.
Figures are in points of skill. Run: python benchmarks/honesty.py [seeds]
"""

import sys
import tempfile
import warnings

import numpy as np
import polars as pl
from scipy.special import expit

import fitwell as fw

ROWS = 1200
FRESH_ROWS = 20_000
TOWN_EFFECTS = np.random.default_rng(0).normal(size=120)


def table(case: str, rows: int, rng: np.random.Generator) -> tuple[pl.DataFrame, np.ndarray, dict]:
    """The rows, their true means, and the study's options."""
    owner = np.arange(rows) // (4 if case == "groups" else 1)
    debt, income = rng.lognormal(0, 0.7, (2, rows))[:, owner]
    town = rng.integers(len(TOWN_EFFECTS), size=rows)[owner]
    frame = pl.DataFrame({"debt": debt, "income": income, "town": town, "make": rng.integers(12, size=rows)})
    frame = frame.with_columns(pl.format("{} {}", pl.lit(name), name).alias(name) for name in ("town", "make"))
    signal = 0.6 * TOWN_EFFECTS[town] + np.sin(3 * np.log(debt / income)) + 0.4 * np.log(debt)
    if case == "noise":
        return frame.with_columns(y=rng.random(rows) < 0.3), np.full(rows, 0.3), {}
    if case == "classes":
        return frame.with_columns(y=rng.random(rows) < expit(1.5 * signal)), expit(1.5 * signal), {}
    if case == "claims":
        years = rng.uniform(0.1, 2, rows)
        mean = years * np.exp(0.6 * signal)
        return frame.with_columns(y=rng.poisson(mean), years=years), mean, {"exposure": "years", "family": "poisson"}
    y = signal + rng.normal(0, 0.7, rows)[owner] + rng.normal(0, 0.3, rows)
    return frame.with_columns(y=y, owner=owner), signal, {"group": "owner"}


def run(case: str, seed: int) -> tuple[float, float]:
    """By how much the reported skill flatters `best`, and by how much the best member beats it on fresh rows."""
    rng = np.random.default_rng(seed)
    train, truth, options = table(case, ROWS, rng)
    fresh, fresh_truth, _ = table(case, FRESH_ROWS, rng)
    with tempfile.TemporaryDirectory() as out:
        study = fw.study(train, "y", out=out, test_size=0, seed=seed, **options)
        means = {model.name: study.predict(fresh, model.name) for model in study.record.models}

    def loss(rows: pl.DataFrame, mean: np.ndarray) -> float:
        return float(study.record.task.family.loss(rows["y"].cast(float).to_numpy(), mean).mean())

    losses = {name: loss(fresh, mean) for name, mean in means.items()}
    reported = study.record.model("best").cv_loss - loss(train, truth)
    real = losses["best"] - loss(fresh, fresh_truth)
    rival = min(value for name, value in losses.items() if name != "best")
    return 100 * (real - reported) / losses["baseline"], 100 * (losses["best"] - rival) / losses["baseline"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", fw.FitwellWarning)
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 4
    for case in ("noise", "classes", "claims", "groups"):
        flattery, behind = np.transpose([run(case, seed) for seed in range(seeds)])
        error = flattery.std(ddof=1) / np.sqrt(seeds)
        print(
            f"{case}: flattered by {flattery.mean():.2f} ± {error:.2f}; "
            f"behind the best member by {behind.mean():.2f}, and at most {behind.max():.2f}",
            flush=True,
        )
