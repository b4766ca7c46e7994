"""Streamed fits and studies at two sizes, and the traffic of a step on Dask.

    python benchmarks/scale.py [--rows 5000000] [--times 10] [--skip-study]

The tables and the spilled blocks go to the temporary folder, which needs about 1 kB for each row of the larger study.
"""

import argparse
import tempfile
from pathlib import Path

from processes import in_process, write_policies
from race import LEVELS, NUMBERS, policies, report

FORMULA = "y ~ " + " + ".join([*LEVELS, *NUMBERS])
TASK = {"family": "poisson", "exposure": "years"}


def fit(folder, memory):
    import fitwell as fw

    with fw.resources(memory=memory):
        fw.GLM(FORMULA, **TASK).fit(folder)


def study(folder, memory):
    import fitwell as fw

    with tempfile.TemporaryDirectory() as out:
        fw.study(folder, "y", out=out, effort="quick", memory=memory, **TASK)


def warm_up():
    import fitwell as fw

    fw.GLM(FORMULA, **TASK).fit(policies(20_000))


def growth(name, job, folders, memory):
    (small, few), (large, many) = ((rows, in_process(job, folder, memory, first=warm_up)) for rows, folder in folders)
    ratio = (many.seconds / large) / (few.seconds / small)
    figure = (
        f"{few.seconds:.1f} s for {small:,} rows, {many.seconds:.1f} s for {large:,}: {ratio:.2f}x a row (goal 1.2x)"
    )
    report(f"{name}, time", figure, ratio <= 1.2)
    figure = f"{few.peak:.2f} GB, then {many.peak:.2f} GB: {many.peak / few.peak:.2f}x (goal 1.3x)"
    report(f"{name}, peak memory", figure, many.peak <= 1.3 * few.peak)
    return few


def traffic(folder, rows):
    """All that crosses the loopback interface in one Newton step, Dask's own messages included."""
    import numpy as np
    import psutil
    from distributed import LocalCluster

    import fitwell as fw
    from fitwell.engine.problem import Problem

    def sent():
        return sum(one.bytes_sent for name, one in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, fw.resources(scheduler=cluster.scheduler_address):
        training = fw.GLM(FORMULA, **TASK).training(folder)
        problem, steps = Problem.of(training.blocks(training.design())), []
        for _ in range(6):
            before = sent()
            problem.sums(training.task.family, np.zeros(width := problem.layout.width))
            steps.append(sent() - before)
        parts = len(problem.matrices.parts)
    each, sums = np.median(steps) / parts, 8 * (width**2 + width + 2)
    figure = (
        f"{each / 1e3:.0f} kB a part for {width} coefficients, {each / sums:.1f}x the sums themselves (goal 3x); "
        f"{each * parts / rows:.2f} GB a step for a billion rows"
    )
    report("Dask traffic", figure, each <= 3 * sums)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--times", type=int, default=10, help="how many times larger the second table is")
    parser.add_argument("--skip-study", action="store_true")
    asked = parser.parse_args()
    memory = 400 * asked.rows  # so that even the smaller table is streamed
    with tempfile.TemporaryDirectory() as scratch:
        sizes = asked.rows, asked.rows * asked.times
        folders = [(rows, in_process(write_policies, Path(scratch, str(rows)), rows).result) for rows in sizes]
        streamed = growth("GLM", fit, folders, memory)
        held = in_process(fit, folders[0][1], "1TB", first=warm_up)
        ratio = streamed.seconds / held.seconds
        figure = f"{ratio:.1f}x (goal 3x): {streamed.seconds:.1f} s against {held.seconds:.1f} s, reading included"
        report("GLM, streamed against in memory", figure, ratio <= 3)
        traffic(folders[0][1], asked.rows)
        if not asked.skip_study:
            growth("study", study, folders, memory)


if __name__ == "__main__":
    main()
