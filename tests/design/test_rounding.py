import numpy as np
import pytest

from fitwell.design.rounding import round_range, roundest, value_text


@pytest.mark.parametrize(
    ("low", "high", "best"),
    [
        (29.3, 31.2, 30),
        (23.1, 26, 25),
        (0.1, 0.3, 0.2),
        (0.29, 0.3, 0.3),
        (-3, 8, 0),
        (-93.66, -93.64, -93.65),
        (970, 1400, 1000),
    ],
)
def test_the_roundest_number(low, high, best):
    assert roundest(low, high) == best


def test_it_is_always_inside():
    r = np.random.default_rng(0)
    for low, gap in zip(
        r.normal(size=300) * 10.0 ** r.integers(-200, 200, 300), 10 ** r.uniform(-15, 2, 300), strict=True
    ):
        high = low + abs(low) * gap
        assert low < roundest(low, high) <= high
        first, last = round_range(low, high)
        assert first <= low < high <= last


def test_dates_break_at_years_and_then_months():
    assert value_text(roundest(18_250, 18_300, True), True) == "2020-01-01"
    assert value_text(roundest(18_270, 18_300, True), True) == "2020-02-01"
