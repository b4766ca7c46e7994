import numpy as np
import polars as pl
import pytest
from selection_tables import noise

import fitwell as fw
from fitwell.assess.resampling.selection import SelectionFrequency
from fitwell.learn.validation import Splits


def signal():
    return noise(150, 5).with_columns(y=pl.col("y") + pl.col("x3"))


def test_a_true_term_is_always_selected_and_noise_seldom():
    estimator = fw.Stepwise("y ~ .", criterion="bic")
    frequency = fw.selection_frequency(estimator, signal(), resamples=12)
    table = frequency.table()
    assert table.row(0) == ("x3", 12, 1.0, True)
    assert len(table) == 5
    assert table["share"][1:].mean() < 0.2
    assert fw.selection_frequency(estimator, signal(), resamples=12) == frequency


def test_frequency_from_fitted_folds():
    estimator = fw.Stepwise("y ~ .", criterion="bic").fit(signal())
    training = estimator.training(signal())
    fits = list(Splits(training, training.folds(3)).map(lambda split: estimator.refit(split.train)))
    assert SelectionFrequency.of(estimator, fits).table().row(0) == ("x3", 3, 1.0, True)


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
def test_split_intervals_cover_where_ordinary_ones_do_not():
    def covers(table):
        return table[1:].select((pl.col("conf_low") < 0) & (pl.col("conf_high") > 0)).to_series().to_list()

    estimator, split, ordinary = fw.Stepwise("y ~ .", direction="forward"), [], []
    for seed in range(50):
        data = noise(160, 25, seed)
        split += covers(fw.split_intervals(estimator, data, seed=seed).coefficients())
        ordinary += covers(estimator.fit(data).coefficients()) if seed < 10 else []
    assert len(split) > 150
    assert np.mean(split) == pytest.approx(0.95, abs=0.04)
    assert np.mean(ordinary) < 0.8


def test_splits_keep_groups_whole_and_follow_time():
    data = signal().with_columns(team=pl.int_range(150) // 3, day=pl.int_range(150))
    grouped = fw.split_intervals(fw.Stepwise("y ~ x3 + x4", group="team"), data, share=0.31)
    assert (grouped.selection_rows, grouped.inference_rows, grouped.refit.cov) == (45, 105, "cluster")
    assert fw.split_intervals(fw.Stepwise("y ~ x3 + x4", cluster="team"), data, share=0.31).selection_rows == 45
    timed = fw.split_intervals(fw.Stepwise("y ~ x3", time="day"), data, cov="classical")
    later = fw.GLM("y ~ x3").fit(data[75:]).coefficients()
    assert timed.coefficients()["std_error"].to_numpy() == pytest.approx(later["std_error"].to_numpy())


def test_refusals():
    with pytest.raises(fw.FitwellError, match="GLM selects no terms"):
        fw.selection_frequency(fw.GLM("y ~ ."), signal())
    with pytest.raises(fw.FitwellError, match="`share`"):
        fw.split_intervals(fw.Stepwise("y ~ ."), signal(), share=1)
    with pytest.raises(fw.FitwellError, match="`resamples`"):
        fw.selection_frequency(fw.Stepwise("y ~ ."), signal(), resamples=0)
