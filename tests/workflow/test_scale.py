import numpy as np
import polars as pl
import pytest
from partitioned import portfolio, written
from polars.testing import assert_frame_equal

import fitwell as fw
from fitwell.core.families import family_named
from fitwell.core.task import Task
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn import validation
from fitwell.learn.blend import cross_blended, cross_weights
from fitwell.learn.glm import GLM
from fitwell.learn.trees.boosting import Boosting
from fitwell.learn.trees.estimator import TreeData
from fitwell.table.source import KEY, ROW, WEIGHT, Y, collect, rows_of
from fitwell.table.splits import copies, seal
from fitwell.workflow import scores, search, setup
from fitwell.workflow.candidates import Average
from fitwell.workflow.ensemble import Ensemble
from fitwell.workflow.entries import Entry
from fitwell.workflow.options import Options

FRAME = portfolio(1500).drop("bonus")
OPTIONS = {"target": "claims", "exposure": "years", "effort": "quick", "save_predictions": True}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return fw.study(FRAME, out=tmp_path_factory.mktemp("whole") / "study", final=True, **OPTIONS)


def sealed_rows(data, memory=None, **options):
    with fw.resources(memory=memory):
        found = setup.set_up(data, Options(**{"target": "claims"} | options), None, np.zeros(0))
        return collect(found.sealed.test)[ROW].to_list(), found


def test_a_streamed_study_that_analyses_a_sample_still_scores_every_row(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(scores, "_MAX_ROWS", 250)
    study = fw.study(written(FRAME, tmp_path / "data"), out=tmp_path / "study", memory="200KB", final=True, **OPTIONS)
    assert "analysis-sampled" in {finding.code for finding in study.findings}
    rows = study.predictions()
    assert_frame_equal(rows.drop("best"), whole.predictions().drop("best"), rel_tol=1e-8)
    for name in ("baseline", "glm", "readable", "boosting"):
        got, want = study.record.model(name), whole.record.model(name)
        assert got.cv_loss == pytest.approx(want.cv_loss, rel=1e-9)
        assert got.cv_se == pytest.approx(want.cv_se, rel=0.05)
        assert got.fold_losses == pytest.approx(want.fold_losses, rel=1e-9)
        assert study.record.scores(name).loss.value == pytest.approx(whole.record.scores(name).loss.value, rel=1e-9)
    losses = family_named("poisson").loss(rows["target"].to_numpy(), rows["best"].to_numpy())
    assert study.record.model("best").cv_loss == pytest.approx(losses.mean())
    assert study.record.look.rows == whole.record.look.rows > 250


def test_a_model_that_learned_from_a_sample_is_named_even_if_it_is_not_chosen(tmp_path, monkeypatch):
    tree_data = TreeData.of
    monkeypatch.setattr(
        TreeData, "of", lambda training, preparation, _, seed: tree_data(training, preparation, 30, seed)
    )
    monkeypatch.setattr(Ensemble, "of", lambda *_: Ensemble({"glm": 1.0}, {}))
    study = fw.study(FRAME["power", "years", "claims"][:300], out=tmp_path, **OPTIONS)
    (said,) = (finding.message for finding in study.findings if finding.code == "sampled")
    assert said.startswith("`boosting`: The model learned from a random sample")


def test_an_interrupted_study_resumes_and_ends_as_if_it_had_not_been(whole, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def run(frame, steps):
        return fw.study(frame, out=tmp_path, progress=steps.append, **OPTIONS)

    with monkeypatch.context() as patch:
        patch.setattr(Boosting, "learn", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(FRAME, [])
        saved = sorted((tmp_path / "runs/.unfinished").glob("*/*.json"))
        assert len(saved) == 9
        saved[3].write_text(saved[3].read_text()[:50])

        # One changed value makes the finished fits those of another table.
        patch.setattr(Average, "learn", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(FRAME.with_columns(pl.col("power") + 1e-9), steps := [])
        assert steps[-1].startswith("Fitting baseline")

    study = run(FRAME, steps := [])
    assert [step.split(":")[0] for step in steps if step.startswith("Resuming")] == [
        f"Resuming {name}" for name in ("baseline", "glm", "readable")
    ]
    assert study.record.fingerprint == whole.record.fingerprint
    assert_frame_equal(study.predictions(), whole.predictions(), check_exact=True)
    assert not (tmp_path / "runs/.unfinished").exists()


@pytest.mark.parametrize("case", ["plain", "coarse", "group", "time", "both"])
def test_every_route_seals_the_same_rows(case, tmp_path):
    frame = portfolio(2000).with_columns(owner=pl.int_range(pl.len()) // 3, day=pl.int_range(pl.len()) // 7)
    frame = frame["region", "bonus", "claims"] if case == "coarse" else frame
    options = {"group": {"group": "owner"}, "time": {"time": "day"}, "both": {"group": "owner", "time": "day"}}
    want, found = sealed_rows(frame, **options.get(case, {}))
    assert found.sealed.seal.separate_copies == (case == "coarse")
    data = written(frame, tmp_path, cuts=(0.37,), ending="csv" if case == "plain" else "parquet")
    got, other = sealed_rows(data, "100KB", **options.get(case, {}))
    assert got == want
    assert [str(finding) for finding in other.findings] == [str(finding) for finding in found.findings]


def test_lookalikes_in_a_very_large_table_are_sealed_by_position(tmp_path, monkeypatch):
    monkeypatch.setattr(seal, "MAX_NUMBERED", 100)
    frame = portfolio(2000)["region", "bonus", "claims"]
    rows, found = sealed_rows(frame)
    assert "seal-by-position" in {finding.code for finding in found.findings}
    assert len(rows) == pytest.approx(400, abs=3)
    assert sealed_rows(written(frame, tmp_path), "100KB")[0] == rows


def test_copies_are_counted_a_range_of_keys_at_a_time(monkeypatch):
    monkeypatch.setattr(copies, "_KEYS_AT_ONCE", 3000)
    frame = pl.DataFrame({"a": np.random.default_rng(0).integers(0, 15_000, 20_000)})
    assert copies.count_copies(rows_of(frame), ["a"]) == len(frame) - frame["a"].n_unique()


def test_a_label_for_each_row_of_a_large_table_is_set_aside_before_it_is_counted(monkeypatch):
    monkeypatch.setattr(setup, "MAX_LABELS", 1000)
    frame = portfolio(6000).with_columns(note=pl.format("see {}", pl.int_range(pl.len())))
    found = sealed_rows(frame)[1]
    assert "note" not in found.training.column_stats.schema
    assert [finding.code for finding in found.findings if finding.columns == ("note",)] == ["identifier"]


def test_scores_from_batches_respect_groups():
    rng, size = np.random.default_rng(0), 40_000
    group = np.arange(size) // 4
    y, task = rng.normal(size=size // 4)[group] + 5, Task("y", family_named("gaussian"))
    means = {"baseline": np.full(size, 5.0), "best": (y + 5) / 2}
    frame = pl.DataFrame({Y: y, WEIGHT: rng.uniform(1, 2, size), KEY: 1 + group / size} | means)
    got = scores.score_rows(task, rows_of(frame), {name: name for name in means})
    want = scores.score_all(Outcomes(task, frame), means)
    for name, part in [("baseline", "loss"), ("baseline", "gap"), ("best", "actual_to_expected"), ("best", "gap")]:
        ours, theirs = getattr(got[name], part), getattr(want[name], part)
        assert ours.value == pytest.approx(theirs.value, rel=1e-12)
        assert ours.se == pytest.approx(theirs.se, rel=0.04)


def test_streamed_monitoring_is_that_in_memory(whole, tmp_path):
    new = portfolio(2000, seed=1).with_columns(power=pl.col("power") + 1, month=pl.int_range(pl.len()) // 700)
    want = fw.monitor(whole, new, time="month")
    with fw.resources(memory="200KB"):
        got = fw.monitor(whole, written(new, tmp_path, ending="csv"), time="month")
    assert got.drifted
    assert [str(finding) for finding in got.findings] == [str(finding) for finding in want.findings]
    for table in ("columns", "outcomes", "periods"):
        assert_frame_equal(getattr(got, table)(), getattr(want, table)(), rel_tol=1e-8)


@pytest.mark.parametrize("task", [{"family": "poisson"}, {"family": "multinomial"}])
def test_the_blend_of_every_row_is_the_blend_in_memory(task):
    frame = FRAME.with_columns(pl.col("claims").clip(0, 2), pl.Series(KEY, np.linspace(1, 2, len(FRAME))))
    training = GLM("claims ~ power + region", **task).training(frame)
    folds, entries = training.folds(3), {}
    outcomes = validation.tested(training, folds)
    for name in ("power", "region"):
        fits = validation.FoldFits.of(GLM(), GLM(f"claims ~ {name}", **task).training(frame), folds)
        entries[name] = Entry(None, fits, None, fits.mean(outcomes.frame))
    weights = cross_weights(outcomes, [entry.mean for entry in entries.values()], folds.of(outcomes.frame), 3)
    ensemble = Ensemble(dict.fromkeys(entries, 0.5), dict(zip(entries, weights.T, strict=True)))
    got = collect(search._every_row(training, folds, entries, ensemble))["best"].to_numpy()
    want = cross_blended(outcomes, [entry.mean for entry in entries.values()], folds.of(outcomes.frame))
    assert not any(np.allclose(want, entry.mean) for entry in entries.values())
    np.testing.assert_allclose(got, want, rtol=1e-9)
