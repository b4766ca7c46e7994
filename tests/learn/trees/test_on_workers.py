import lightgbm
import numpy as np
import polars as pl

import fitwell as fw
from fitwell.learn.trees.objective import Objective
from fitwell.learn.trees.on_workers import Workers, _thresholds
from fitwell.table.source import Local


def test_a_block_with_one_level_and_one_value_gives_lightgbm_the_bins_of_all():
    place = np.arange(6000)
    frame = pl.DataFrame({"zone": (place // 1000).astype(str), "x": place // 1000, "y": place % 2})
    boosting = fw.Boosting("y ~ zone + x", family="poisson")
    ground = boosting.ground(training := boosting.training(frame))
    objective = Objective.of(ground.outcomes, training.task.family)
    workers = Workers(Local([ground.frame[:1000]]), ground, objective)
    ((x, _, weight, _),) = workers._encoded(objective.take(place < 0))
    data = lightgbm.Dataset(
        x, categorical_feature=[0], params={"min_data_in_bin": 1, "feature_pre_filter": False, "verbosity": -1}
    ).construct()
    assert [data.feature_num_bin(j) for j in range(2)] == [6 + 1, 6 + 1]  # one more for missing, and for 0
    assert np.count_nonzero(weight) == 1000


def test_a_heap_of_ties_takes_one_bin_and_leaves_the_rest():
    x = np.r_[np.zeros(90_000), np.random.default_rng(0).random(10_000) + 1, np.nan]
    edges = _thresholds(x)
    assert 230 < len(edges) <= 250
    assert 0 < edges[0] < 1
