"""Reading a clean CSV, against Polars on the same file. The target is at most twice Polars' time.

Run: python benchmarks/reading.py [ROWS]
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import polars as pl

import fitwell as fw

TARGET = 2.0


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


def seconds(read: Callable[[], pl.DataFrame]) -> float:
    return min(repeat(read, number=1, repeat=5))


def main(rows: int) -> int:
    table = policies(rows)
    with TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder) / "policies.csv")
        assert fw.read(path).equals(table)
        ours = seconds(lambda: fw.read(path))
        # Polars is asked for the same result, dates included.
        theirs = seconds(lambda: pl.read_csv(path, try_parse_dates=True))
    print(f"{rows:,} rows: {ours:.3f} s, Polars {theirs:.3f} s, ratio {ours / theirs:.2f} (target at most {TARGET:g})")
    return int(ours > TARGET * theirs)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000))
