"""What the weights and a study's exposure mean, wherever a row's distribution is used."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fitwell as fw
from fitwell.api.monitor import profiled


@pytest.mark.parametrize(
    ("y", "w", "kind"),
    [
        ([0, 1, 3], [5, 2, 1], "frequency"),
        ([0, 1, 3], [0.3, 0.7, 1.4], "frequency"),
        ([0, 0.5, 3], [5, 2, 1], "precision"),
        ([0, 2, 4], [1, 0.5, 0.25], "precision"),
    ],
)
def test_the_weights_of_counts_are_read_from_the_rows(y, w, kind):
    data = pl.DataFrame({"y": y, "w": w}, {"y": float, "w": float})
    assert fw.GLM("y ~ 1", family="poisson", weights="w").fit(data).model.task.weight_kind == kind


def test_a_count_that_stands_for_several_rows_is_still_one_count():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"y": rng.poisson(4, 3000), "x": rng.normal(size=3000), "w": rng.integers(5, 10, 3000)})
    model = fw.GLM("y ~ x", family="poisson", weights="w").fit(data)
    assert model.intervals(data[:1], "prediction").row(0)[1:] == tuple(stats.poisson(4).interval(0.95))
    assert fw.simulate(model, data)["draw_1"].var() == pytest.approx(4, rel=0.1)
    assert model.linear.dispersion == pytest.approx(1, rel=0.1)
    slopes = fw.bootstrap(model, data, replicates=60, method="parametric").values[:, 1]
    assert slopes.std() == pytest.approx(model.coefficients()["std_error"][1], rel=0.25)


def totals_over(years, seed):
    """The sum of a gamma amount for each year, with a mean of 10 and a variance of 50 a year."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"years": years, "x": rng.normal(size=len(years)), "y": rng.gamma(2 * years, 5)})


@pytest.fixture(scope="module")
def rate_model():
    """As a study fits it."""
    data = totals_over(np.tile([0.5, 8.0], 2000), 0)
    glm = fw.GLM("y ~ x", family="gamma", exposure="years")
    training = glm.training(data)
    training = replace(training, task=replace(training.task, rate_weighted=True))
    return profiled(replace(glm.refit(training.for_fitting()).model, task=training.task), data)


@pytest.mark.parametrize("years", [0.5, 8.0])
def test_the_variance_of_a_studys_amount_is_in_proportion_to_its_exposure(rate_model, years):
    new = totals_over(np.full(3000, years), 1)
    assert rate_model.profile.performance.dispersion == pytest.approx(0.5, rel=0.1)
    assert fw.simulate(rate_model, new, dispersion=0.5)["draw_1"].var() == pytest.approx(50 * years, rel=0.15)
    intervals = fw.conformal(rate_model, totals_over(np.tile([0.5, 8.0], 2000), 2), level=0.9)
    assert intervals.coverage(new).value == pytest.approx(0.9, abs=0.03)
    *_, low, high = fw.whatif(rate_model, new[:20], "same: x += 0").totals().row(0)
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(20 * 50 * years), rel=0.15)


def test_overdispersed_proportions_are_offered_the_quasibinomial():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"x": rng.normal(size=200), "n": 20, "y": rng.binomial(20, rng.beta(2, 3, 200)) / 20})
    diagnosis = fw.check(fw.GLM("y ~ x", family="binomial", weights="n").fit(data), data)
    assert "quasibinomial" in str(diagnosis["overdispersion"].trials)
