"""mgcv's and lme4's answers, from reference.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitwell as fw

CASES = json.loads((Path(__file__).parent / "reference.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")


def named(case):
    return " ".join(map(str, case["args"].values()))


@pytest.mark.parametrize("case", CASES["smooth"], ids=named)
def test_agrees_with_mgcv(case, data):
    model = fw.GAM(**case["args"]).fit(data)
    # Outside least squares, mgcv's `gam` allows for how the weights change with the penalties, and `bam` does not.
    rtol = 0.002 if model.model.task.family.is_least_squares else 0.04
    bounds = model.intervals(data.head(20), level=0.6827)
    assert_allclose(bounds["prediction"], case["fitted"], atol=rtol * np.std(case["fitted"]))
    assert_allclose((bounds["upper"] - bounds["lower"]) / 2, case["reach"], rtol=rtol + 0.002)
    assert model.statistics()["edf"] == pytest.approx(case["edf"], rel=rtol)
    assert model.statistics()["dispersion"] == pytest.approx(case["dispersion"], rel=rtol)
    if not model.select:  # where mgcv takes the other smooths as fixed, and not as random
        p_values = model.smooths()["p_value"]
        assert_allclose(p_values, case["p_values"][: len(p_values)], rtol=0.1, atol=1e-5)


@pytest.mark.parametrize("case", CASES["mixed"], ids=named)
def test_agrees_with_lme4(case, data):
    model = fw.GAM(**case["args"]).fit(data)
    assert not model.findings_
    assert_allclose(model.predict(data.head(20)), case["fitted"], atol=1e-3)
    assert_allclose(model.coefficients()["estimate"], case["estimates"], atol=1e-4)
    assert_allclose(model.coefficients()["std_error"], case["errors"], rtol=1e-3)
    assert_allclose(model.variances()["std_dev"].sort(), case["deviations"], rtol=1e-3)
    assert_allclose(model.variances()["correlation"].drop_nulls(), case["correlations"], atol=1e-3)
    if case["correlations"]:
        assert model.correlations("firm")["x"].to_list() == pytest.approx([*case["correlations"], 1], abs=1e-3)
