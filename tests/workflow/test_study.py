import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_poisson_deviance, roc_auc_score

import fitwell as fw
from fitwell.api.demo import portfolio
from fitwell.core.finding import Option
from fitwell.deploy.scoring import score
from fitwell.table.reading.scan import open_table
from fitwell.workflow import folder as folders
from fitwell.workflow.verdict import judged

DATA = portfolio(5000)
# Claims are made commoner and more predictable, so that few rows show a clear signal.
DATA = DATA.with_columns(claims=np.random.default_rng(1).poisson(DATA["years"] * np.exp(0.15 * DATA["bonus"] - 1)))
pytestmark = pytest.mark.filterwarnings("ignore:The table holds")
OPTIONS = {"target": "claims", "exposure": "years", "effort": "quick"}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return fw.study(DATA, out=tmp_path_factory.mktemp("first") / "study", save_predictions=True, **OPTIONS)


@pytest.fixture
def copy(first, tmp_path):
    return shutil.copytree(first.path, tmp_path / "study")


def codes(study):
    return {finding.code for finding in study.findings}


def test_the_record_has_what_the_format_promises(first):
    record = json.loads((first.path / "study.json").read_text())
    assert (record["format"], record["verdict"], record["test"]["opened"]) == (2, "usable", 0)
    assert record["test"]["rows"] == pytest.approx(1000, abs=3)
    assert {"baseline", "glm", "readable", "best"} <= {model["name"] for model in record["models"]}
    assert set(record["features"]) == set(DATA.columns) - {"claims", "years"}
    assert all(finding["severity"] == "info" for finding in record["findings"])


def test_the_scores_are_those_of_the_out_of_fold_predictions(first):
    kept = first.predictions()
    assert kept["target"].to_list() == DATA["claims"].gather(kept["row"] - 1).to_list()
    for name, loss in first.models().select("name", "cv_loss").rows():
        assert loss == pytest.approx(mean_poisson_deviance(kept["target"], kept[name]))
    trained = DATA[kept["row"] - 1].with_columns(kept["fold"], kept["baseline"])
    others, held = trained.filter(pl.col("fold") != 1), trained.filter(fold=1)
    np.testing.assert_allclose(held["baseline"], held["years"] * others["claims"].sum() / others["years"].sum())


def test_a_study_gives_its_own_split_of_the_table_in_any_order(first):
    training, test = first.split(DATA.reverse())
    assert training.reverse().equals(DATA[first.predictions()["row"] - 1])
    assert len(test) == first.record.test.rows
    assert test.reverse().equals(fw.split(DATA, "claims").test)


def test_every_model_is_proportional_to_exposure_and_ignores_the_batch(first):
    for name in first.models()["name"]:
        usual = first.predict(DATA[:50], name)
        np.testing.assert_allclose(first.predict(DATA[:50].with_columns(pl.col("years") * 2), name), 2 * usual)
        np.testing.assert_allclose(first.predict(DATA[7:8, ::-1], name), usual[7:8], rtol=1e-12)


def test_the_test_score_is_that_of_the_rows_that_did_not_train(first, copy):
    sealed = DATA.with_row_index(offset=1).filter(~pl.col("index").is_in(first.predictions()["row"].to_list()))
    look = fw.finalize(copy).record.look
    assert look.scores["glm"].loss.value == pytest.approx(
        mean_poisson_deviance(sealed["claims"], first.predict(sealed, "glm"))
    )


def test_a_replay_gives_the_same_models(first, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    again = fw.study(DATA, out=tmp_path / "again", config=first.path / "options.toml")
    assert again.record.fingerprint == first.record.fingerprint


def test_a_second_run_keeps_the_seal_the_first_run_and_the_count_of_looks(first, copy):
    assert not fw.finalize(copy).record.look.changed
    grown = pl.concat([DATA, portfolio(500, seed=1)]).with_row_index("place").sample(fraction=1, shuffle=True, seed=0)
    second = fw.study(
        grown.drop("place"), out=copy, drop="colour", save_predictions=True, seed=5, final=True, **OPTIONS
    )
    trained = set(grown["place"].gather(second.predictions()["row"] - 1) + 1)
    assert {row for row in trained if row <= len(DATA)} == set(first.predictions()["row"])
    assert "seal-broken" not in codes(second)
    assert (second.record.test.opened, second.record.look.changed, second.verdict) == (2, True, "caution")
    assert "the model changed between looks" in (copy / "report.html").read_text()
    np.testing.assert_array_equal(fw.load(copy, run=1).predict(DATA[:9]), first.predict(DATA[:9]))
    assert "drop=['colour']" in second.runs()["changed"][1]


def test_changed_values_break_the_seal_aloud(copy):
    study = fw.study(DATA.with_columns(pl.col("power") + 1), out=copy, **OPTIONS)
    assert "seal-broken" in codes(study)
    assert study.verdict == "caution"


def test_a_run_that_dies_while_writing_leaves_the_earlier_one_whole(first, copy, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(folders.os, "fsync", die)
    with pytest.raises(KeyboardInterrupt):
        fw.study(DATA[:300], out=copy, **OPTIONS)
    monkeypatch.undo()
    for name in ("study.json", "report.html", "options.toml"):
        assert (copy / name).read_bytes() == (first.path / name).read_bytes()
    assert fw.finalize(copy).record.run == 1


def test_a_folder_that_is_not_a_study_is_left_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(fw.FitwellError, match="not a study"):
        fw.study(DATA, out=tmp_path, **OPTIONS)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["study.json", "runs/1/models/glm.json"])
@pytest.mark.parametrize("content", [b"", b"{}", b'{"format": 1', b"\xff\x00"])
def test_a_damaged_folder_gets_a_message(copy, name, content):
    (copy / name).write_bytes(content)
    with pytest.raises(fw.FitwellError, match="damaged"):
        fw.load(copy, "glm")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "clams"}, "Did you mean `claims`"),
        ({"efort": "quick"}, "Did you mean `effort`"),
        ({"test_size": 2}, "`test_size` cannot be 2"),
        ({"family": "gamma"}, "amounts above 0"),
        ({"drop": "years"}, "cannot be dropped"),
        ({"cutoff": "f1"}, "two classes"),
        ({"readable": {"monotonic": {}}}, "Did you mean `monotone`"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(options, words, tmp_path):
    with pytest.raises(fw.FitwellError, match=words):
        fw.study(DATA, out=tmp_path / "study", **OPTIONS | options)
    assert not (tmp_path / "study").exists()


def test_noise_is_unusable(tmp_path):
    rng = np.random.default_rng(0)
    noise = pl.DataFrame({f"x{j}": rng.normal(size=150) for j in range(20)} | {"y": rng.choice(["no", "yes"], 150)})
    assert fw.study(noise, "y", out=tmp_path / "study", effort="quick").verdict == "unusable"


def test_a_normal_study_of_three_classes_scores_each(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    data = pl.DataFrame({"x": x, "y": np.array(["a", "b", "c"])[np.digitize(x + rng.normal(size=300), [-0.6, 0.6])]})
    study = fw.study(data, "y", out=tmp_path / "study", final=True)
    scored = score(study.load(), pl.DataFrame({"x": [-2.0, 2.0]}))
    assert scored.columns == ["x", "prediction", "probability_a", "probability_b", "probability_c", "flags"]
    assert scored["prediction"].to_list() == ["a", "c"]


def test_a_cutoff_and_balancing_reach_the_saved_model(tmp_path):
    data = DATA.select("bonus", "power", "mileage", claimed=pl.col("claims") > 1)
    options = {"cutoff": "recall=0.8", "balance": "undersample", "metric": "precision"}
    study = fw.study(data, "claimed", out=tmp_path / "s", effort="quick", **options).finalize()
    test = study.split(data).test
    tested = study.record.scores().metrics
    assert tested["auc"].value == pytest.approx(roc_auc_score(test["claimed"], study.predict(test)))
    assert tested["precision"].value == pytest.approx(
        test["claimed"].filter(study.predict(test) >= study.load().cutoff).mean()
    )
    assert f"<strong>AUC</strong> {tested['auc'].value:.3g}" in (study.path / "report.html").read_text()
    predicted = study.predict(data)
    assert "resampled" in codes(study)
    assert predicted.mean() == pytest.approx(data["claimed"].mean(), rel=0.1)
    assert np.mean(predicted[data["claimed"].to_numpy()] >= study.load().cutoff) == pytest.approx(0.8, abs=0.12)


def test_a_chosen_preparation_reaches_the_models(tmp_path):
    study = fw.study(DATA[:600], out=tmp_path / "s", preparation={"impute": "drop_rows"}, **OPTIONS)
    assert not any("missing" in name for name in study.load("glm").predictor.design.names)
    assert np.isfinite(study.predict(DATA)).all()


def test_dates_that_a_frame_holds_as_text_are_dates(tmp_path):
    rng = np.random.default_rng(0)
    days = pl.Series(np.datetime64("2020-01-01") + rng.integers(0, 700, 500))
    weekend = (days.dt.weekday() > 5).to_numpy()
    data = pl.DataFrame({"day": days.cast(pl.String), "y": 3 * weekend + rng.normal(size=500)})
    study = fw.study(data, "y", out=tmp_path / "s", effort="quick", keep=["day"])
    assert "text-dates" in codes(study)
    assert study.predict(data, "readable") == pytest.approx(3 * weekend, abs=0.5)


@pytest.mark.parametrize("name", ["age", "âge", "cost $USD", "it's", "a;b", '"x"', "$(id)"])
def test_a_remedy_can_be_pasted_into_a_shell(name):
    typed = str(Option("keep", name)).strip("`")
    echoed = subprocess.run(f"printf %s, {typed}", shell=True, capture_output=True, check=True)
    assert echoed.stdout.decode() == f"--keep,{name},"


def test_the_order_of_rows_and_columns_changes_no_model(first, tmp_path):
    other = fw.study(DATA[np.random.default_rng(0).permutation(len(DATA)), ::-1], out=tmp_path / "s", **OPTIONS)
    for name in first.models()["name"]:
        np.testing.assert_array_equal(other.predict(DATA, name), first.predict(DATA, name))


def test_a_changed_model_is_refused(copy):
    models = copy / "runs" / "1" / "models"
    shutil.copy(models / "baseline.json", models / "glm.json")
    for use in (lambda: fw.load(copy, "glm"), lambda: fw.finalize(copy)):
        with pytest.raises(fw.FitwellError, match=r"glm\.json` has changed"):
            use()


def test_a_record_from_a_backup_loses_no_run_and_no_look(copy):
    backup = (copy / "study.json").read_bytes()
    shutil.copytree(copy / "runs" / "1", copy / "runs" / "2")
    for path in (copy / "study.json", copy / "runs" / "2" / "study.json"):
        path.write_bytes(backup.replace(b'"run": 1', b'"run": 2'))
    fw.finalize(copy)
    (copy / "study.json").write_bytes(backup)
    earlier = folders.Folder(copy).earlier()
    assert (earlier.run, earlier.test.opened) == (2, 1)
    assert fw.finalize(copy).record.test.opened == 2


def test_what_a_file_manager_leaves_does_not_block_a_folder(tmp_path):
    (tmp_path / ".DS_Store").touch()
    assert folders.Folder(tmp_path).earlier() is None


def test_sealed_rows_are_announced_and_scoring_their_outcomes_is_a_look(first, copy):
    model = fw.load(copy)
    trained = DATA[first.predictions()["row"] - 1]
    assert not [one for rows in (trained, portfolio(20_000, seed=7)) for one in model.sealed_rows(open_table(rows))]
    with pytest.warns(fw.FitwellWarning, match="all of the study's 1,000 sealed"):
        model.predict(DATA.drop("claims"))
    assert "sealed-rows" in codes(fw.whatif(model, DATA, "age += 1", draws=100))
    assert fw.Study.open(copy).record.test.opened == 0
    for _ in range(2):
        assert "sealed-rows" in codes(fw.monitor(fw.load(copy, "boosting"), DATA))
    assert [look.by for look in fw.Study.open(copy).record.test.looks] == ["monitor"]
    assert fw.finalize(copy).verdict == "caution"


def test_a_few_test_rows_do_not_make_the_headline(copy):
    record = fw.finalize(copy).record
    few = judged(replace(record, test=replace(record.test, looks=(replace(record.look, rows=5),))))
    assert few.scores() == few.model().cv != record.scores()
    assert "5 sealed rows say too little" in few.reason


def test_a_pure_premium_balances_and_a_warning_of_the_checks_reaches_the_verdict(tmp_path):
    rng = np.random.default_rng(0)
    years, x = rng.choice([0.1, 0.5, 1], 4000), rng.normal(size=4000)
    cost = rng.gamma(1.5 * rng.poisson(years**0.4 * np.exp(0.5 * x)), 700)
    data = pl.DataFrame({"x": x, "years": years, "cost": cost})
    study = fw.study(data, "cost", out=tmp_path / "s", exposure="years", effort="quick", test_size=0)
    for name in study.models()["name"]:
        assert study.predict(data, name).sum() == pytest.approx(cost.sum(), rel=1e-7)
    assert study.verdict == "caution"
    assert "not proportional to the exposure" in study.record.reason


def test_no_file_names_what_few_rows_hold(tmp_path):
    rng = np.random.default_rng(0)
    x, rare = rng.normal(size=150), np.arange(150) < 24
    employer = np.where(rare, [f"Zed{i // 3}" for i in range(150)], rng.choice(["a", "b"], 150))
    grade = np.array(["low", "mid", "top", "Zed"])[np.digitize(x + rng.normal(0, 0.5, 150) + 2 * rare, [-0.5, 0.5])]
    grade[-3:] = "Zed"
    data = pl.DataFrame({"x": x, "employer": employer, "grade": grade})
    study = fw.study(data, "grade", out=tmp_path / "s", final=True)
    assert "rare-classes" in codes(study)
    assert study.load().classes_ == ["low", "mid", "top"]
    for path in study.path.rglob("*.*"):  # a long array of numbers is in base 64, which spells anything by chance
        assert not re.search(rb"Zed\d?\b", re.sub(rb'"zlib":"[^"]*"', b"", path.read_bytes())), path.name
