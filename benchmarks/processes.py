"""Running a job in a process of its own, for its peak memory, and tables that are too large to simulate at once."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

from race import policies

_FILE_ROWS = 2**20


class Run(NamedTuple):
    seconds: float
    peak: float  # GB
    result: Any


def in_process(job, *arguments, first=None):
    """`first` runs untimed, for imports and compiling."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measured, job, arguments, first).result()


def _measured(job, arguments, first):
    if first:
        first()
    start = time.perf_counter()
    result = job(*arguments)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Run(seconds, peak / (2**30 if sys.platform == "darwin" else 2**20), result)


def write_policies(folder, rows):
    folder.mkdir()
    for number, start in enumerate(range(0, rows, _FILE_ROWS)):
        policies(min(_FILE_ROWS, rows - start), seed=number).write_parquet(folder / f"part-{number}.parquet")
    return folder
