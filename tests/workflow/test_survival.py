import shutil

import duckdb
import numpy as np
import polars as pl
import pytest
from audit_tables import audited, found
from numpy.testing import assert_allclose

import fitwell as fw
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.glm import GLM
from fitwell.table.source import Y
from fitwell.workflow.survival_checks import proportional_hazards

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")


def lives(rows, seed=0, rate=0.15, stay=400, shapes=(1.5, 1.5)):
    """Weibull times, of which about four in five are censored, and sooner if they are at more risk."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(rows)
    treated = rng.integers(0, 2, rows)
    hazard = rate * np.exp(0.8 * x - 0.7 * treated)
    ends = 365 * (rng.exponential(size=rows) / hazard) ** (1 / np.take(shapes, treated))
    days = np.minimum(ends, rng.exponential(stay * np.exp(-0.3 * x)))
    columns = {"x": x, "arm": np.take(["control", "treated"], treated), "days": np.ceil(days)}
    return pl.DataFrame(columns | {"status": np.where(days == ends, "died", "censored")})


def true_hazard(table, days):
    return 0.15 * np.exp(0.8 * table["x"] - 0.7 * (table["arm"] == "treated")).to_numpy() * (days / 365) ** 1.5


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("survival")
    return fw.study(lives(6000), "days", event="status", horizon=365, effort="quick", final=True, out=out)


def test_predicted_survival_is_calibrated_under_heavy_censoring(study):
    new = lives(4000, seed=1)["x", "arm"].sort("x")
    assert study.verdict == "usable"
    assert not [finding for finding in study.findings if finding.severity != "info"]
    assert_allclose(study.predict(new), 1 - study.load().survival(new)["survival"])
    for days in (180, 365, 700):
        predicted = 1 - study.load().survival(new, days)["survival"].to_numpy()
        truth = -np.expm1(-true_hazard(new, days))
        assert_allclose(predicted.reshape(4, -1).mean(axis=1), truth.reshape(4, -1).mean(axis=1), rtol=0.15, atol=0.01)


def test_the_tables_hold_hazard_ratios_and_the_baseline_model_is_one_curve(study):
    table = study.load("readable").rating.table("arm")
    assert table.measure == "hazard ratio"
    ratios = table.frame()["hazard_ratio"]
    assert ratios.min() / ratios.max() == pytest.approx(np.exp(-0.7), rel=0.15)
    assert np.ptp(study.load("baseline").predict(lives(9))) == 0


def test_the_test_rows_and_the_report_have_the_usual_scores(study):
    for fit in (study.record.survival, study.record.look.survival):
        assert 0.68 < fit.scores["readable"].concordance.value < 0.78
    report = (study.path / "report.html").read_text()
    assert all(words in report for words in ("Kaplan-Meier", "Brier score", "The baseline hazard", "do not apply"))


@pytest.mark.parametrize("name", ["readable", "boosting"])
def test_sql_gives_the_chance_by_the_horizon(study, name):
    new = lives(50, seed=2)["x", "arm"]
    model = study.load(name)
    assert_allclose(duckdb.sql(fw.to_sql(model, table="new")).fetchnumpy()["prediction"], model.predict(new), 1e-6)


def test_monitoring_tells_a_higher_hazard_from_a_shorter_follow_up(study):
    def codes(table):
        return {finding.code for finding in fw.monitor(study, table).findings}

    assert not codes(lives(4000, seed=3, stay=120)) & {"data-drift", "concept-drift"}
    assert "concept-drift" in codes(lives(4000, seed=3, rate=0.3))
    assert "no-outcomes" in codes(lives(300, seed=3)["x", "arm"])


def test_a_revision_is_saved_with_its_hazard_ratio(study, tmp_path):
    folder = shutil.copytree(study.path, tmp_path / "copy")
    draft = fw.revise(folder, lives(6000)).edit("arm", set={"control": 1.6}, reason="As in the trial")
    draft.save()
    hazards = -np.log1p(-fw.load(folder).predict({"x": [0, 0], "arm": ["control", "treated"]}))
    assert hazards[0] / hazards[1] == pytest.approx(1.6)
    assert draft.model.predict({"x": [0, 0], "arm": ["control", "treated"]}) == pytest.approx(-np.expm1(-hazards))
    assert fw.finalize(folder).record.scores("readable") == study.record.scores("readable")


def test_crossing_hazards_are_named():
    training = audited(lives(1500, rate=0.6, shapes=(0.7, 2)), "days", event="status").training
    check = proportional_hazards(Outcomes(training.task, training.frame()), GLM().refit(training).model)
    assert check.finding.columns == ("arm",)


@pytest.mark.parametrize(
    ("names", "target", "is_asked"),
    [
        ({}, "days", True),
        ({"days": "y", "status": "cens"}, "y", True),
        ({"days": "time"}, "status", True),
        ({"status": "marital_status"}, "days", False),
        ({"days": "price"}, "price", False),
    ],
)
def test_the_audit_asks_about_a_table_that_looks_censored(names, target, is_asked):
    questions = found(audited(lives(200).rename(names), target), "censored")
    assert [finding.severity for finding in questions] == (["danger"] if is_asked else [])


def test_columns_that_give_away_the_duration_are_set_aside_and_the_date_of_entry_is_not():
    table = lives(600, rate=0.6)
    rng = np.random.default_rng(1)
    days = table["days"].to_numpy()
    start = rng.integers(0, 3000, 600)
    entry = np.where(table["status"] == "died", rng.uniform(0, 3000 - days), 3000 - days)
    planted = {"months": days // 30, "paid": days * rng.uniform(1, 2, 600), "start": start, "end": start + days}
    planted |= {"relapse": np.minimum(days, rng.exponential(300, 600).round()), "entry": entry / 7}
    assert audited(table, "days", planted, event="status").features == ("x", "arm", "entry")


def test_a_control_stays_in_the_rows():
    training = audited(lives(200), "days", event="status", control=["arm"]).training
    assert training.formula.columns == ["x"]
    assert "arm" in training.frame()


def test_an_event_on_the_first_day_counts():
    table = lives(300, rate=0.6).with_columns(pl.col("days") // 60)
    training = audited(table, "days", event="status", test_size=0).training
    assert training.frame()[Y].sum() == (table["status"] == "died").sum()


def test_the_question_of_censoring_can_be_answered():
    assert not found(audited(lives(200), "days", keep=["status"]), "censored")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 9}, "Give --event too"),
        ({"event": "status", "family": "gamma"}, "`--family` does not apply"),
        ({"event": "days"}, "cannot have another role"),
        ({"event": "x"}, "must say only whether"),
        ({"event": "status", "horizon": 1e6}, "horizon must lie between"),
    ],
)
def test_what_cannot_be_studied_is_refused(options, message):
    with pytest.raises(fw.FitwellError, match=message):
        audited(lives(200), "days", **options)
