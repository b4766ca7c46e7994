"""Choosing by the user's metric, on made-up predictions."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

import fitwell as fw
from fitwell.fitted.outcomes import Outcomes
from fitwell.workflow.ensemble import Ensemble
from fitwell.workflow.metrics import StudyMetrics
from fitwell.workflow.scores import score_all
from fitwell.workflow.verdict import choose

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(2, 4000))
TRAINING = fw.GLM("y ~ 1", family="binomial").training(pl.DataFrame({"y": RNG.logistic(size=4000) < X + Z - 2}))
OUTCOMES = Outcomes(TRAINING.task, TRAINING.frame())
# One is calibrated but knows less. The other ranks better, on a scale that is wrong.
MEANS = {"baseline": np.full(4000, OUTCOMES.y.mean()), "readable": 1 / (1 + np.exp(1.7 - 0.85 * X))}
MEANS["best"] = 1 / (1 + np.exp(-(X + Z) / 10))


def scores(metrics):
    return metrics.added(score_all(OUTCOMES, MEANS), OUTCOMES, MEANS, metrics.cutoffs(OUTCOMES, MEANS))


@pytest.mark.parametrize(("metric", "winner"), [(None, "readable"), ("log_loss", "readable"), ("AUC", "best")])
def test_the_metric_decides(metric, winner):
    metrics = StudyMetrics.of(TRAINING.task, metric)
    assert metrics.labels == {"auc": "AUC"}
    means = {"readable": MEANS["readable"], "boosting": MEANS["best"]}
    preferred = metrics.preferred(Ensemble({"readable": 1.0}, {}), OUTCOMES, means, np.zeros(4000, int))
    assert list(preferred.weights) == ["boosting" if winner == "best" else "readable"]
    assert choose("auto", scores(metrics), metrics.own and metrics.own.label)[0] == winner


def test_each_model_is_judged_at_its_own_cutoff():
    metrics = StudyMetrics.of(TRAINING.task, "f1", "f1")
    values = {name: f1_score(OUTCOMES.y, MEANS[name] >= at) for name, at in metrics.cutoffs(OUTCOMES, MEANS).items()}
    readable = scores(metrics)["readable"]
    assert readable.metrics["f1"].value == pytest.approx(values["readable"])
    assert readable.metric_gap.value == pytest.approx(values["best"] - values["readable"])


@pytest.mark.parametrize(("metric", "words"), [("auc", "scores classes"), ("mape", "is 0 in"), ("rsme", "`rmse`")])
def test_a_metric_that_cannot_serve_is_refused_before_any_fit(metric, words, tmp_path):
    data = {"x": X[:200], "y": RNG.poisson(1, 200)}
    with pytest.raises(fw.FitwellError, match=words):
        fw.study(data, "y", out=tmp_path / "study", metric=metric)
