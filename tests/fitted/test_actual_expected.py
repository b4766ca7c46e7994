import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fitwell.core.families import family_named
from fitwell.core.metrics import Z95
from fitwell.core.task import Task
from fitwell.fitted.actual_expected import ActualExpectedRows
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.source import KEY, WEIGHT, Y


def task_of(family):
    return Task("y", family_named(family), classes=("no", "yes") if family == "binomial" else ())


def compared(family, y, mean, **columns):
    return ActualExpectedRows.of(Outcomes(task_of(family), pl.DataFrame({Y: y * 1.0, WEIGHT: 1.0} | columns)), mean)


@pytest.mark.parametrize("events", [0, 1, 7])
def test_plain_counts_and_shares_get_the_exact_intervals(events):
    y = 1.0 * (np.arange(10_000) < events)
    rows = (y, np.ones(10_000), np.full(10_000, 1e-4))
    counts = ActualExpectedRows.by_family(task_of("poisson"), *rows, np.ones(len(rows[0]))).totals()
    garwood = np.nan_to_num(stats.chi2.ppf([0.025, 0.975], [2 * events, 2 * events + 2]) / 2)
    assert_allclose(np.ravel(counts.limits()), garwood, rtol=1e-3)
    tail = {0: stats.poisson.cdf(0, 1), 1: 0.5, 7: stats.poisson.sf(6, 1)}[events]
    assert_allclose(stats.norm.sf(np.abs(counts.z())), tail, rtol=1e-2)
    shares = ActualExpectedRows.by_family(task_of("binomial"), *rows, np.ones(len(rows[0]))).totals()
    assert_allclose(np.ravel(shares.limits()) / 10_000, stats.binomtest(events, 10_000).proportion_ci(), rtol=1e-3)


def lognormal_claims(rng, mean):
    rows = np.repeat(np.arange(len(mean)), rng.poisson(mean))
    return np.bincount(rows, rng.lognormal(-1.125, 1.5, len(rows)), len(mean))


DRAWS = [
    ("poisson", lambda rng, mean: rng.poisson(mean)),
    ("poisson", lambda rng, mean: rng.poisson(mean * rng.gamma(0.5, 2, len(mean)))),
    ("binomial", lambda rng, mean: rng.random(len(mean)) < mean),
    ("tweedie", lognormal_claims),
    ("gamma", lambda rng, mean: rng.gamma(0.7, mean / 0.7)),
    ("gaussian", lambda rng, mean: rng.normal(mean)),
]


@pytest.mark.parametrize(("family", "draw"), DRAWS)
@pytest.mark.parametrize(("rows", "rate"), [(50, 0.02), (300, 0.4)])
def test_intervals_cover_the_true_totals(family, draw, rows, rate):
    rng = np.random.default_rng(0)
    band = np.arange(1000).repeat(rows)
    mean = rate * rng.uniform(0.5, 1.5, 1000)[band]
    totals = compared(family, draw(rng, mean), mean).totals(band)
    low, high = totals.limits()
    covered = (low <= totals.expected) & (totals.expected <= high)
    assert covered.mean() > 0.935
    assert covered.mean() < 0.985 or rows * rate < 100 or draw is lognormal_claims  # few events, or a few huge ones
    assert (covered == (np.abs(totals.z()) <= Z95)).all()
    assert family == "gaussian" or low.min() >= 0


def test_groups_count_as_one_draw():
    rng = np.random.default_rng(1)
    group = np.arange(20_000).repeat(5)
    mean = np.ones(len(group))
    totals = compared("poisson", rng.poisson(rng.gamma(2, 0.5, 20_000)[group]), mean, **{KEY: group})
    assert np.mean(np.abs(totals.totals(group // 50).z()) < Z95) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("family", ["poisson", "binomial", "tweedie"])
def test_rows_with_no_event_agree_with_a_model_that_expects_one(family):
    totals = compared(family, np.zeros(100), np.full(100, 0.01)).totals()
    assert_allclose(np.ravel(totals.limits()), [0, 3.689], rtol=0.02)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_mean_of_zero_still_leaves_a_width(family):
    assert compared(family, np.zeros(100), np.zeros(100)).totals().limits()[1] > 3
