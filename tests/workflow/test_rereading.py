"""A folder's seal outlives a better reading of the same table."""

from types import SimpleNamespace

import numpy as np
import polars as pl

from fitwell.table.source import ROW, collect
from fitwell.workflow.options import read_options
from fitwell.workflow.rereading import set_up_under_seal


def test_a_seal_that_was_keyed_on_text_keeps_its_rows(tmp_path):
    rng = np.random.default_rng(0)
    clock = [f"{hour:02}:30" for hour in rng.integers(0, 24, 200)]
    path = tmp_path / "a.csv"
    pl.DataFrame({"clock": clock, "x": rng.normal(size=200), "y": rng.normal(size=200)}).write_csv(path)
    first, _ = set_up_under_seal(path, read_options({"target": "y", "text": "clock"}, None), None, np.zeros(0))
    earlier = SimpleNamespace(seal=first.sealed.seal, findings=first.findings, test=SimpleNamespace(spent=False))
    again, options = set_up_under_seal(path, read_options({"target": "y"}, None), earlier, first.sealed.sealed_keys)
    assert collect(again.sealed.test)[ROW].equals(collect(first.sealed.test)[ROW])
    assert options.reading.text == "clock"
    assert {"kept-text", "seal-broken"} & {finding.code for finding in again.findings} == {"kept-text"}
