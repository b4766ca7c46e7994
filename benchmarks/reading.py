"""Reading a clean CSV, against Polars on the same file. The target is at most three times Polars' time.

Run: python benchmarks/reading.py [ROWS]
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from timeit import timeit

import numpy as np
import polars as pl
from race import report

import fitwell as fw

TARGET = 3.0


def policies(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "policy": np.arange(rows),
            "start": np.datetime64("2020-01-01") + rng.integers(0, 1500, rows),
            "age": rng.integers(18, 90, rows),
            "region": rng.choice([f"Region {letter}" for letter in "ABCDEFGHIJKL"], rows),
            "fuel": rng.choice(["petrol", "diesel", "electric"], rows),
            "years": rng.uniform(0, 1, rows),
            "value": rng.lognormal(9, 1, rows).round(2),
            "claims": rng.poisson(0.1, rows),
        }
    )


def seconds(*reads: Callable[[], pl.DataFrame]) -> list[float]:
    """Medians of CPU time, with the contenders taking turns so that a busy moment slows both."""
    return np.median(
        [[timeit(read, timer=process_time, number=1) for read in reads] for _ in range(15)], axis=0
    ).tolist()


def race(name: str, table: pl.DataFrame, path: Path, **style: str) -> None:
    table.write_csv(path, **style)
    assert fw.read(path).equals(table)
    # Polars is asked for the same result, dates included.
    ours, theirs = seconds(lambda: fw.read(path), lambda: pl.read_csv(path, try_parse_dates=True))
    report(name, f"{ours / theirs:.2f}x Polars' time (goal {TARGET:g}x): {ours:.2f} s", ours <= TARGET * theirs)


if __name__ == "__main__":
    table = policies(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "policies.csv"
        race("A clean CSV", table, path)
        race("With Windows' line ends", table, path, line_terminator="\r\n")
        race("With all text quoted", table, path, quote_style="non_numeric")
