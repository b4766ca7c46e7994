"""fw.Cox beside R's coxph and lifelines on a million rows; and a study's calibration under heavy censoring.

    python benchmarks/survival.py [races] [calibration]

R needs `Rscript`, with survival, on the PATH or named by $RSCRIPT. lifelines needs pandas 2, so it runs in the Python
that $LIFELINES_PYTHON names, or else in this one. A race without its peer is skipped.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from race import one_thread, report, timed

ROWS = 1_000_000
REPLICATES = 4
TERMS = " + ".join([*(f"x{place}" for place in range(8)), "region", "plan"])
# Each prints its CPU seconds for the fit alone, and then the first coefficient and its error.
IN_R = f"""
library(survival)
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
seconds <- system.time(m <- coxph(Surv(time, event) ~ {TERMS}, d))
cat(sum(seconds[1:2]), coef(m)[1], sqrt(vcov(m)[1, 1]))
"""
IN_LIFELINES = f"""
import sys, time, lifelines, pandas
d = pandas.read_csv(sys.argv[1])
start = time.process_time()
m = lifelines.CoxPHFitter().fit(d, "time", "event", formula="{TERMS}")
print(time.process_time() - start, m.params_["x0"], m.standard_errors_["x0"])
"""


def lives(rows, seed=0):
    """Eight numbers and two factors (20 coefficients), Weibull times, and a third of the rows censored."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(seed)
    x = rng.standard_normal((8, rows))
    region = rng.integers(0, 10, rows)
    plan = rng.integers(0, 4, rows)
    risk = np.exp(np.linspace(0.4, -0.3, 8) @ x + region / 20 - plan / 5)
    ends = 600 * (rng.exponential(size=rows) / risk) ** 0.7
    time = np.minimum(ends, rng.uniform(0, 1800, rows))
    labels = {"region": pl.Series(list("abcdefghij")).gather(region), "plan": pl.Series(list("wxyz")).gather(plan)}
    numbers = {f"x{place}": values for place, values in enumerate(x)}
    return pl.DataFrame(numbers | labels | {"time": time, "event": (time == ends).astype(int)})


def races():
    import numpy as np
    import polars as pl

    import fitwell as fw

    python = os.environ.get("LIFELINES_PYTHON", sys.executable)
    has_lifelines = not subprocess.run([python, "-c", "import lifelines"], capture_output=True).returncode
    peers = {
        "coxph": (shutil.which(os.environ.get("RSCRIPT", "Rscript")), IN_R),
        "lifelines": (python if has_lifelines else None, IN_LIFELINES),
    }
    distinct = lives(ROWS)
    model = fw.Cox(f"time ~ {TERMS}", event="event")
    model.fit(distinct[:1000])  # compiles the kernels
    for kind, data in {"whole days": distinct.with_columns(pl.col("time").ceil()), "distinct times": distinct}.items():
        ours, table = timed(lambda data=data: model.fit(data).coefficients())
        with tempfile.TemporaryDirectory() as folder:
            data.write_csv(rows := Path(folder, "rows.csv"))
            for peer, (program, text) in peers.items():
                if peer == "lifelines" and data is distinct:  # it loops over the times in Python
                    continue
                if program is None:
                    print(f"skip  {peer}: it is not installed")
                    continue
                (script := Path(folder, "script")).write_text(text)
                printed = subprocess.run([program, script, rows], capture_output=True, check=True).stdout
                theirs, *answer = map(float, printed.split())
                np.testing.assert_allclose(table["estimate", "std_error"].row(0), answer, rtol=1e-4)
                figure = f"{theirs / ours:.1f}x (goal 2x): {ours:.2f} s against {theirs:.2f} s"
                report(f"{kind}, against {peer}", figure, theirs >= 2 * ours)


def censored_lives(rows, kind, seed):
    """Weibull times, most of which are censored, and each row's true survival function."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(seed)
    x, z, noise = rng.standard_normal((3, rows))
    plan = rng.integers(0, 3, rows)
    risk = np.exp(0.8 * x + 0.6 * np.abs(z) - 0.5 * (plan == 1)) if kind != "no signal" else np.full(rows, 2.0)
    shape = {"rising hazard": 2.0, "falling hazard": 0.6, "crossing hazards": np.where(plan == 2, 0.6, 1.6)}.get(
        kind, 1.3
    )
    ends = 365 * (rng.exponential(size=rows) / (0.05 * risk)) ** (1 / shape)
    leaves = rng.exponential(400, rows) * (np.exp(-0.6 * x) if kind == "the frail leave" else 1)
    days = np.minimum(ends, np.minimum(leaves, 1000))
    columns = {"x": x, "z": z, "noise": noise, "plan": pl.Series(list("abc")).gather(plan)}
    table = pl.DataFrame(columns | {"days": np.ceil(days), "died": (days == ends).astype(int)})
    return table, lambda time: np.exp(-0.05 * risk * (time / 365) ** shape)


def calibration():
    """Quick studies, whose predictions for new rows are compared with the true chances."""
    import numpy as np

    import fitwell as fw

    for kind in ("rising hazard", "falling hazard", "the frail leave", "crossing hazards", "no signal"):
        ratios = []
        gaps = []
        skills = []
        for seed in range(REPLICATES):
            data, _ = censored_lives(10_000, kind, seed)
            new, survival = censored_lives(20_000, kind, 100 + seed)
            with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
                study = fw.study(data, "days", event="died", horizon=365, effort="quick", out=folder)
                curves = study.load().survival(new, [120, 365])["survival"].to_numpy().reshape(-1, 2)
            truth = 1 - np.c_[survival(120), survival(365)]
            ratios.append((1 - curves).sum(axis=0) / truth.sum(axis=0))
            tenths = np.array_split(np.argsort(curves[:, 1]), 10)
            gaps.append([np.mean(1 - curves[rows, 1] - truth[rows, 1]) for rows in tenths])
            skills.append(study.record.model("best").cv.skill.value)
        early, at_horizon = np.mean(ratios, axis=0)
        worst = np.abs(np.mean(gaps, axis=0)).max()
        figure = (
            f"{1 - data['died'].mean():.0%} censored; predicted / true {at_horizon:.3f} at the horizon and {early:.3f} "
            f"at a third of it; worst tenth off by {100 * worst:.1f} points; skill {np.mean(skills):.2%}"
        )
        report(kind, figure, abs(at_horizon - 1) < 0.05 and worst < 0.03)


PARTS = {"races": races, "calibration": calibration}

if __name__ == "__main__":
    one_thread()
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
