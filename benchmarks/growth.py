"""How a Poisson fit grows with threads and rows, and how quickly the command line starts."""

import os
import subprocess
import sys
import time
import tracemalloc

from race import policies, report, timed
from threadpoolctl import threadpool_limits

import fitwell as fw

MODEL = fw.GLM("y ~ .", family="poisson", exposure="years")


def seconds(data, threads):
    os.environ["OMP_NUM_THREADS"] = str(threads)
    with threadpool_limits(threads):  # BLAS read the variable when it was loaded
        return timed(lambda: MODEL.fit(data), time.perf_counter)[0]


def megabytes(data):
    """The peak of what a fit allocates, which is nearly all NumPy's and numba's arrays."""
    tracemalloc.start()
    MODEL.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def start_up(*arguments):
    return timed(
        lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), time.perf_counter
    )[0]


small, large = policies(10**6), policies(10**7)
MODEL.fit(small)
one, two = map(min, zip(*[(seconds(large, 1), seconds(large, 2)) for _ in range(2)], strict=True))
report(
    "Two threads beside one, 10M rows",
    f"{one / two:.2f}x (goal 1.6x): {two:.2f} s against {one:.2f} s",
    one / two >= 1.6,
)
for name, unit, at_small, at_large in [
    ("Time", "s", seconds(small, 1), one),
    ("Memory", "MB", megabytes(small), megabytes(large)),
]:
    growth = at_large / at_small
    report(
        f"{name} from 1M to 10M rows",
        f"{growth:.1f}x (linear is 10x): {at_small:.2f} to {at_large:.2f} {unit}",
        growth <= 10.5,
    )
ours, polars = start_up("-m", "fitwell", "--help"), start_up("-c", "import polars")
report(
    "fitwell --help beside import polars", f"{ours / polars:.1f}x (goal 3x at most): {ours:.2f} s", ours <= 3 * polars
)
