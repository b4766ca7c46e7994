from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import fitwell as fw
from fitwell.assess.inputs import outcomes_and_means
from fitwell.assess.scorers import SCORERS, scorer_of

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.normal(size=(3, 300))
DATA = pl.DataFrame(
    {
        "x": X,
        "z": Z,
        "w": RNG.uniform(0.5, 2, 300),
        "event": (X + NOISE > 0.5).astype(int),
        "grade": np.digitize(X + NOISE, [-1, 0.5]),
        "size": np.exp(X + NOISE / 2),
    }
)
EVENT = fw.GLM("event ~ x", family="binomial", weights="w")


def of_labels(function, **options):
    def score(y, mean, sample_weight):
        labels = mean >= 0.5 if mean.ndim == 1 else mean.argmax(axis=1)
        average = {"average": "macro"} if mean.ndim == 2 and options.get("averaged") else {}
        return function(y, labels, sample_weight=sample_weight, **average)

    return score


OF_CLASSES = {
    "auc": partial(metrics.roc_auc_score, multi_class="ovr"),
    "average_precision": metrics.average_precision_score,
    "accuracy": of_labels(metrics.accuracy_score),
    "balanced_accuracy": of_labels(metrics.balanced_accuracy_score),
    "sensitivity": of_labels(metrics.recall_score, averaged=True),
    "precision": of_labels(metrics.precision_score, averaged=True),
    "f1": of_labels(metrics.f1_score, averaged=True),
}
OF_NUMBERS = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "mape": metrics.mean_absolute_percentage_error,
    "r2": metrics.r2_score,
}


@pytest.mark.parametrize(
    ("estimator", "references"),
    [
        (EVENT, OF_CLASSES),
        (fw.GLM("grade ~ x", family="multinomial", weights="w"), OF_CLASSES),
        (fw.GLM("size ~ x", weights="w"), OF_NUMBERS),
    ],
)
def test_values_are_scikit_learns_and_influences_are_their_derivatives(estimator, references):
    outcomes, mean = outcomes_and_means(estimator.fit(DATA), DATA)
    step = 1e-6 * np.random.default_rng(1).normal(size=len(mean))
    for name, reference in references.items():
        value, influence = SCORERS[name].compute(outcomes, mean, 0.5)
        assert value == pytest.approx(reference(outcomes.y, mean, sample_weight=outcomes.weight)), name
        moved = reference(outcomes.y, mean, sample_weight=outcomes.weight * (1 + step))
        assert moved - value == pytest.approx(influence @ step, rel=1e-3), name


def test_a_function_gets_its_direction_and_an_error_near_the_exact_one():
    outcomes, mean = outcomes_and_means(EVENT.fit(DATA), DATA)
    for function, name in [(metrics.roc_auc_score, "auc"), (metrics.brier_score_loss, "brier")]:
        scorer = scorer_of(function, outcomes)
        given, own = scorer.score(outcomes, mean), SCORERS[name].score(outcomes, mean)
        assert scorer.sign == SCORERS[name].sign
        assert given.value == pytest.approx(own.value)
        assert given.se == pytest.approx(own.se, rel=0.3)


@pytest.mark.parametrize(
    ("estimator", "metric", "words"),
    [
        (fw.GLM("size ~ x"), "auc", "scores classes"),
        (fw.GLM("event ~ x"), "mape", "is 0 in some rows"),
        (EVENT, "acuracy", "Did you mean `accuracy`"),
        (EVENT, metrics.f1_score, "never a label"),
        (EVENT, lambda y, mean: 1.0, "sample_weight"),
        (fw.GLM("size ~ x"), lambda y, mean: 1.0, "greater_is_better"),
    ],
)
def test_a_metric_that_cannot_serve_is_refused(estimator, metric, words):
    with pytest.raises(fw.FitwellError, match=words):
        fw.compare([estimator, estimator], DATA, metric=metric, folds=2)


def test_training_scores_are_of_rows_that_the_model_saw():
    estimator = fw.GLM("size ~ poly(x, 5) + z")
    result = fw.cross_validate(estimator, DATA, metric="mae", folds=2)
    folds = result.predictions()["fold"]
    approximation_variances = [
        estimator.fit(part).predict(part) - part["size"].to_numpy()
        for part in DATA.with_columns(folds).partition_by("fold")
    ]
    assert result.scores().row(0)[::3] == ("mae", pytest.approx(np.abs(np.concatenate(approximation_variances)).mean()))
    assert result.folds()["mae"].mean() == pytest.approx(result.score.value)


def test_a_comparison_and_a_search_go_by_the_metric():
    models = {"noise": fw.GLM("event ~ z", family="binomial"), "x": fw.GLM("event ~ x", family="binomial")}
    table = fw.compare(models, DATA, metric="auc", folds=3).table()
    assert table["model", "worse"].rows() == [("x", False), ("noise", True)]
    assert table["difference"][1] == pytest.approx(table["auc"][0] - table["auc"][1])

    def spread(y, mean):
        return mean.std()

    search = partial(fw.tune, models["x"], DATA, space={"ridge": [0, 1000]}, method="grid", folds=2, metric=spread)
    assert search().best_ == {"ridge": 0}
    assert search(greater_is_better=False).best_ == {"ridge": 1000}


def test_models_of_y_and_of_its_transforms_are_compared_by_their_means_of_y():
    models = {"log": fw.GLM("log(size) ~ x"), "root": fw.GLM("sqrt(size) ~ x"), "plain": fw.GLM("size ~ x")}
    result = fw.compare(models, DATA, folds=3)
    folds = result.results["plain"].predictions()["fold"].to_numpy()
    for name, model in models.items():
        mean = np.zeros(len(DATA))
        for fold in (1, 2, 3):
            mean[folds == fold] = model.fit(DATA.filter(folds != fold)).model.predict_mean(DATA.filter(folds == fold))
        assert result.loss(name).value == pytest.approx(metrics.mean_squared_error(DATA["size"], mean))
    assert result.best == "log"


def test_the_decision_curve_is_the_net_benefit():
    model = EVENT.fit(DATA)
    y, weight, mean = DATA["event"].to_numpy(), DATA["w"].to_numpy(), model.predict(DATA)
    for threshold, by_model, by_all in fw.metrics(model, DATA).classification.decision_curve().iter_rows():
        gains = y - (1 - y) * threshold / (1 - threshold)
        assert by_model == pytest.approx(np.average(gains * (mean >= threshold), weights=weight))
        assert by_all == pytest.approx(np.average(gains, weights=weight))
