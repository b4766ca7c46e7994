import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from partitioned import written
from sklearn.model_selection import cross_val_score

import fitwell as fw

FORMULA = "weeks ~ x + age + g"


@pytest.mark.parametrize("case", range(7))
def test_against_coxph(data, reference, case):
    want = reference["cox"][case]
    model = fw.Cox(**want["args"], event="died").fit(data)
    for name in ("estimate", "std_error"):
        assert_allclose(model.coefficients()[name], want[name], rtol=1e-6)
    assert_allclose(np.diag(model.covariance().drop("term")), np.square(want["std_error"]), rtol=1e-5)
    statistics = model.statistics()
    assert_allclose([statistics["null_log_likelihood"], statistics["log_likelihood"]], want["log_likelihood"])
    assert_allclose(statistics["concordance"], want["concordance"][0], rtol=1e-7)
    if "group" not in want["args"]:
        assert_allclose(statistics["concordance_std_error"], want["concordance"][1], rtol=0.002)  # n / (n - 1)
    assert model.score(data) == pytest.approx(statistics["concordance"])
    assert_allclose(model.tests(data)["statistic"], want["proportional"], rtol=1e-5)
    curves = model.survival(data[:4], reference["times"])
    for name in ("survival", "lower", "upper"):
        assert_allclose(curves[name], want[name], rtol=1e-5, atol=1e-9)


def test_the_baseline_hazard_is_that_of_basehaz(data, reference):
    table = fw.Cox("weeks ~ x + g", event="died", strata="site").fit(data).baseline_hazard()
    assert table["time"].to_list() == reference["baseline"]["time"]
    assert_allclose(table["cumulative_hazard"], reference["baseline"]["hazard"], rtol=1e-6)
    assert table["stratum"].unique(maintain_order=True).to_list() == ["site[north]", "site[south]"]


def test_a_saved_model_predicts_the_chance_by_the_horizon_and_keeps_no_single_time(data, tmp_path):
    fitted = fw.Cox("days ~ x + g", event="died", strata="site", horizon=5).fit(data)
    fitted.save(tmp_path / "cox.json")
    model = fw.load(tmp_path / "cox.json")
    new = data["x", "g", "site"]
    assert_allclose(model.predict(new), 1 - fitted.survival(new)["survival"])
    assert_allclose(model.survival(new, [2, 9])["survival"], fitted.survival(new, [2, 9])["survival"], atol=0.04)
    assert (
        model.survival(new[0], 99)["survival"].to_list() == fitted.survival(new[0], 99)["survival"].to_list() == [None]
    )
    assert sum(len(baseline.times) for baseline in model.task.survival.baselines) < data["died"].sum() / 4

    # The saved covariance gives the curves' own bounds.
    linear = model.predictor.linear
    margin = 1.959964 * np.linalg.norm(linear.design.matrix(new) @ linear.root, axis=1)
    assert_allclose(np.exp(-np.exp(linear.eta(new) + margin)), fitted.survival(new)["lower"], rtol=1e-5)


def test_streamed_files_in_any_order_give_the_same_fit(data, tmp_path):
    model = fw.Cox(FORMULA, event="died", strata="site", group="family")
    want = model.fit(data).coefficients()["estimate", "std_error"]
    with fw.resources(memory="100KB"):
        got = model.fit(written(data.sort("x"), tmp_path)).coefficients()["estimate", "std_error"]
    assert_allclose(got, want, rtol=1e-9)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [((1, 2), None), ((False, True), None), (("censored", "Relapse"), None), (("yes", "no"), "no"), ((1, 0), 0)],
)
def test_the_event_may_be_written_in_any_usual_way(data, labels, positive):
    status = data.with_columns(died=pl.Series(labels).gather(data["died"]))
    model = fw.Cox("days ~ .", event="died", positive=positive).fit(status["days", "died", "x"])
    want = fw.Cox("days ~ x", event="died").fit(data)
    assert_allclose(model.coefficients()["estimate"], want.coefficients()["estimate"])
    assert model.score(status) == pytest.approx(want.score(data))


def test_what_the_strata_or_other_terms_explain_is_aliased(data):
    more = data.with_columns(twice=2 * pl.col("x") + 7, south=(pl.col("site") == "south") * 0.3)
    with pytest.warns(fw.FitwellWarning, match="`twice` and `south` cannot be told"):
        model = fw.Cox("days ~ x + twice + south + site", event="died", strata="site").fit(more)
    plain = fw.Cox("days ~ x", event="died", strata="site").fit(data)
    assert_allclose(model.predict(more), plain.predict(data))
    assert_allclose(model.tests(more)["statistic"][-1], plain.tests(data)["statistic"][-1])
    with pytest.warns(fw.FitwellWarning, match="could not be scored"):
        assert np.isnan(model.predict(more[0].with_columns(twice=0.0)))


def test_strata_with_no_rows_cannot_be_scored_and_those_with_no_events_have_no_risk(data):
    is_odd = (pl.col("site") == "north") & (pl.col("ward") == 1)
    spared = data.filter(~is_odd).with_columns(pl.col("died") * (pl.col("site") == "south"))
    model = fw.Cox("days ~ x", event="died", strata=["site", "ward"]).fit(spared)
    with pytest.warns(fw.FitwellWarning, match="could not be scored"):
        chances = model.predict({"x": [0.0, 0.0], "site": ["north", "north"], "ward": [1, 2]})
    assert_allclose(chances, [np.nan, 0], atol=1e-10)


def test_rows_whose_event_is_missing_are_left_out(data):
    blank = data.with_columns(pl.when(pl.int_range(pl.len()) >= 3).then("died"))
    with pytest.warns(fw.FitwellWarning, match="Left out 3 rows"):
        model = fw.Cox("days ~ x", event="died").fit(blank)
    assert model.statistics() == pytest.approx(fw.Cox("days ~ x", event="died").fit(data[3:]).statistics())


def test_a_level_with_no_event_is_named(data):
    spared = data.with_columns(pl.col("died") * (pl.col("g") != "c"))
    with pytest.warns(fw.FitwellWarning, match=r"`g\[T.c\]` has no finite estimate"):
        table = fw.Cox("days ~ x + g", event="died").fit(spared).coefficients()
    without = fw.Cox("days ~ x + g", event="died").fit(data.filter(pl.col("g") != "c")).coefficients()
    assert_allclose(table["estimate", "std_error"][:2], without["estimate", "std_error"], rtol=1e-5)
    assert table["std_error"][2] is None


def test_no_term_and_no_censoring_give_the_nelson_aalen_estimate():
    model = fw.Cox("t ~ 1", event="e").fit({"t": [3.0, 1.0, 2.0, 4.0], "e": [1, 1, 1, 1]})
    assert_allclose(model.baseline_hazard()["cumulative_hazard"], np.cumsum([1 / 4, 1 / 3, 1 / 2, 1]))
    assert "Events: 4" in model.summary()


def test_scikit_learn_cross_validates_the_concordance(data):
    assert 0.6 < cross_val_score(fw.Cox(FORMULA, event="died"), data.to_pandas(), cv=2).min() < 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": None}, "Name the column"),
        ({"event": "g"}, "has 3 values"),
        ({"formula": "x ~ age"}, "negative in"),
        ({"formula": "log(days) ~ x"}, "must be a column"),
        ({"formula": "Surv(days, died) ~ x"}, "is written"),
        ({"formula": "days ~ x:died"}, "marks the event"),
        ({"formula": "days ~ s(x)"}, "GAM"),
        ({"horizon": 99}, "horizon must lie between"),
        ({"family": "poisson"}, "has no `family`"),
        ({"ties": "exact"}, "efron"),
        ({"cov": "HC3"}, "HC0"),
    ],
)
def test_what_cannot_be_fitted_is_refused(data, options, message):
    with pytest.raises(fw.FitwellError, match=message):
        fw.Cox(**{"formula": FORMULA, "event": "died"} | options).fit(data)
