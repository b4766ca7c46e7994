from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from fitwell.design.band_labels import band_labels, whole_range
from fitwell.design.binning import Bands, quantile_bands
from fitwell.design.rounding import shortened


@pytest.mark.parametrize(
    ("breaks", "options", "labels"),
    [
        ([], {}, ("all",)),
        ([18, 25, 26], {}, ("<18", "18 to <25", "25 to <26", "26+")),
        ([18, 25, 26], {"whole": (0, 90)}, ("<18", "18 to 24", "25", "26+")),
        ([1, 2], {"whole": (0, 2)}, ("0", "1", "2")),
        ([1, 2.5], {"whole": (0, 9)}, ("<1", "1 to <2.5", "2.5+")),
        ([18_262], {"dates": True, "whole": (18_261, 18_262)}, ("<2020-01-01", "2020-01-01+")),
    ],
)
def test_labels(breaks, options, labels):
    assert band_labels(breaks, **options) == labels


def test_only_whole_numbers_have_a_whole_range():
    assert whole_range(np.array([3.0, -1.0])) == (-1, 3)
    assert whole_range(np.array([3.0, 0.5])) is None
    assert whole_range(np.array([])) is None


def test_shortened_values_stay_distinct():
    assert shortened([0.123456, 12_345.0]) == [0.123, 12_345]
    assert shortened([2019.123, 2019.321]) == [2019.1, 2019.3]
    assert shortened([1232.0, 1233.6]) == [1232, 1234]
    assert shortened([1.25, 2.5], dates=True) == [1, 2]
    assert shortened([1.25, 1.5], dates=True) == [1.25, 1.5]


def test_bands_name_numbers_dates_and_levels():
    def labels(values, **options):
        return Bands.of(pl.Series(values * 5), np.ones(5 * len(values)), **options).labels

    assert labels([1.0, 2.0, 3.0, 4.5, None], max_bands=2) == ("<3", "3+", "(missing)")
    assert labels([1000.01, 1000.02]) == ("1000.01", "1000.02")
    assert labels([date(2024, 1, 1) + timedelta(day) for day in range(4)], max_bands=2)[1] == "2024-01-03+"
    assert labels(["b", "b", "a", "a", "c", "d"], max_levels=3) == ("a", "b", "(other)")
    assert labels([float("nan")] * 3) == ("(missing)",)


def test_bands_have_equal_volume_and_a_common_value_stands_alone():
    x = np.arange(100.0)
    assert np.bincount(quantile_bands(x, 4)).tolist() == [25] * 4
    assert np.bincount(quantile_bands(x, 2, np.where(x < 10, 9.0, 1.0))).tolist() == [10, 90]
    assert quantile_bands(np.r_[-1, np.zeros(7), 1, 2, 3, np.nan], 4).tolist() == [0, *[1] * 7, 2, 2, 2, -1]
    assert quantile_bands(np.array([1.0, 1, 2, 3, 3, 4]), 4, min_rows=2).tolist() == [0, 0, 1, 1, 1, 1]
