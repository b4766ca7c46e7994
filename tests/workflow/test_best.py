import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.deploy.sql import sizes
from fitwell.fitted.outcomes import Outcomes
from fitwell.workflow import compact
from fitwell.workflow.candidates import BASELINE, Candidate
from fitwell.workflow.checkpoints import Checkpoints
from fitwell.workflow.ensemble import Ensemble
from fitwell.workflow.folder import Folder
from fitwell.workflow.search import search

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
LIMIT = 12_000


def loans(seed, rows=1500):
    rng = np.random.default_rng(seed)
    debt, income, age = rng.lognormal(0, 1, (3, rows))
    ratio = np.log(debt / income)
    y = ratio + np.sin(4 * ratio) + np.log(age) + rng.normal(0, 0.5, rows)
    return pl.DataFrame({"y": y, "debt": debt, "income": income, "age": age})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compact, "MAX_PARAMETERS", {"compact": 10**6, "small": LIMIT})
        out = tmp_path_factory.mktemp("best")
        return fw.study(loans(0), "y", out=out, effort="quick", test_size=0, readable={"order": 1})


def test_the_reported_loss_holds_on_fresh_rows_and_no_member_is_better(study):
    fresh = loans(1, 10_000)
    losses = {
        model.name: np.mean((study.predict(fresh, model.name) - fresh["y"].to_numpy()) ** 2)
        for model in study.record.models
    }
    assert losses["best"] < 1.01 * min(losses.values())
    assert 0.7 < losses["best"] / study.record.model("best").cv_loss < 1.03


def test_the_ratio_is_named(study):
    (finding,) = (finding for finding in study.findings if finding.code == "generated-features")
    assert list(finding.evidence) == ["debt / income"]
    assert finding.columns == ("debt", "income")
    assert "debt / income" in (study.path / "report.html").read_text(encoding="utf-8")


def test_a_query_that_is_too_large_offers_the_best_model_that_fits(study, monkeypatch):
    assert "compact" not in study.models()["name"]
    assert study.record.model("small").parameters <= LIMIT < study.record.model("best").parameters
    monkeypatch.setattr(sizes, "MAX_VALUES", LIMIT)
    with pytest.raises(fw.FitwellError, match=r"leaf values.* that fits is `small`.* --model small"):
        fw.to_sql(study.load("best"))
    assert fw.to_sql(study.load("small"))


def test_a_tuned_booster_is_the_mean_of_its_folds_blends_of_the_trials_that_do_well(tmp_path):
    training = fw.Boosting("y ~ debt + income", group="age").training(loans(0, 300))
    idle, working = (fw.Boosting(learning_rate=rate, max_rounds=10) for rate in (1e-6, 0.2))
    tuned = Candidate("tuned", "", idle, bagged=True, trials=(working,))
    candidates = [BASELINE, tuned, Candidate("working", "", working, bagged=True)]
    found = search(training, candidates, training.folds(3), Checkpoints(Folder(tmp_path), ""), 0, lambda _: None)
    np.testing.assert_allclose(found.means["tuned"], found.means["working"])
    frame = training.frame()
    by_fold = np.mean([found.model("tuned", fold).mean(frame) for fold in range(3)], axis=0)
    assert np.ptp(found.model("tuned").mean(frame) - by_fold) < 1e-9  # the bag is then balanced


def test_a_blend_close_behind_the_luckiest_of_equals_is_kept():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    training = fw.GLM("y ~ 1").training(pl.DataFrame({"y": y}))
    outcomes = Outcomes(training.task, training.frame())
    folds = training.folds(5)
    trials = [{name: rng.normal(0, 0.25, 200) for name in "abcd"} for _ in range(20)]
    assert all(Ensemble.of(outcomes, means, folds).is_blend for means in trials)
    assert Ensemble.of(outcomes, trials[0] | {"e": outcomes.y}, folds).weights == {"e": 1.0}


def searched(data, candidates, folds, tmp_path):
    training = fw.Boosting("y ~ .", group="case").training(data.with_row_index("case"))
    checkpoints = Checkpoints(Folder(tmp_path), "")
    return training, search(training, [BASELINE, *candidates], training.folds(folds), checkpoints, 0, lambda _: None)


@pytest.mark.parametrize("folds", [3, 5, 10])
def test_half_of_a_bag_of_few_folds_is_a_fit_to_all_the_rows(folds, tmp_path):
    boosting = fw.Boosting(learning_rate=0.05, max_rounds=10, bags=1)
    training, found = searched(loans(0, 300), [Candidate("boosting", "", boosting, bagged=True)], folds, tmp_path)
    frame = training.frame()
    bag = np.mean([found.model("boosting", fold).mean(frame) for fold in range(folds)], axis=0)
    whole = boosting.set_params(rounds=10).refit(training).model.mean(frame)
    assert np.ptp(found.model("boosting").mean(frame) - ((bag + whole) / 2 if folds < 10 else bag)) < 1e-6


@pytest.mark.parametrize("has_detail", [False, True])
def test_a_model_for_detail_is_fitted_only_where_the_simple_ones_are_far_behind(has_detail, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    data = pl.DataFrame({"x": x, "y": (np.abs(x) if has_detail else x) + rng.normal(0, 0.3, 500)})
    tree = fw.Tree(cp=0.01)
    candidates = [Candidate(name, "", fw.GLM()) for name in ("glm", "readable")]
    candidates += [Candidate("fine", "", tree, for_detail=True), Candidate("tree", "", tree)]
    _, found = searched(data, candidates, 3, tmp_path)
    assert ("fine" in found.entries) == has_detail
    assert ("model-stopped" in [finding.code for finding in found.findings]) != has_detail
