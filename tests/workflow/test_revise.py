"""Edits by hand, against a plain GLM of the same lines and against what each edit promises."""

import shutil

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")

REGIONS = {"east": 0.0, "north": 0.5, "south": -0.5, "west": 0.02}


def policies(count, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, count)
    region = rng.choice(list(REGIONS), count)
    years = rng.uniform(0.3, 1, count).round(2)
    rate = np.exp(0.0008 * (age - 55) ** 2 + np.vectorize(REGIONS.get)(region))
    columns = {"age": age, "region": region, "noise": rng.normal(size=count).round(3), "years": years}
    return pl.DataFrame(columns | {"claims": rng.poisson(rate * years)})


DATA = policies(3000)


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("revise") / "study"
    fw.study(DATA, "claims", exposure="years", effort="quick", readable={"order": 1}, out=folder)
    return folder


@pytest.fixture(scope="module")
def draft(studied):
    return fw.revise(studied, DATA.reverse())


@pytest.fixture
def folder(studied, tmp_path):
    return shutil.copytree(studied, tmp_path / "study")


def rates(draft, name, values):
    rows = pl.DataFrame({name: values}).join(DATA.head(1).drop(name), how="cross")
    return np.asarray(draft.model.predict(rows))


def test_a_new_draft_is_the_readable_model(studied, draft):
    assert draft.model.predict(DATA) == pytest.approx(fw.load(studied, "readable").predict(DATA), rel=1e-12)
    assert draft.history().is_empty()


def test_given_lines_get_the_values_of_a_plain_glm(draft):
    edited = draft.edit("age", bands=[30, 60], reason="Filed").edit(
        "region", groups=[["north"], ["south"]], reason="So"
    )
    rows = draft.state.review.training.frame().select(DATA.columns)
    lines = rows.with_columns(
        age=(pl.col("age") // 30).cast(pl.String), region=pl.col("region").replace("west", "east")
    )
    plain = fw.GLM("claims ~ age + region", family="poisson", exposure="years").fit(lines)
    assert edited.model.predict(rows) == pytest.approx(plain.predict(lines), rel=0.005)
    assert edited.history()["cost"][0] > 2 * edited.history()["std_error"][0]


def test_a_value_that_is_set_outlasts_later_edits_and_the_total_balances(draft):
    edited = draft.edit("region", base="east", set={"north": 1.2}, reason="Judgement")
    edited = edited.edit("age", straight=True, reason="Simpler").edit("noise", add=True, reason="Asked for")
    north, east = rates(edited, "region", ["north", "east"])
    assert north / east == pytest.approx(1.2, rel=1e-10)
    assert edited.history()["balance"].to_list() == pytest.approx([1, 1, 1])
    assert edited.undo().undo().undo().history().is_empty()


def test_shapes_hold(draft):
    ages = [20, 30, 40, 50, 60, 70]
    assert np.diff(rates(draft.edit("age", monotone="decreasing", reason="r"), "age", range(18, 80))).max() <= 1e-9
    curve = draft.edit("age", points=[18, 30, 45, 60, 79], reason="r")
    assert np.diff(np.log(rates(curve.edit("age", straight=True, reason="r"), "age", ages)), 2) == pytest.approx(0)
    bends = [
        np.abs(np.diff(np.log(rates(one, "age", ages)), 2)).sum()
        for one in (curve, curve.edit("age", smooth=0.8, reason="r"))
    ]
    assert bends[1] < bends[0]
    rounded = np.exp(draft.edit("region", round=1, reason="r").rating.table("region").effect).ravel()
    assert rounded == pytest.approx(rounded.round(1))


@pytest.mark.parametrize("change", [{"freeze": True}, {"base": "south"}])
def test_an_edit_that_moves_nothing_costs_nothing_beyond_noise(draft, change):
    row = draft.edit("region", reason="r", **change).history().row(0, named=True)
    assert row["moved"] < 1e-3
    assert abs(row["cost"]) <= 3 * row["std_error"] + 1e-6


def test_the_best_suggestion_is_what_was_dropped_and_gains_what_that_cost(draft):
    dropped = draft.edit("region", drop=True, reason="r")
    best = dropped.suggestions().row(0, named=True)
    assert best["table"] == "region"
    assert best["gain"] == pytest.approx(dropped.history()["cost"][0], rel=0.15)


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("region", {"set": {"nort": 1.1}}, "no level `nort`. Did you mean `north`"),
        ("region", {"set": {"north": 0}}, "must be above 0"),
        ("region", {"bands": [1]}, "has levels"),
        ("age", {"bands": [40, 30]}, "must rise, but 40 is followed by 30"),
        ("age", {"bands": [30, 200]}, "No training row"),
        ("age", {"bands": [30, 60], "monotone": "decreasing", "base": "<30", "set": {"60+": 2}}, "must be decreasing"),
        ("age", {"band": [30]}, "no option `band`. Did you mean `bands`"),
        ("age", {}, "changes nothing"),
        ("agee", {"drop": True}, "Did you mean `age`"),
        ("years", {"add": True}, "not a variable that the model may use"),
        ("age", {"drop": True, "reason": " "}, "needs a `reason`"),
        ("age", {"drop": True, "part": "severity"}, "without --claims"),
    ],
)
def test_a_bad_edit_is_refused(draft, table, change, message):
    with pytest.raises(fw.FitwellError, match=message):
        draft.edit(table, **{"reason": "r"} | change)


@pytest.mark.parametrize("data", [DATA.head(2900), DATA.with_columns(pl.col("claims").reverse()), DATA.drop("years")])
def test_other_data_are_refused(studied, data):
    with pytest.raises(fw.FitwellError, match="not the data of the study"):
        fw.revise(studied, data)


def test_a_saved_draft_is_a_run_that_keeps_the_seal_and_goes_on(folder):
    before = fw.Study.open(folder)
    draft = fw.revise(folder, DATA).edit("age", bands=[30, 60], reason="As <b>filed</b>")
    record = draft.save().record
    assert (record.run, record.chosen, record.test.opened) == (2, "revised", 0)
    assert [model.digest for model in record.models[:-1]] == [model.digest for model in before.record.models]
    assert fw.load(folder).predict(DATA) == pytest.approx(draft.model.predict(DATA), rel=1e-6)
    assert record.model().cv_loss == pytest.approx(record.model("readable").cv_loss + draft.history()["cost"][0])
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "As &lt;b&gt;filed&lt;/b&gt;" in page
    assert "Only the sealed rows can judge" in page
    assert fw.revise(folder, DATA).history().equals(draft.history())
    assert fw.revise(folder, DATA, fresh=True).history().is_empty()
    assert fw.finalize(folder).record.look.scores["revised"].skill.low > 0


def test_the_command_replays_edits_on_later_rows_and_names_those_that_do_not_apply(folder, draft, tmp_path):
    edits, later = tmp_path / "edits.toml", tmp_path / "later.csv"
    draft.edit("region", set={"west": 1.1}, reason="r").edit("age", bands=[30, 60], reason="r").write(edits)
    policies(800, seed=1).filter(pl.col("region") != "west").write_csv(later)
    app(["revise", str(folder), str(later), "--edits", str(edits), "--new-rows"], standalone_mode=False)
    record = fw.Study.open(folder).record
    assert [revision.table for revision in record.revisions] == ["age"]
    assert ["no level `west`" in one.message for one in record.findings if one.code == "edit-skipped"] == [True]


def test_an_edit_of_one_part_moves_the_product_and_freezing_gains_nothing(tmp_path):
    amounts = np.random.default_rng(2).gamma(2 * DATA["claims"].to_numpy(), 500).round(2)
    costs = DATA.drop("noise").with_columns(amount=amounts).head(1500)
    options = {"claims": "claims", "exposure": "years", "effort": "quick", "readable": {"order": 1}}
    draft = fw.revise(fw.study(costs, "amount", out=tmp_path, **options), costs)
    frozen = draft.edit("age", freeze=True, part="frequency", reason="r")
    frozen = frozen.edit("region", freeze=True, part="frequency", reason="r")
    assert frozen.state.cost().value > -2 * frozen.state.cost().se
    edited = draft.edit("region", part="frequency", base="east", set={"north": 1.2}, reason="r")
    edited.save()
    two = costs.head(2).with_columns(age=40, years=1.0, region=pl.Series(["north", "east"]))
    parts = [fw.load(tmp_path, name).predict(two) for name in ("frequency", "severity")]
    assert parts[0][0] / parts[0][1] == pytest.approx(1.2)
    assert fw.load(tmp_path).predict(two) == pytest.approx(parts[0] * parts[1])


def test_a_dropped_table_shows_as_misfit_and_as_moves(draft):
    dropped = draft.edit("region", drop=True, reason="To see what is missed")
    assert not draft.misfit()["differs"].any()
    assert dropped.misfit().filter("differs")["factor"].to_list() == ["region"]
    ratios = dict(dropped.actual_expected("region").select("level", "ratio").rows())
    assert ratios["north"] / ratios["south"] == pytest.approx(np.e, rel=0.15)
    split = dropped.actual_expected("region", by="age")
    assert split["by"].n_unique() == 3
    assert split["exposure"].sum() == pytest.approx(dropped.actual_expected("region")["exposure"].sum())
    assert draft.moves().filter(pl.col("rows") > 0)["move"].to_list() == ["within 2%"]
    assert dropped.moves()["share"][[0, -1]].to_list() == pytest.approx([0.25, 0.25], abs=0.03)


def test_a_variable_that_only_goes_with_a_control_gains_nothing(tmp_path):
    rng = np.random.default_rng(3)
    year = rng.integers(2021, 2024, 1000)
    columns = {"year": year, "model_year": year - rng.integers(0, 2, 1000), "size": rng.normal(size=1000).round(2)}
    rows = pl.DataFrame(columns).with_columns(y=pl.col("year") - 2022 + pl.col("size") + rng.normal(size=1000))
    options = {"control": "year", "keep": "model_year", "effort": "quick", "readable": {"order": 1}}
    draft = fw.revise(fw.study(rows, "y", out=tmp_path, **options), rows)
    assert draft.suggestions()["gain"].max() < 0.01
    edited = draft.edit("model_year", add=True, bands=[2022], base="<2022", set={"2022+": 1.3}, reason="r")
    assert edited.history()["cost"][0] > 0.1
