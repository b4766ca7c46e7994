from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitwell as fw

RNG = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "x": RNG.normal(size=500),
        "y": np.repeat(["rare", "usual"], [50, 450]),
        "firm": RNG.integers(50, size=500),
        "day": [date(2020, 1, 1) + timedelta(int(days)) for days in RNG.permutation(500)],
    }
)


def test_each_class_is_shared_out_exactly_in_any_order_of_the_rows():
    parts = fw.split(DATA, "y", validation_size=0.3)
    assert [(len(part), (part["y"] == "rare").sum()) for part in parts] == [(250, 25), (150, 15), (100, 10)]
    assert set(fw.split(DATA.reverse(), "y").test["x"]) == set(parts.test["x"])
    assert set(fw.split(DATA, "y", seed=1).test["x"]) != set(parts.test["x"])


def test_groups_and_copies_stay_in_one_part():
    parts = fw.split(DATA, group="firm", validation_size=0.2)
    assert sum(part["firm"].n_unique() for part in parts) == DATA["firm"].n_unique()
    training, test = fw.split(pl.concat([DATA, DATA]), "y")
    assert not set(training["x"]) & set(test["x"])


def test_without_a_target_rows_that_look_alike_are_split_singly():
    with pytest.warns(fw.FitwellWarning, match="498 repeated rows"):
        assert len(fw.split(DATA[["y"]]).test) == 100


def test_parts_follow_each_other_in_time_and_keep_a_pandas_index():
    frame = pd.DataFrame({"x": DATA["x"].to_numpy()}, pd.DatetimeIndex(DATA["day"].to_list(), name="day"))
    training, validation, test = fw.split(frame, time="day", test_size=0.1, validation_size=0.1)
    assert training.index.max() < validation.index.min() < validation.index.max() < test.index.min()
    assert test.shape == validation.shape == (50, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"test_size": 0.6, "validation_size": 0.4}, "sum must be below 1"),
        ({"time": "y"}, "holds text"),
        ({"time": [None, *range(499)]}, r"missing in 1 row \(row 1\)"),
        ({"group": np.zeros(500)}, "No row is left for test"),
        ({"target": "z"}, "no column `z`"),
    ],
)
def test_bad_splits_are_refused(options, words):
    with pytest.raises(fw.FitwellError, match=words):
        fw.split(DATA, **options)


def test_results_for_some_rows_go_back_to_their_labels():
    frame = pd.DataFrame({"x": [1, np.nan, 2, 4, 3], "y": [1.0, 5, 3, 4, 6], "leverage": 0}, list("edcba"))
    with pytest.warns(fw.FitwellWarning):
        influence = fw.GLM("y ~ x").fit(frame).influence(frame)
    joined = fw.augment(frame, influence)
    expected = 1 / 4 + (frame["x"] - 2.5) ** 2 / 5
    pd.testing.assert_series_equal(joined["leverage_"], expected, check_names=False)
    assert fw.augment(DATA, np.arange(500))["prediction"][7] == 7
    with pytest.raises(fw.FitwellError, match="from 1 to 3"):
        fw.augment(frame[:3], influence)
