"""Stepwise selection beside a loop over glum, and best subset beside R's leaps, on one thread.

python benchmarks/selection.py [ROWS]
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from race import LEVELS, NUMBERS, correlated, one_thread, policies, race, report, timed

TERMS = [*LEVELS, *NUMBERS]
LEAPS = """
d <- read.csv(commandArgs(TRUE)[1])
library(leaps)
times <- numeric(3)
for (i in 1:3) times[i] <- sum(system.time(fit <- regsubsets(y ~ ., d, nvmax = ncol(d) - 1))[1:2])
cat(sprintf("%.17g", c(min(times), summary(fit)$rss)))
"""


def loop_over_glum(frame, family):
    """What a user would write: at each step, refit with every term added or dropped, and take the best AIC."""
    import numpy as np
    import tabmat
    from glum import GeneralizedLinearRegressor
    from scipy import stats

    y, offset = frame["y"].to_numpy(), np.log(frame["years"].to_numpy()) * (family == "poisson")

    def aic(terms):
        mu, width = np.exp(offset) * y.sum() / np.exp(offset).sum(), 0
        model = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-8)
        if terms:
            x = tabmat.from_df(frame[sorted(terms)], drop_first=True)
            mu, width = model.fit(x, y, offset=offset).predict(x, offset=offset), x.shape[1]
        deviance = model.family_instance.deviance(y, mu)
        if family == "gamma":
            deviance = -2 * stats.gamma.logpdf(y, len(y) / deviance, scale=mu * deviance / len(y)).sum()
        return deviance + 2 * width

    terms = frozenset()
    score = aic(terms)
    while (step := min((aic(terms ^ {term}), term) for term in TERMS))[0] < score:
        score, terms = step[0], terms ^ {step[1]}
    return terms


def same_terms(ours, peer):
    assert set(ours) == peer, f"selected {sorted(ours)}, and the peer {sorted(peer)}"


def stepwise(rows, family):
    import pandas as pd

    import fitwell as fw

    data = policies(rows, family)
    frame = pd.DataFrame(data.to_dict(as_series=False)).astype(dict.fromkeys(LEVELS, "category"))
    model = fw.Stepwise("y ~ " + " + ".join(TERMS), family=family, exposure="years" if family == "poisson" else None)
    peer = partial(loop_over_glum, frame, family)
    race(f"stepwise, {family}, {rows:,} rows", lambda: model.fit(data).selected_, peer, 30, same_terms)


def best_subset(name, data):
    import numpy as np

    import fitwell as fw

    name = f"best subset, {name}, {len(data):,} by {data.width - 1}"
    if not (rscript := shutil.which("Rscript")):
        report(name, "not run, as Rscript (with leaps) is not on PATH", False)
        return
    with tempfile.TemporaryDirectory() as folder:
        data.write_csv(path := Path(folder) / "data.csv")
        output = subprocess.run([rscript, "-e", LEAPS, path], capture_output=True, text=True, check=True).stdout
    peer_time, *rss = map(float, output.split())
    model = fw.BestSubset("y ~ .").fit(data)  # compiles the kernels
    our_time, table = timed(lambda: model.fit(data).subsets())
    np.testing.assert_allclose(table["rss"][1:], [rss[size - 1] for size in table["size"][1:]], rtol=1e-9)
    figure = f"{peer_time / our_time:.1f}x (goal 1x): {our_time:.3f} s against {peer_time:.3f} s"
    report(name, figure, our_time <= peer_time)


def main(rows):
    import numpy as np

    for family in ("poisson", "binomial", "gamma"):
        stepwise(rows, family)
    data = correlated(5000, 35)
    best_subset("seven true terms", data)
    best_subset("pure noise", data.with_columns(y=np.random.default_rng(1).standard_normal(len(data))))


if __name__ == "__main__":
    one_thread()
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 160_000)
