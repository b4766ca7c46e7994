import numpy as np
import pytest
from scipy import stats

from fitwell.core.metrics import skill, weighted_mean


def test_an_unweighted_mean_has_the_usual_error():
    values = np.random.default_rng(0).gamma(2, size=50)
    mean = weighted_mean(values, np.ones(50))
    assert (mean.value, mean.se) == pytest.approx((values.mean(), stats.sem(values)))


def test_copies_in_one_cluster_do_not_shrink_the_error():
    values = np.random.default_rng(0).gamma(2, size=50)
    copies = weighted_mean(np.repeat(values, 4), np.ones(200), np.repeat(np.arange(50), 4))
    assert copies.se == pytest.approx(stats.sem(values))


def test_the_interval_of_a_skill_covers_it_and_stays_below_one():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        signal, noise = rng.normal(size=(2, 40)) * [[3], [1]]
        found = skill(noise**2, (signal + noise) ** 2, np.ones(40))
        assert found.high < 1
        covered.append(found.low < 0.9 < found.high)
    assert np.mean(covered) > 0.92
    assert skill(np.array([0, 0, 0, 0, 9.0]), np.full(5, 9.0), np.ones(5)).high < 1
