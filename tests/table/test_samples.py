import numpy as np
import polars as pl
import pytest

from fitwell.table.samples import has_distinct, sampled
from fitwell.table.source import ROW, Local, collect

FRAME = pl.DataFrame({"owner": np.arange(20_000) // 4}).with_row_index(ROW, offset=1)


def cut(size):
    return Local(list(FRAME.iter_slices(size)))


@pytest.mark.parametrize("by", [ROW, "owner"])
def test_a_sample_has_about_its_size_however_the_rows_are_cut(by):
    some = collect(sampled(cut(777), 4000, 3, by))
    assert len(some) == pytest.approx(4000, rel=0.1)
    assert some.equals(collect(sampled(cut(20_000), 4000, 3, by)))
    assert not some.equals(collect(sampled(cut(777), 4000, 4, by)))
    assert (some["owner"].unique_counts() == 4).all() == (by == "owner")


def test_distinct_values_are_counted_across_blocks():
    assert has_distinct(cut(999), "owner", 5000)
    assert not has_distinct(cut(999), "owner", 5001)
