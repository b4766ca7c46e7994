"""Small made-up tables, each with one awkward feature that its name gives, and the right answer for it."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import fitwell as fw

TRAPS = Path(__file__).parent / "traps"
CASES = json.loads((TRAPS / "expected.json").read_text())


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "error" in case["expect"]])
def test_impossible_data_is_refused_by_column(name):
    with pytest.raises(fw.FitwellError, match=CASES[name]["expect"]["error"][0]):
        fw.GLM(**CASES[name]["args"]).fit(TRAPS / f"{name}.csv")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "error" not in case["expect"]])
def test_awkward_data_gets_the_right_answer(name):
    expect, path = CASES[name]["expect"], TRAPS / f"{name}.csv"

    def close(got, want):
        np.testing.assert_allclose(np.array(got, float), np.array(want, float), CASES[name]["rtol"], 1e-12)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fw.FitwellWarning)
        model = fw.GLM(**CASES[name]["args"]).fit(path)
        if "predictions" in expect:
            close(model.predict(TRAPS / f"{name}.new.csv"), expect["predictions"])
        if "fitted" in expect:
            close(model.predict(path), expect["fitted"])
    table = model.coefficients()
    results = {f"{column}s": dict(table.select("term", column).rows()) for column in ("estimate", "std_error")}
    for part, got in (results | {"statistics": model.statistics()}).items():
        close([got[key] for key in expect.get(part, {})], list(expect.get(part, {}).values()))
    assert table["estimate"].null_count() == expect.get("aliased", 0)
    assert all(word in " ".join(str(w.message) for w in caught) for word in expect.get("warning", []))

    # Every other result comes from the same rows, without a stray warning.
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(model.influence(path)) == model.statistics()["n"]
        assert model.influence(path)["leverage"].sum() == pytest.approx(model.fit_.rank, rel=1e-5)
        assert all(table["term"].is_in(model.linear.design.groups).all() for table in (model.drop1(path), model.vif()))
        assert "breusch_pagan" in model.tests(path)["test"]
        assert all(term in model.summary() for term in table["term"])
