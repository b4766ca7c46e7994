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
from fitwell.fitted.model import Model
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


@pytest.mark.parametrize(
    ("family", "change", "words"),
    [
        ("tweedie", pl.col("y") * 1.4, "multiply every prediction by 1."),
        ("tweedie", pl.col("y") * 5, "multiply every prediction by"),
        ("gamma", pl.col("y") * 0.7, "multiply every prediction by 0."),
        ("gamma", pl.col("y") * 1200, "multiply every prediction by 1,"),
        ("gamma", pl.col("y") + 2000, "add "),
        ("gaussian", pl.col("y") * 2, "multiply every prediction by"),
        ("poisson", pl.col("y") * 3, "multiply every prediction by"),
        ("binomial", pl.when(pl.int_range(pl.len()) % 3 == 0).then("y").otherwise(pl.lit("no")), "multiply"),
    ],
)
def test_a_factor_or_a_constant_is_a_change_of_level_whatever_the_link(family, change, words):
    result = fw.monitor(model(family), rows(60_000, 11, family).with_columns(y=change))
    assert result.advice == "recalibrate"
    assert words in result.reason


def test_inflation_shows_through_huge_claims_but_a_deductible_is_not_taken_for_it():
    def claims(seed, count=4000):
        frame = rows(count, seed)
        return frame.with_columns(y=np.random.default_rng(seed).lognormal(7, 2, count))

    own = profiled(fw.GLM("y ~ age", family="gamma").fit(claims(0)), claims(0))
    dearer = [fw.monitor(own, claims(seed).with_columns(pl.col("y") * 1.4)).advice for seed in range(1, 11)]
    assert dearer.count("recalibrate") >= 9
    assert "refit" not in dearer
    assert not any(fw.monitor(own, claims(seed)).drifted for seed in range(1, 11))
    without_small = rows(60_000, 1, "tweedie").with_columns(y=pl.when(pl.col("y") > 100).then("y").otherwise(0))
    assert fw.monitor(model("tweedie"), without_small).advice == "keep"


def test_the_least_change_that_is_stated_is_found_four_times_in_five():
    calm = fw.monitor(model(), rows(1000, 0))
    (finding,) = calm.findings
    least = finding.evidence["least_level"]
    assert (calm.advice, finding.code) == ("keep", "low-power")
    assert f"{np.expm1(least):.0%} or more" in calm.reason
    found = [fw.monitor(model(), rows(1000, seed, extra=lambda age, region: least)).drifted for seed in range(40)]
    assert 0.65 < np.mean(found) < 0.97
    assert not fw.monitor(model("gaussian"), rows(20_000, 1, "gaussian")).findings


def relabelled(frame, count, label, among=None):
    first = (pl.int_range(pl.len()) < count) & (among is None or pl.col("y") == among)
    return frame.with_columns(y=pl.when(first).then(pl.lit(label)).otherwise(pl.col("y").cast(str)))


def test_outcomes_are_matched_whatever_their_case_and_outer_spaces():
    new = rows(2000, 1, "binomial")
    respelled = new.with_columns(pl.col("y").replace({"yes": " YES", "no": "No "}))
    assert fw.monitor(model("binomial"), respelled).outcomes().equals(fw.monitor(model("binomial"), new).outcomes())


def test_unknown_outcomes_are_never_kept_quiet(tmp_path):
    two, three, counts = rows(2000, 1, "binomial"), rows(2000, 1, "multinomial"), rows(2000, 1)
    relabelled(counts, 300, "some").write_parquet(tmp_path / "counts.parquet")
    for family, table, words in [
        ("binomial", relabelled(two, 2000, "yes.", among="yes"), r"such as `yes\.`"),
        ("binomial", relabelled(two, 200, "pending"), "200 rows"),
        ("multinomial", relabelled(three, 2000, "b.", among="b"), "`a`, `b` and `c`"),
        ("poisson", relabelled(counts, 300, "some"), "not a number in 300 rows"),
        ("poisson", tmp_path / "counts.parquet", "not a number in 300 rows"),
    ]:
        with pytest.raises(fw.FitwellError, match=words):
            fw.monitor(model(family), table)
    new_class = fw.monitor(model("multinomial"), relabelled(three, 200, "d"))
    assert (new_class.advice, alarms(new_class)) == ("refit", {("new-class", "y")})
    typo = fw.monitor(model("binomial"), relabelled(two, 1, "Ann Example"))
    assert (typo.advice, alarms(typo)) == ("watch", {("outcomes-unknown", "y")})
    assert "Ann" not in str(typo)
    with_rare = replace(model("multinomial"), profile=replace(model("multinomial").profile, rare_outcomes=200))
    assert fw.monitor(with_rare, relabelled(three, 20, "d")).advice == "keep"
    assert fw.monitor(with_rare, relabelled(three, 200, "d")).advice == "refit"


@pytest.mark.parametrize("column", ["day", "year"])
def test_later_dates_alone_raise_no_alarm(column):
    def sales(seed, first, last):
        rng = np.random.default_rng(seed)
        day = pl.Series(np.datetime64("2021-01-01") + rng.integers(first, last, 3000))
        return pl.DataFrame({"day": day, "year": day.dt.year(), "y": day.cast(int) / 500 + rng.normal(size=3000)})

    train = sales(0, 0, 1095)
    own = profiled(fw.GLM(f"y ~ {column}").fit(train), train)
    later = fw.monitor(own, sales(1, 1095, 1460))
    assert later.advice == "keep"
    assert "later-dates" in [finding.code for finding in later.findings]
    assert ("data-drift", column) in alarms(fw.monitor(own, sales(2, -400, 400)))
    open_ended = pl.concat([sales(3, 1095, 1460), sales(4, 1_000_000, 1_000_001)[:300]]).drop("y")
    assert ("data-drift", column) in alarms(fw.monitor(own, open_ended))


def test_the_number_of_predictions_does_not_grow_with_the_columns(monkeypatch):
    rng = np.random.default_rng(0)
    wide = pl.DataFrame(rng.normal(size=(400, 81))).rename({"column_80": "y"})
    own = profiled(fw.GLM("y ~ .").fit(wide).model, wide)
    calls = []
    monkeypatch.setattr(Model, "mean", lambda self, frame, mean=Model.mean: calls.append(1) or mean(self, frame))
    effects = fw.monitor(own, wide.with_columns(pl.col("column_79") + 1)).columns()["effect"]
    assert len(calls) <= 61
    assert effects[79] == pytest.approx(own.predictor.coefficients[80], rel=0.1)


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
    assert calm.exit_code == 0
    assert [finding["code"] for finding in json.loads(calm.stdout)["findings"]] == ["low-power"]
    assert not (tmp_path / "monitor.html").exists()
    moved = CliRunner().invoke(app, ["monitor", "m.json", "moved.csv", "--time", "day", "--fail-on-drift"])
    assert (moved.exit_code, moved.stdout[:6]) == (1, "WATCH.")
    page = (tmp_path / "monitor.html").read_text()
    assert "&lt;script&gt;$a$" in page
    assert "<script" not in page
