import pytest

from fitwell.deploy.service.fields import Field


@pytest.mark.parametrize(
    ("kind", "span", "example"),
    [
        ("number", (18, 79), 48),
        ("number", (0.501, 4.987), 2.744),
        ("number", (100_001, 100_003), 100_002),
        ("date", (0, 31), "1970-01-16"),
        ("date", (0.25, 0.75), "1970-01-01T12:00:00"),
    ],
)
def test_an_example_is_round_and_within_what_training_saw(kind, span, example):
    assert Field("x", kind, span=span).example == example


def test_a_range_may_reach_the_end_of_the_calendar():
    assert Field("x", "date", span=(0, 2_932_897)).bounds == ("1970-01-01", "9999-12-31")
