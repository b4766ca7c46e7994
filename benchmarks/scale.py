"""Streamed fits and studies at two sizes, and the traffic of a step on Dask.

    python benchmarks/scale.py [--rows 5000000] [--times 10] [--skip-study]

The tables and the spilled blocks go to the temporary folder, which needs about 500 bytes for each row of the larger
study. Each figure is printed as it comes.
"""

import argparse
import tempfile
import time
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

    start = time.perf_counter()

    def progress(step):
        note(f"{time.perf_counter() - start:6.0f} s  {step}")

    with tempfile.TemporaryDirectory() as out:
        fw.study(folder, "y", out=out, effort="quick", memory=memory, progress=progress, **TASK)


def warm_up():
    import fitwell as fw

    fw.GLM(FORMULA, **TASK).fit(policies(20_000))


def note(line):
    print(f"      {line}", flush=True)


def measured(name, job, folder, memory):
    """A fit takes seconds, which one busy moment would spoil, so it is the median of three."""
    runs = sorted(in_process(job, folder, memory, first=warm_up) for _ in range(3 if job is fit else 1))
    run, times = runs[len(runs) // 2], ", ".join(f"{one.seconds:.1f}" for one in runs)
    note(f"{name}, {int(folder.name):,} rows: {times} s, {run.peak:.2f} GB")
    return run


def growth(name, job, folders, memory):
    few, many = (measured(name, job, folder, memory) for folder in folders)
    ratio = (many.seconds / int(folders[1].name)) / (few.seconds / int(folders[0].name))
    report(f"{name}, time for each row", f"{ratio:.2f}x at the larger size (goal 1.2x)", ratio <= 1.2)
    ratio = many.peak / few.peak
    report(f"{name}, peak memory", f"{ratio:.2f}x at the larger size (goal 1.3x)", ratio <= 1.3)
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
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health page would take a fixed port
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
        folders = [in_process(write_policies, Path(scratch, str(rows)), rows).result for rows in sizes]
        streamed = growth("GLM", fit, folders, memory)
        ratio = streamed.seconds / measured("GLM in memory", fit, folders[0], "1TB").seconds
        report("GLM, streamed against in memory", f"{ratio:.1f}x, reading included (goal 3x)", ratio <= 3)
        in_process(traffic, folders[0], asked.rows)  # a child's peak memory starts from its parent's
        if not asked.skip_study:
            growth("study", study, folders, memory)


if __name__ == "__main__":
    main()
