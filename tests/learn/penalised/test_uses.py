"""A GAM goes wherever a GLM does."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from partitioned import written

import fitwell as fw
from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.refusal import RequestLimits
from fitwell.fitted.tabulation import rating_tables

FORMULA = "count ~ s(x) + te(z, u, k=3) + s(hour, cyclic=24, by=g, k=5) + (1 | firm) + (1 | rater)"
TASK = {"family": "poisson", "exposure": "years"}

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")


@pytest.fixture(scope="module")
def model(data):
    return fw.GAM(FORMULA, **TASK).fit(data)


@pytest.fixture(scope="module")
def simple(data):
    return fw.GAM("count ~ s(x) + (1 | firm)", **TASK).fit(data)


def test_streamed_files_in_any_order_give_the_same_fit(model, data, tmp_path):
    with fw.resources(memory="100KB"):
        streamed = fw.GAM(FORMULA, **TASK).fit(written(data.sort("firm"), tmp_path))
    assert_allclose(streamed.intervals(data), model.intervals(data), 1e-6)


def test_a_saved_model_scores_without_numba(model, data, tmp_path):
    model.save(tmp_path / "model.json")
    data.write_parquet(tmp_path / "rows.parquet")
    script = (
        "import sys, fitwell as fw; print(fw.load('model.json').predict('rows.parquet').sum(), 'numba' in sys.modules)"
    )
    total, loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert float(total) == pytest.approx(data["count"].sum())
    assert loaded == "False"


def test_a_formula_keeps_levels_of_one_row(data):
    lone = data.with_columns(firm=pl.when(pl.int_range(pl.len()) > 0).then("firm").otherwise(pl.lit("lone")))
    model = fw.GAM("score ~ (1 | firm)", preparation=fw.Preparation()).fit(lone)
    assert "lone" in model.random_effects("firm")["level"]


def test_it_is_compared_tuned_and_blended(simple, data):
    line = fw.GLM("count ~ x", **TASK)
    assert fw.compare({"line": line, "gam": simple}, data, folds=3).table()["model"][0] == "gam"
    tuned = fw.tune(simple, data, space={"select": [False, True]}, method="grid", folds=3, holdout=None)
    assert_allclose(tuned.predict(data), simple.predict(data), 0.1)
    assert_allclose(fw.Blend([simple, line], folds=3).fit(data).predict(data), simple.predict(data), 0.3)


@pytest.mark.parametrize(
    ("terms", "method"),
    [("(1 | firm)", "groups"), ("(1 | code)", "groups"), ("(1 | firm) + (1 | rater)", "parametric")],
)
def test_the_bootstrap_resamples_the_levels(data, terms, method):
    frame = data.with_columns(code=pl.col("firm").rank("dense"))
    model = fw.GAM(f"score ~ z + {terms}").fit(frame)
    result = fw.bootstrap(model, frame, replicates=50)
    table = result.coefficients()
    assert result.method == method
    assert table["term"][-1] == "sd(Residual)"
    assert table["std_error"][0] == pytest.approx(model.coefficients()["std_error"][0], 0.35)
    assert abs(table["bias"][2]) < 0.06 * table["estimate"][2]


def test_a_group_that_is_drawn_twice_is_two_groups(data):
    def sizes(fit):
        return fit.random_effects("firm").height, fit.random_effects("firm:g")["level"].str.contains("copy").any()

    result = fw.bootstrap(fw.GAM("score ~ (1 | firm/g)"), data, replicates=3, statistic=sizes)
    assert (result.values == [40, 1]).all()


def test_it_is_simulated_and_explained(model, data):
    assert fw.simulate(model, data, 50).to_numpy().mean() == pytest.approx(data["count"].mean(), 0.02)
    assert set(fw.importance(model, data).table()["column"][:2]) == {"x", "firm"}
    assert_allclose(fw.contributions(model, data).table()["(prediction)"], model.predict(data))


def test_it_is_monitored_and_asked_what_if(simple, data):
    assert "RECALIBRATE" in str(fw.monitor(simple, data.with_columns(pl.col("count") * 2), reference=data))
    row = fw.whatif(simple, data, {"low": {"x": 0.3}}).totals().row(0, named=True)
    assert row["after"] == pytest.approx(simple.predict(data.with_columns(x=0.3)).sum())


def test_it_is_served(model, data):
    rows = data[model.model.columns].head(3).with_columns(firm=pl.Series(["f01", "new", None]))
    answers = json.loads(ServedModel(model.model, "model", RequestLimits()).answer(rows.write_json().encode(), False))
    assert_allclose([answer["prediction"] for answer in answers], model.predict(rows))


def test_its_rating_table_of_a_group_has_the_levels_effects(simple, data):
    table = rating_tables(simple.model, simple.training(data).rows).table("firm").frame()
    effects = simple.random_effects("firm").join(table, left_on="level", right_on="firm")
    assert len(effects) == 40
    assert np.ptp(np.log(effects["relativity"].to_numpy()) - effects["estimate"].to_numpy()) < 1e-9
