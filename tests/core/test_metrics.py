import numpy as np
import pytest
from scipy import stats

from fitwell.core.metrics import weighted_mean


def test_an_unweighted_mean_has_the_usual_error():
    values = np.random.default_rng(0).gamma(2, size=50)
    mean = weighted_mean(values, np.ones(50))
    assert (mean.value, mean.se) == pytest.approx((values.mean(), stats.sem(values)))


def test_copies_in_one_cluster_do_not_shrink_the_error():
    values = np.random.default_rng(0).gamma(2, size=50)
    copies = weighted_mean(np.repeat(values, 4), np.ones(200), np.repeat(np.arange(50), 4))
    assert copies.se == pytest.approx(stats.sem(values))
