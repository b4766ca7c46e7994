import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fitwell as fw
from fitwell.assess.kaplan_meier import KaplanMeier


@pytest.fixture(scope="module")
def model(data):
    return fw.Cox("weeks ~ x + age + g", event="died", horizon=5.5).fit(data)


def test_kaplan_meier_is_that_of_survfit(data, reference):
    estimate = KaplanMeier(*data.select("weeks", "died", pl.lit(1.0)).to_numpy().T)
    times = np.array(reference["times"], float)
    want = reference["kaplan_meier"]
    assert_allclose(estimate.survival(times), want["survival"], rtol=1e-6)
    assert_allclose(estimate.interval(times)[1:], [want["low"], want["high"]], rtol=1e-5)


def test_the_metrics_are_those_of_r(model, data, reference):
    metrics = fw.metrics(model, data)
    assert metrics["concordance"] == pytest.approx(reference["cox"][1]["concordance"][0])
    assert metrics["brier"] == pytest.approx(reference["brier"]["score"], rel=1e-6)
    assert metrics["brier_skill"] == pytest.approx(reference["brier"]["skill"], rel=1e-5)


def test_the_events_that_are_expected_in_the_follow_up_add_up_to_those_seen(model, data):
    table = fw.actual_expected(model, data).table().filter(pl.col("factor") == "g")
    assert_allclose(table["ratio"], 1, atol=0.04)


def test_the_exported_tables_multiply_to_the_hazard(data):
    model = fw.Cox("days ~ g", event="died", horizon=5).fit(data)
    export = fw.to_csv(model, data=data)
    table = export.tables["g"].filter(pl.col("g").is_in(["a", "b", "c"]))
    hazard = export.base["hazard"][0] * table["hazard_ratio"].to_numpy()
    assert_allclose(1 - np.exp(-hazard), model.predict(table[["g"]]), rtol=1e-5)


@pytest.mark.parametrize("name", ["check", "conformal", "cutoff", "gini"])
def test_what_needs_whole_outcomes_is_refused_by_name(model, data, name):
    with pytest.raises(fw.FitwellError, match=f"fw.{name} does not apply to a time to an event"):
        getattr(fw, name)(model, data)
