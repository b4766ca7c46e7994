"""fw.Cox beside R's coxph and lifelines on a million rows.

    python benchmarks/survival.py

R needs `Rscript`, with survival, on the PATH or named by $RSCRIPT. lifelines needs pandas 2, so it runs in the Python
that $LIFELINES_PYTHON names, or else in this one. A race without its peer is skipped.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from race import one_thread, report, timed

ROWS = 1_000_000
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


PARTS = {"races": races}

if __name__ == "__main__":
    one_thread()
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
