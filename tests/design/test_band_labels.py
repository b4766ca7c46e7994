import numpy as np
import pytest

from fitwell.design.band_labels import band_labels, whole_range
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
    assert shortened([1.25, 2.5], dates=True) == [1, 2]
    assert shortened([1.25, 1.5], dates=True) == [1.25, 1.5]
