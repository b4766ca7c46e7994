"""A pruned tree with 10-fold cross-validation, beside R's rpart on the same rows. Needs `Rscript` on the PATH.

python benchmarks/trees.py [ROWS]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from race import LEVELS, NUMBERS, one_thread, policies, report, timed

RPART = """
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1], stringsAsFactors = TRUE)
time <- system.time(fit <- rpart::rpart(
  as.formula(arguments[2]), d, method = arguments[3], cp = as.numeric(arguments[4]),
  xval = 10, maxcompete = 0, maxsurrogate = 0
))
cat(sum(time[1:2]), sum(fit$frame$var == "<leaf>"))
"""
RIGHT = " + ".join([*LEVELS, *NUMBERS])
CP = 0.0002


def main(rows):
    import fitwell as fw

    rscript = shutil.which("Rscript") or sys.exit("Rscript is not on the PATH.")
    for name, simulate, task, left, method in [
        ("Poisson tree", "poisson", {"family": "poisson", "exposure": "years"}, "cbind(years, y)", "poisson"),
        ("regression tree", "gamma", {}, "y", "anova"),
        ("class tree", "binomial", {"family": "binomial"}, "y", "class"),
    ]:
        data, tree = policies(rows, simulate), fw.Tree(f"y ~ {RIGHT}", cp=CP, folds=10, **task)
        tree.fit(data.head(500))  # compiles the kernels
        ours, _ = timed(lambda data=data, tree=tree: tree.fit(data))
        with tempfile.TemporaryDirectory() as folder:
            table, script = Path(folder, "rows.csv"), Path(folder, "rpart.R")
            data.write_csv(table)
            script.write_text(RPART)
            command = [rscript, script, table, f"{left} ~ {RIGHT}", method, str(CP)]
            theirs, leaves = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
        sizes = f"{tree.statistics()['leaves']} leaves against {leaves:.0f}"
        report(name, f"{theirs / ours:.1f}x (goal 1x): {ours:.2f} s against {theirs:.2f} s; {sizes}", ours <= theirs)


if __name__ == "__main__":
    one_thread()
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 160_000)
