"""What a study estimates of its counts and amounts."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.fitted.overdispersion import Overdispersion
from fitwell.report.sentences import modelled
from fitwell.workflow.counts import has_excess_zeros
from fitwell.workflow.folder import Folder
from fitwell.workflow.options import Options
from fitwell.workflow.parameters import with_parameters
from fitwell.workflow.study import run_study


def visits(rows, seed=0, theta=1.0):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.3
    mean = np.where(ill, 12, 1.5)
    return pl.DataFrame({"ill": ill, "visits": rng.poisson(rng.gamma(theta, mean / theta))})


@pytest.mark.parametrize(("constant", "slope"), [(1, 0), (4, 0), (1, 0.5), (3, 0.3)])
def test_the_variance_of_either_form_is_recovered(constant, slope):
    rng = np.random.default_rng(0)
    mean = rng.lognormal(1, 1, 40_000)
    truth = Overdispersion(constant, slope)
    found = Overdispersion.of(truth.distribution(None, mean, np.ones(len(mean))).sample(rng), mean)
    assert found.ratio(np.array([1, 20])) == pytest.approx(truth.ratio(np.array([1, 20])), rel=0.1)


def test_a_study_allows_for_overdispersion_and_says_so(tmp_path):
    result = run_study(visits(2000), Options(target="visits", effort="quick"), Folder(tmp_path), None, print)
    model = result.models["readable"]
    assert [one.severity for one in result.record.findings if one.code in ("overdispersion", "excess-zeros")] == [
        "info"
    ]
    assert "with a dispersion of" in modelled(result.record)
    assert result.models["hurdle"].predictor.family.theta == pytest.approx(1, rel=0.25)

    new = visits(2000, 1)
    assert not fw.check(model, new, only=["overdispersion", "excess-zeros"]).findings
    drawn = new.with_columns(fw.simulate(model, new)).group_by("ill").agg(pl.col("draw_1").var()).sort("ill")
    assert drawn["draw_1"].to_list() == pytest.approx([1.5 + 1.5**2, 12 + 12**2], rel=0.3)


def test_only_zeros_beyond_the_familys_call_for_two_parts():
    for theta, expected in ((1, True), (1e6, False)):
        training = fw.GLM("visits ~ ill", family="poisson").training(visits(1000, theta=theta))
        assert has_excess_zeros(training, fw.Preparation(), 0) is expected


@pytest.mark.parametrize(("shape", "given", "power"), [(4, None, 1.2), (0.5, None, 5 / 3), (4, 1.5, 1.5)])
def test_the_tweedie_power_is_that_of_the_claims_shape_unless_it_is_given(shape, given, power):
    rng = np.random.default_rng(0)
    years = rng.uniform(0.05, 1, 3000)
    data = pl.DataFrame({"x": rng.normal(size=3000), "years": years, "cost": rng.gamma(shape * rng.poisson(years))})
    training = fw.GLM("cost ~ x", family="tweedie", exposure="years").training(data)
    training = replace(training, task=replace(training.task, rate_weighted=True))
    found, findings = with_parameters(training, Options(target="cost", power=given))
    assert found.task.family.power == pytest.approx(power, abs=0.03)
    assert bool(findings) == (given is None)
