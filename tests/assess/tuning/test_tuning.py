from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
import pytest
from resampling_tables import linear

import fitwell as fw
from fitwell.assess.tuning.space import dimensions
from fitwell.design.terms import Design
from fitwell.fitted.linear import Linear
from fitwell.fitted.store import load_model
from fitwell.learn.estimator import Estimator
from fitwell.table.source import ROW


@dataclass(eq=False, repr=False)
class Constant(Estimator):
    """Predicts `level`, so that the best setting is the mean. It notes the rows of every fit."""

    _: KW_ONLY
    level: float = 0.0
    fits: ClassVar[list] = []

    def learn(self, training):
        if self.level > 100:
            raise fw.FitwellError("Too high.")
        self.fits.append(set(training.frame()[ROW]))
        return training.model(Linear(Design(), np.array([float(self.level)]))), []


@pytest.mark.parametrize("method", ["grid", "random", "bayesian", "evolutionary"])
def test_every_method_is_quiet_repeatable_and_finds_the_mean(method, capfd):
    data, options = linear(300), {"space": {"level": (-4.0, 6.0)}, "method": method, "trials": 16, "folds": 3}
    first, again = (fw.tune(Constant("y ~ 1"), data, **options) for _ in range(2))
    assert first.history().equals(again.history())
    assert len(first.history()) == 16
    assert "pruned" in first.history()["state"]
    assert first.best_["level"] == pytest.approx(data["y"].mean(), abs=0.8)
    assert first.held_out_.gain.value > 0
    assert capfd.readouterr() == ("", "")


def test_the_score_comes_from_rows_that_no_trial_saw():
    data = linear(100)
    Constant.fits.clear()
    tuned = fw.tune(Constant("y ~ 1"), data, space={"level": [1, 9]}, method="grid", folds=2, prune=False)
    unseen = sorted(set(range(1, 101)).difference(*Constant.fits[:-1]))
    assert len(unseen) == tuned.held_out_.rows == 20
    assert tuned.held_out_.loss.value == pytest.approx(np.mean((data["y"].to_numpy()[np.array(unseen) - 1] - 1) ** 2))
    assert len(Constant.fits[-1]) == 100
    assert set(tuned.history()["state"]) == {"complete"}
    assert "20 rows that the search did not see" in tuned.summary()


def test_a_tuned_estimator_predicts_saves_and_nests(tmp_path):
    data, space = linear(), {"ridge": [1e4, 0.1], "preparation": [None, fw.Preparation()]}
    tuned = fw.tune(fw.GLM("y ~ x + g", weights="w"), data, space=space, method="grid", folds=2)
    assert tuned.best_["ridge"] == 0.1
    tuned.save(tmp_path / "model.json")
    want = fw.GLM("y ~ x + g", weights="w", **tuned.best_).fit(data).predict(data)
    np.testing.assert_allclose(load_model(tmp_path / "model.json").predict(data), want)
    assert tuned.history().columns[:3] == ["trial", "ridge", "preparation"]
    nested = fw.cross_validate(tuned, data, folds=2, time="z")
    assert nested.scheme == "2 forward folds"
    assert nested.loss.value < 2


def test_failed_trials_are_recorded():
    with pytest.warns(fw.FitwellWarning, match="1 of 2 trials failed"):
        tuned = fw.tune(Constant("y ~ 1"), linear(), space={"level": [200, 1]}, method="grid")
    assert tuned.history()["error"].to_list() == ["Too high.", None]


@pytest.mark.parametrize("kind", ["Boosting", "Forest", "Tree", "ElasticNet"])
def test_usual_spaces_can_be_fitted(kind):
    options = {"Boosting": {"rounds": 20, "bags": 1}, "Forest": {"trees": 10}, "ElasticNet": {"lambdas": 0.05}}
    estimator = getattr(fw, kind)("y ~ x + z", **options.get(kind, {}))
    tuned = fw.Tuned(estimator=estimator, trials=2, folds=2, holdout=None).fit(linear(200))
    assert "failed" not in tuned.history()["state"]


def test_the_usual_space_keeps_what_the_user_set():
    assert set(dimensions(fw.Boosting(), None, 2)) - set(dimensions(fw.Boosting(leaves=8), None, 2)) == {"leaves"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give a `space`"),
        ({"space": {"levle": [1]}}, "Did you mean `level`"),
        ({"space": {"family": ["gamma"]}}, "fw.compare"),
        ({"space": {"level": (0, 1, "log")}}, "above 0"),
        ({"space": {"level": [1, 2, 3]}, "method": "grid", "trials": 2}, "3 points"),
        ({"space": {"level": [200]}, "trials": 2}, "All 2 trials failed"),
    ],
)
def test_bad_searches_are_refused(options, words):
    with pytest.raises(fw.FitwellError, match=words):
        fw.tune(Constant("y ~ 1"), linear(), **options)
