"""Ordinal regression beside statsmodels and R's polr, and how often a study's intervals hold totals of counts.

    python benchmarks/outcomes.py [ordinal] [coverage]

The race with R needs `Rscript`, on the PATH or named by $RSCRIPT, and is skipped without it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from race import one_thread, report, timed

one_thread()

import numpy as np  # noqa: E402
import polars as pl  # noqa: E402

import fitwell as fw  # noqa: E402

FORMULA = "grade ~ a + b + c + d + region + cover"
GOAL = 2
IN_R = f"""
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
d$grade <- factor(d$grade)
cat(sum(system.time(m <- MASS::polr({FORMULA}, d, Hess = TRUE))[1:2]), coef(m))
"""
STUDIES = 20  # for each kind of counts
TRAINING_ROWS = 4000
OUTCOMES = 500  # drawn for each table of new rows
SETTINGS = {
    "500 rows": (500, True),
    "their healthy": (500, ~pl.col("ill")),
    "their ill": (500, pl.col("ill")),
    "4,000 rows": (TRAINING_ROWS, True),
}


def grades(rows):
    """Five ordered classes, and ten effects."""
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((4, rows))
    region = rng.integers(5, size=rows)
    cover = rng.integers(3, size=rows)
    eta = np.array([0.5, -0.3, 0.1, 0]) @ numbers + 0.2 * region - 0.3 * cover
    factors = {"region": np.array(list("vwxyz"))[region], "cover": np.array(list("pqr"))[cover]}
    grade = np.digitize(eta + rng.logistic(size=rows), [-2, -0.5, 0.5, 2])
    return pl.DataFrame(dict(zip("abcd", numbers, strict=True)) | factors | {"grade": grade})


def in_statsmodels(data):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    x = data.drop("grade").to_dummies(["region", "cover"]).drop("region_v", "cover_p").to_numpy()
    model = OrderedModel(data["grade"].to_numpy(), x, distr="logit")
    seconds, fit = timed(lambda: model.fit(method="lbfgs", disp=False))
    return seconds, fit.params[: x.shape[1]]


def in_r(data):
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.write_csv(path := Path(folder, "rows.csv"))
        done = subprocess.run([rscript, "-e", IN_R, path], capture_output=True, text=True, check=True)
    seconds, *effects = map(float, done.stdout.split())
    return seconds, effects


def ordinal():
    data = grades(1_000_000)
    ours, table = timed(lambda: fw.GLM(FORMULA, family="ordinal").fit(data).coefficients())
    for name, peer in (("statsmodels", in_statsmodels), ("polr", in_r)):
        if result := peer(data):
            seconds, effects = result
            np.testing.assert_allclose(table["estimate"][: len(effects)], effects, atol=1e-3)
            figure = f"{seconds / ours:.0f}x (goal {GOAL}x): {ours:.2f} s against {seconds:.1f} s"
            report(f"ordinal, 1M rows, against {name}", figure, seconds / ours >= GOAL)


COUNTS = {
    "negative binomial": lambda rng, mean: rng.poisson(rng.gamma(1, mean)),
    "five times Poisson": lambda rng, mean: rng.poisson(rng.gamma(mean / 4, 4)),
    "zero-inflated": lambda rng, mean: rng.poisson(2 * mean) * (rng.random(len(mean)) < 0.5),
}


def patients(rng, rows):
    return pl.DataFrame({"age": rng.uniform(20, 80, rows), "ill": rng.random(rows) < 0.3})


def true_mean(rows):
    return np.exp(rows["age"].to_numpy() / 50 - 0.5) * np.where(rows["ill"], 5, 1)


def covered(rng, draw):
    """For one study, the shares of 95% intervals that hold the totals of new rows, in each of the `SETTINGS`."""
    data = patients(rng, TRAINING_ROWS)
    with tempfile.TemporaryDirectory() as folder:
        fw.study(
            data.with_columns(visits=draw(rng, true_mean(data))), "visits", out=folder, effort="quick", test_size=0
        )
        model = fw.load(folder)
    for rows, condition in SETTINGS.values():
        new = patients(rng, rows).filter(condition)
        (bounds,) = fw.whatif(model, new, "age += 0").totals().to_dicts()
        totals = np.array([draw(rng, true_mean(new)).sum() for _ in range(OUTCOMES)])
        yield np.mean((bounds["outcome_low"] <= totals) & (totals <= bounds["outcome_high"]))


def coverage():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    for name, draw in COUNTS.items():
        shares = np.mean([list(covered(rng, draw)) for _ in range(STUDIES)], axis=0)
        figure = ", ".join(f"{setting}: {share:.1%}" for setting, share in zip(SETTINGS, shares, strict=True))
        report(f"95% intervals, {name}", figure, ((shares >= 0.92) & (shares <= 0.98)).all())


if __name__ == "__main__":
    for part in (ordinal, coverage):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
