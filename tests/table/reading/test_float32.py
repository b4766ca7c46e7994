import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

from fitwell.table.reading.float32 import widened

RNG = np.random.default_rng(0)
POWERS_OF_TWO = np.arange(255, dtype=np.uint32) << 23  # below which floats lie closer together than above


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(0, 2**32, 200_000, dtype=np.uint32).view(np.float32),
        np.concatenate([POWERS_OF_TWO - 1, POWERS_OF_TWO, POWERS_OF_TWO + 1]).view(np.float32),
        RNG.lognormal(5, 4, 50_000).round(2),
        [0.1, None, float("nan"), -0.0, float("inf"), 1e-45],
        [],
    ],
)
def test_a_float32_widens_to_what_its_text_reads_as(values):
    column = pl.Series("x", values).cast(pl.Float32)
    assert_series_equal(widened(column), column.cast(pl.String).cast(pl.Float64), check_exact=True)
