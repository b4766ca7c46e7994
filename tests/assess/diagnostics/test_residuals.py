import numpy as np
import polars as pl
import pytest
from scipy import stats

import fitwell as fw
from fitwell.assess.diagnostics import patterns
from fitwell.assess.diagnostics.residuals import residuals_of
from fitwell.core.families import family_named


@pytest.mark.parametrize(
    ("name", "level"),
    [(name, -1) for name in ("gaussian", "binomial", "poisson", "quasipoisson", "negative_binomial", "gamma")]
    + [("inverse_gaussian", -1), ("tweedie", -1), ("tweedie", 5)],
)
def test_residuals_of_a_right_model_are_standard_normal(name, level):
    rng, family = np.random.default_rng(1), family_named(name)
    x, w = rng.normal(size=4000), rng.integers(1, 5, 4000).astype(float)
    counted = name == "negative_binomial"  # whose weights count rows
    dispersion = 2.0 if family.estimates_dispersion else 1.0
    y = family.distribution(family.mean(level + 0.4 * x), w**0 if counted else w, dispersion).sample(rng)
    data = pl.DataFrame({"x": x, "w": w, "y": y})
    rows = residuals_of(fw.GLM("y ~ x", family=name, weights="w").fit(data), data)
    assert rows.kind != "deviance residual"
    assert stats.kstest(rows.normal, "norm").statistic < 0.025
    assert abs(np.corrcoef(rows.normal**2, w)[0, 1]) < 0.05


def test_tweedie_tails_match_the_closed_form_at_power_one_and_a_half():
    # The amounts are then exponential, and 2Y / scale is a noncentral χ² with no degrees of freedom.
    y, mean = np.array([0, 0.1, 2, 40, 95, 120.0]), np.array([2, 2, 2, 2, 100, 100.0])
    weight = np.array([1, 1, 1, 1, 5, 5.0])
    below, at, above = family_named("tweedie").distribution(mean, weight, 1.0).tails(y)
    rate, scale = 2 * weight * np.sqrt(mean), np.sqrt(mean) / 2 / weight
    assert above[1:] == pytest.approx(stats.ncx2.cdf(2 * rate, 2, 2 * y / scale)[1:], rel=5e-3)
    assert at[0] == pytest.approx(np.exp(-rate[0]))
    assert below + at + above == pytest.approx(1)


def test_a_far_count_keeps_its_size_and_the_seed_fixes_the_rest():
    data = pl.DataFrame({"y": [0, 1, 2] * 100 + [60]})
    model = fw.GLM("y ~ 1", family="poisson").fit(data)
    first = residuals_of(model, data).normal
    low, high = stats.norm.isf(stats.poisson.sf([59, 60], data["y"].mean()))
    assert low < first[-1] < high
    assert (first == residuals_of(model, data).normal).all()
    assert (first != residuals_of(model, data, seed=1).normal).any()


def test_counts_that_are_not_whole_get_deviance_residuals():
    data = pl.DataFrame({"y": [0.5, 1.5, 4.0]})
    rows = residuals_of(fw.GLM("y ~ 1", family="poisson").fit(data), data)
    assert rows.kind == "deviance residual"
    assert rows.normal[2] == pytest.approx(np.sqrt(2 * (4 * np.log(2) - 2)))


def test_the_acf_is_the_textbook_one_in_order_of_time():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(size=60))
    data = pl.DataFrame({"t": np.arange(60), "y": y})[rng.permutation(60)]
    table = patterns.autocorrelations(residuals_of(fw.GLM("y ~ 1", time="t").fit(data), data))
    sums = np.correlate(y - y.mean(), y - y.mean(), "full")[59:]
    assert table["correlation"].to_numpy() == pytest.approx(sums[1:13] / sums[0])


def test_the_qq_band_holds_95_percent_and_keeps_the_extremes():
    rng = np.random.default_rng(0)
    tables = pl.concat(patterns.normal_quantiles(rng.normal(size=40)) for _ in range(300))
    assert tables["observed"].is_between(tables["low"], tables["high"]).mean() == pytest.approx(0.95, abs=0.015)
    values = rng.normal(size=100_000)
    assert patterns.normal_quantiles(values)["observed"].to_numpy()[[0, -1]].tolist() == [values.min(), values.max()]


def test_bins_keep_equal_values_together_and_leave_out_the_missing():
    bins = patterns.Bins.of(np.r_[np.zeros(90), np.arange(1.0, 11), np.nan], 4)
    assert bins.counts.tolist() == [90, 10]
    assert bins.places.tolist() == [0, 5.5]
    assert patterns.binned(bins, np.arange(101.0))["mean"].to_list() == [44.5, 94.5]
