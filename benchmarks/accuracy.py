"""Skill on a held-out quarter of public tables, beside tuned LightGBM and EBM, and the time that each takes.

Times are on the clock, with every core open to each contender. Skill is the share of the mean's loss that is removed.
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from best import held_out_quarter, skills, tuned_lightgbm
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from race import report

import fitwell as fw

TABLES = [  # package, table, target, family, columns left out
    ("ISLR", "Wage", "wage", "gaussian", ["logwage", "region"]),
    ("modeldata", "concrete", "compressive_strength", "gaussian", []),
    ("modeldata", "credit_data", "Status", "binomial", []),
    ("modeldata", "mlc_churn", "churn", "binomial", []),
    ("AER", "NMES1988", "visits", "poisson", []),
    ("Ecdat", "Computers", "price", "gamma", []),
]


def ebm(x, y, family):
    if family == "binomial":
        model = ExplainableBoostingClassifier(n_jobs=-1).fit(x, y)
        return lambda new: model.predict_proba(new)[:, 1]
    objective = "rmse" if family == "gaussian" else f"{family}_deviance"
    return ExplainableBoostingRegressor(objective=objective, n_jobs=-1).fit(x, y).predict


def clocked(run, *arguments, **options):
    start = time.perf_counter()
    return run(*arguments, **options), time.perf_counter() - start


def contest(package, item, target, family, unused, folder):
    x, y, held = held_out_quarter(package, item, target, family, unused)
    train, options = x[~held].assign(y=y[~held]), {"target": "y", "family": family, "test_size": 0}
    study, normal = clocked(fw.study, train, out=folder / item, **options)
    _, quick = clocked(fw.study, train, out=folder / f"{item}-quick", effort="quick", **options)
    glass, peer = clocked(ebm, x[~held], y[~held], family)
    means = {name: study.predict(x[held], name) for name in ("best", "readable")}
    means |= {"LightGBM": tuned_lightgbm(x[~held], y[~held], family)(x[held]), "EBM": glass(x[held])}
    found = skills(means, y, held, family)
    scores = ", ".join(f"{name} {value:.4f}" for name, value in found.items())
    size = study.record.model("readable").size
    print(f"{item}: {scores}; {size}; {normal:.0f} s, quick {quick:.0f} s, EBM {peer:.0f} s", flush=True)
    return [*found.values(), normal, quick, peer]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        results = np.array([contest(*table, Path(scratch)) for table in TABLES])
    (best, readable, boosted, glass), (normal, quick, peer) = results[:, :4].mean(axis=0), results[:, 4:].sum(axis=0)
    report("Mean skill of best", f"{best:.4f} (LightGBM {boosted:.4f}, EBM {glass:.4f})", best > max(boosted, glass))
    report("Mean skill of readable", f"{readable:.4f} (EBM {glass:.4f})", readable >= glass)
    report("Default studies beside EBM", f"{normal / peer:.2f} of its time (goal 1): {normal:.0f} s", normal <= peer)
    report("Quick studies beside EBM", f"{quick / peer:.2f} of its time (goal 0.2): {quick:.0f} s", quick <= peer / 5)
