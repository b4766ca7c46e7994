"""The bands in which a number's experience is drawn."""

import numpy as np
import pytest

from fitwell.workflow.revision.inspection import FineBands

RNG = np.random.default_rng(0)
NUMBERS = {
    "ages": RNG.integers(18, 90, 2000).astype(float),
    "skewed": RNG.lognormal(0, 3, 2000),
    "mostly 0": np.where(RNG.random(2000) < 0.999, 0, 7.0),
    "tiny, with blanks": np.where(RNG.random(2000) < 0.1, np.nan, RNG.normal(0, 1e-7, 2000)),
    "one outlier": np.r_[RNG.normal(50, 10, 1999), 1e9],
}


@pytest.mark.parametrize("name", NUMBERS)
def test_each_row_lies_between_the_edges_of_its_band(name):
    x = NUMBERS[name]
    fine = FineBands.of_numbers(x, False, 32)
    known = ~np.isnan(x)
    edges = np.array(fine.edges)
    band = fine.bands.index
    assert ((edges[band[known]] <= x[known]) & (x[known] <= edges[band[known] + 1])).all()
    assert (band[~known] == len(edges) - 1).all()
    assert len(fine.bands.labels) == band.max() + 1 <= 35
    assert name == "mostly 0" or np.bincount(band).max() < 0.2 * len(x)
