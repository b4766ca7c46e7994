import json
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from portfolios import FAMILIES, estimator, model, rows
from typer.testing import CliRunner

import fitwell as fw
from fitwell.api.monitor import profiled
from fitwell.cli import app
from fitwell.fitted.store import save_model


def alarms(result):
    return {(f.code, *f.columns) for f in result.findings if f.severity != "info"}


@pytest.mark.parametrize("family", FAMILIES)
def test_small_batches_raise_few_false_alarms(family):
    assert sum(fw.monitor(model(family), rows(200, seed, family)).drifted for seed in range(1, 21)) <= 1


def test_significance_alone_keeps_its_error_rate():
    """With no size asked for, only the tests stand between noise and an alarm."""
    loose = {"alpha": 0.2, "psi": 0, "share": 0, "tolerance": 0}
    assert sum(fw.monitor(model(), rows(500, seed), **loose).drifted for seed in range(1, 41)) <= 8


def test_a_large_batch_needs_a_size_that_matters():
    assert fw.monitor(model(), rows(100_000, 1)).advice == "keep"
    # The outcomes come from the model, so that its own error of estimation does not add to the miss of 2%.
    new = rows(100_000, 2, older=1)
    result = fw.monitor(model(), new.with_columns(y=np.random.default_rng(3).poisson(1.02 * model().predict(new))))
    assert result.columns()["p_value"][0] < 1e-6
    assert result.advice == "keep"


def test_small_batches_show_large_drift():
    runs = [fw.monitor(model(), rows(200, seed, older=8, extra=lambda a, r: 0.9)) for seed in range(1, 21)]
    assert sum(("data-drift", "age") in alarms(run) for run in runs) >= 19
    assert sum(run.advice == "recalibrate" for run in runs) >= 18


def test_a_large_batch_shows_modest_drift():
    result = fw.monitor(model(), rows(100_000, 3, extra=lambda age, region: 0.3 * (region == "north")))
    assert [relation.name for relation in result.whole.concept.changed] == ["region"]


def test_the_effect_of_a_shift_has_its_closed_form():
    result = fw.monitor(model(), rows(20_000, 4, older=8).drop("y"))
    assert alarms(result) == {("data-drift", "age"), ("data-drift", "prediction")}
    slope = estimator().coefficients().filter(term="age")["estimate"][0]
    before = result.whole.means[0][0]
    assert_allclose(result.columns()["effect"][0], before * np.expm1(8 * slope), rtol=0.1)
    assert (result.advice, result.outcomes().height) == ("watch", 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_change_of_level_is_told_from_one_of_shape(family):
    level = fw.monitor(model(family), rows(20_000, 5, family, extra=lambda age, region: 0.6))
    assert (level.advice, alarms(level)) == ("recalibrate", {("concept-drift",)})
    shape = fw.monitor(model(family), rows(20_000, 6, family, extra=lambda age, region: 0.9 * (age > 55)))
    assert shape.advice == "refit"
    assert alarms(shape) - {("concept-drift",)} == {("concept-drift", "age")}


def test_actual_against_expected_and_its_correction():
    new = rows(5000, 7, extra=lambda age, region: np.log(1.5))
    result, ratio = fw.monitor(model(), new), new["y"].sum() / model().predict(new).sum()
    assert_allclose(result.outcomes()["now"][0], ratio)
    assert f"by {ratio:.2f}" in result.reason


def test_noisier_outcomes_raise_the_loss():
    new = rows(3000, 8, "gaussian").with_columns(pl.col("y") + np.random.default_rng(9).normal(0, 0.4, 3000))
    result = fw.monitor(model("gaussian"), new)
    assert (result.advice, result.whole.concept.alarms) == ("refit", ["(loss)"])


def test_new_levels_and_blanks_are_weighted_by_exposure():
    first = pl.int_range(pl.len()) < 300
    new = rows(3000, 9).with_columns(
        region=pl.when(first).then(pl.lit("mars")).otherwise("region"), tenure=pl.when(~first).then("tenure")
    )
    result, share = fw.monitor(model(), new), new["years"][:300].sum() / new["years"].sum()
    assert alarms(result) == {("data-drift", "region"), ("data-drift", "tenure")}
    assert_allclose([result.columns()["unseen"][1], result.columns()["missing_now"][2]], share)
    assert "`mars`" in result.findings[0].message
    slight = new.with_columns(years=pl.when(first).then(1e-4).otherwise("years")).drop("y")
    assert not fw.monitor(model(), slight).drifted


def test_groups_widen_the_tests():
    def panel(seed):
        people = rows(150, seed, "gaussian").with_row_index("person")
        noise = np.random.default_rng(seed).normal(0, 0.1, 3000)
        return pl.concat([people] * 20).with_columns(pl.col("y") + noise)

    grouped = profiled(fw.GLM("y ~ age + region", group="person").fit(panel(0)), panel(0))
    assert sum(fw.monitor(grouped, panel(seed)).drifted for seed in range(1, 11)) <= 1


def dated(frame, month):
    return frame.with_columns(day=date(2025, month, 9))


def test_periods_find_a_late_change():
    months = [dated(rows(2000, m, extra=lambda a, r, m=m: 0.4 * (m == 12)), m) for m in range(1, 13)]
    result = fw.monitor(model(), pl.concat(months), time="day", period="month")
    assert result.periods().filter(pl.col("concept_drift") != "")["period"].to_list() == ["2025-12"]
    assert result.advice == "recalibrate"
    assert "2025-12" in result.reason
    assert fw.monitor(model(), rows(900, 1), time="tenure").periods()["rows"].sum() == 900


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_few_rows_say_nothing(family, count):
    assert fw.monitor(model(family), rows(count, 1, family)).advice == "keep"


def test_the_profile_survives_saving_and_holds_no_lone_outcome(tmp_path):
    train = rows(2000, 0).with_columns(
        region=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("x")).otherwise("region")
    )
    own = profiled(fw.GLM("y ~ age + region", family="poisson", preparation=fw.Preparation()).fit(train), train)
    assert not own.profile.performance.by_column["region"].expected[-3:].any()
    save_model(own, tmp_path / "m.json")
    assert fw.monitor(tmp_path / "m.json", rows(500, 1)).columns().equals(fw.monitor(own, rows(500, 1)).columns())


def with_employer(frame, seed, chances):
    drawn = np.random.default_rng(seed).choice(len(chances), len(frame), p=chances / chances.sum())
    return frame.with_columns(employer=pl.Series([f"firm {number}." for number in drawn]))


@pytest.mark.parametrize("chances", [np.ones(300), 1 / np.arange(1, 2000), np.r_[np.full(3, 1e4), np.ones(3000)]])
def test_rare_labels_are_not_stored_and_raise_no_alarm_at_their_usual_rate(chances, tmp_path):
    train = with_employer(rows(1500, 0, "gaussian"), 0, chances)
    glm = fw.GLM("y ~ age + employer", preparation=fw.Preparation())
    own = profiled(glm.fit(train).model, train)
    counts = train["employer"].value_counts()
    assert set(own.profile.columns["employer"].levels) == set(counts.filter(pl.col("count") >= 5)["employer"])
    assert "rare or unseen level" in own.profile.columns["employer"].flags(train["employer"])
    new = with_employer(rows(20_000, 1), 1, chances).drop("y")
    assert not fw.monitor(own, new).drifted
    renamed = pl.when(pl.int_range(pl.len()) % 3 == 0).then(pl.format("new {}", pl.int_range(pl.len())))
    result = fw.monitor(own, new.with_columns(employer=renamed.otherwise("employer")))
    assert ("data-drift", "employer") in alarms(result)
    assert "`new " not in result.findings[0].message


def test_refusals():
    new = rows(100, 1)
    for given, table, options, words in [
        (estimator(), new, {}, "reference"),
        (model(), new.drop("age"), {}, "`age`"),
        (model(), new.with_columns(y=-1), {}, "100 rows"),
        (model(), new.with_columns(years=0.0), {}, "positive exposure"),
        (model(), new, {"time": "age", "period": "month"}, "needs dates"),
        (model(), new, {"alpha": 2}, "between 0 and 1"),
    ]:
        with pytest.raises(fw.FitwellError, match=words):
            fw.monitor(given, table, **options)


def test_a_frozen_model_takes_reference_rows():
    result = fw.monitor(replace(model(), profile=None), rows(2000, 1, older=8), reference=rows(3000, 0))
    assert ("data-drift", "age") in alarms(result)
    assert "reference-in-sample" in [finding.code for finding in result.findings]


def test_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model(), tmp_path / "m.json")
    rows(500, 1).write_csv("calm.csv")
    odd = pl.when(pl.col("age") > 65).then(pl.lit("<script>$a$")).otherwise("region")
    pl.concat(dated(rows(500, m, older=8), m) for m in (1, 2)).with_columns(region=odd).write_csv("moved.csv")
    calm = CliRunner().invoke(app, ["monitor", "m.json", "calm.csv", "--json", "--fail-on-drift"])
    assert (calm.exit_code, json.loads(calm.stdout)["findings"]) == (0, [])
    assert not (tmp_path / "monitor.html").exists()
    moved = CliRunner().invoke(app, ["monitor", "m.json", "moved.csv", "--time", "day", "--fail-on-drift"])
    assert (moved.exit_code, moved.stdout[:6]) == (1, "WATCH.")
    page = (tmp_path / "monitor.html").read_text()
    assert "&lt;script&gt;$a$" in page
    assert "<script" not in page
