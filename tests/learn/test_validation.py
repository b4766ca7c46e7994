import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.one_standard_error import chosen_by, pooled_over_folds
from fitwell.learn.validation import Splits

TRAINING = fw.GLM("y ~ x").training(pl.DataFrame({"x": np.arange(30.0), "y": np.sin(np.arange(30))}))


@pytest.mark.parametrize("reused", [False, True])
def test_each_finished_fold_is_reported_and_the_whole_is_one_more(reused):
    splits = Splits(TRAINING, TRAINING.folds(3), reused)
    reported = {}
    sizes = splits.map(lambda split: (split.train.count, split.test.length), [splits.whole, 1], reported.__setitem__)
    assert list(sizes) == [(30, 0), (20, 10)]
    assert reported == {3: (30, 0), 1: (20, 10)}


def test_jobs_in_turn_run_only_when_asked():
    begun = []
    next(Splits(TRAINING, TRAINING.folds(3)).map(lambda split: begun.append(split.fold), in_turn=True))
    assert begun == [0]


def test_the_one_standard_error_rule():
    loss = np.array([np.nan, 5.0, 3.4, 3.0, 3.1])
    se = np.array([np.nan, 9.0, 0.1, 0.5, 0.1])
    assert chosen_by("min", loss, se) == 3
    assert chosen_by("1se", loss, se) == 2
    assert chosen_by("1se", loss, se, sizes=np.array([0, 1, 4, 3, 2])) == 4
    assert chosen_by("1se", loss, np.full(5, np.nan)) == 3


def test_equal_folds_have_the_standard_error_of_a_mean():
    losses = np.array([1.0, 2.0, 6.0])
    found = pooled_over_folds(np.r_[2 * losses, 0], np.array([2.0, 2, 2, 0]))
    assert found == pytest.approx((3, losses.std(ddof=1) / np.sqrt(3)))
