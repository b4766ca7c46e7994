"""Scoring Parquet to Parquet with a linear model, beside a copy of the same rows through Polars.

python benchmarks/scoring.py [--rows 10000000]
"""

import argparse
import tempfile
from pathlib import Path

from processes import in_process, write_policies
from race import LEVELS, NUMBERS, policies, report


def train(path):
    """The model has a profile, as a study's do, so that every row is checked for flags."""
    import fitwell as fw
    from fitwell.api.monitor import profiled
    from fitwell.fitted.store import save_model

    rows, formula = policies(50_000), "y ~ " + " + ".join([*LEVELS, *NUMBERS])
    save_model(profiled(fw.GLM(formula, family="poisson", exposure="years").fit(rows).model, rows), path)


def imports():
    import fitwell.deploy.scoring
    import fitwell.fitted.store  # noqa: F401


def copy(folder, out):
    import polars as pl

    pl.scan_parquet(folder).sink_parquet(out)


def score(model, folder, out):
    import polars as pl

    from fitwell.deploy.scoring import score_blocks
    from fitwell.fitted.store import load_model
    from fitwell.table.writing.write import write_table

    write_table(score_blocks(load_model(model), folder), out)
    return pl.scan_parquet(out).select(pl.len()).collect().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        model, out = Path(scratch, "model.json"), Path(scratch, "out.parquet")
        in_process(train, model)
        whole, half = (in_process(write_policies, Path(scratch, str(n)), n).result for n in (rows, rows // 2))
        peer = min((in_process(copy, whole, out, first=imports) for _ in range(3)), key=lambda run: run.seconds)
        ours = min((in_process(score, model, whole, out, first=imports) for _ in range(3)), key=lambda run: run.seconds)
        fewer = in_process(score, model, half, out, first=imports)
    assert ours.result == rows
    ratio = ours.seconds / peer.seconds
    figure = f"{ratio:.1f}x a copy (goal 3x): {ours.seconds:.2f} s against {peer.seconds:.2f} s"
    report(f"scoring {rows:,} rows", figure, ratio <= 3)
    figure = f"{fewer.peak:.2f} GB for half the rows, and {ours.peak:.2f} GB for all (goal 1.3x)"
    report("scoring, peak memory", figure, ours.peak <= 1.3 * fewer.peak)


if __name__ == "__main__":
    main()
