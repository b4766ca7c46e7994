import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fitwell as fw

TWO = {"formula": "y ~ e1 + e2 + x + g", "endogenous": ["e1", "e2"], "instruments": ["i1", "i2", "i3"], "weights": "w"}


def test_agrees_with_two_stages_in_r(data, r):
    for cov, want in r["iv"]["errors"].items():
        model = fw.IV(**TWO, cov=cov, group="firm").fit(data)
        assert_allclose(model.coefficients()["estimate"], r["iv"]["estimate"], 1e-8)
        assert_allclose(model.coefficients()["std_error"], want, 1e-8)
    tests = model.tests(data)
    assert_allclose(tests["statistic"][1:], r["iv"]["tests"], 1e-8)
    assert tests["statistic"][0] <= tests["statistic"][1:3].min()
    assert "Wu-Hausman" in model.summary()


def test_one_instrument_gives_the_ratio_of_covariances(data):
    shifted = data.with_columns(pl.col("e1", "i1") + 1e8)
    model = fw.IV("y ~ e1", endogenous="e1", instruments="i1", offset="z").fit(shifted)
    y, x, z = (data["y"] - data["z"]).to_numpy(), data["e1"].to_numpy(), data["i1"].to_numpy()
    assert model.coefficients()["estimate"][1] == pytest.approx(np.cov(y, z)[0, 1] / np.cov(x, z)[0, 1], rel=1e-6)
    assert model.predict(shifted).mean() == pytest.approx(data["y"].mean())
    assert model.tests(shifted)["statistic"][-1] is None
    through_zero = fw.IV("y ~ 0 + e1", endogenous="e1", instruments="i1", offset="z").fit(data)
    assert through_zero.coefficients()["estimate"][0] == pytest.approx(y @ z / (x @ z))


def test_findings(data):
    with pytest.warns(fw.FitwellWarning, match="say little"):
        fw.IV("y ~ e1", endogenous="e1", instruments="side").fit(data)
    with pytest.warns(fw.FitwellWarning, match="disagree"):
        fw.IV("y ~ e1", endogenous="e1", instruments=["i1", "i2"]).fit(data.with_columns(y=data["y"] + data["i2"]))
    with pytest.warns(fw.FitwellWarning, match="aliased"):
        model = fw.IV("y ~ e1 + x + I(2 * x)", endogenous="e1", instruments="i1").fit(data)
    assert_allclose(model.predict(data), fw.IV("y ~ e1 + x", endogenous="e1", instruments="i1").fit(data).predict(data))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"instruments": "i1"}, "not identified"),
        ({"instruments": ["i1", "I(2 * x)"]}, "not identified"),
        ({"instruments": ["i1", "x"]}, "cannot be an instrument"),
        ({"instruments": ["i1", "I(e1 ** 2)"]}, "cannot be an instrument"),
        ({"instruments": []}, "at least one"),
        ({"endogenous": "e3"}, "not in the formula"),
        ({"family": "gaussian", "link": "log"}, "identity"),
    ],
)
def test_refusals(data, change, message):
    with pytest.raises(fw.FitwellError, match=message):
        fw.IV(**TWO | change).fit(data)
