from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR
from tree_tables import simulated

import fitwell as fw
from fitwell.fitted.blend import blend_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.store import save_model
from fitwell.learn.blend import blend_weights, cross_blended


def outcomes(y, family="gaussian"):
    training = fw.GLM("y ~ 1", family=family).training(pl.DataFrame({"y": y}))
    return Outcomes(training.task, training.frame())


def test_the_weights_of_a_known_mixture_are_found():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(1, 0.5, (3, 20_000))
    rows = outcomes(rng.poisson(np.exp(0.3 * a + 0.7 * b)), "poisson")
    weights = blend_weights(rows, [np.exp(a), np.exp(b), np.exp(c + 1), np.full(20_000, np.nan)])
    assert weights == pytest.approx([0.3, 0.7, 0, 0], abs=0.02)
    assert weights.sum() == pytest.approx(1)


def test_a_folds_own_outcomes_do_not_move_its_blended_means():
    rng = np.random.default_rng(0)
    means, folds = list(rng.normal(size=(3, 90))), np.arange(90) % 3
    y = means[0] + means[1] + rng.normal(size=90)
    before, after = (cross_blended(outcomes(t), means, folds) for t in (y, np.where(folds == 0, means[2], y)))
    assert (before[folds == 0] == after[folds == 0]).all()
    assert (before[folds == 1] != after[folds == 1]).all()


def test_members_keep_their_formulas_and_share_their_task():
    data = simulated(600).drop_nans()
    blend = fw.Blend([fw.GLM("y ~ g", family="poisson"), fw.GLM("y ~ x", exposure="years")], folds=3).fit(data)
    assert [member.columns for member in blend.model.predictor.members] == [["g"], ["x"]]
    assert blend.model.task.exposure == "years"
    assert blend.loss_.value < min(loss.value for loss in blend.losses_)
    nested = blend_of([blend.model.predictor, blend.members_[0].model.predictor], [0.5, 0.5])
    assert nested.weights == pytest.approx([*blend.weights_ / 2, 0.5])
    with pytest.raises(fw.FitwellError, match="differ in their family"):
        fw.Blend([fw.GLM("y ~ g", family="poisson"), fw.GLM("y ~ x", family="tweedie")]).fit(data)


@pytest.mark.parametrize(
    ("estimator", "task"),
    [
        (LinearRegression(), {"family": "gaussian", "offset": "rate", "weights": "years"}),
        (PoissonRegressor(alpha=0, tol=1e-9), {"family": "poisson", "exposure": "years"}),
        (LogisticRegression(C=1e9, tol=1e-9), {"family": "binomial", "weights": "years"}),
    ],
)
def test_a_wrapped_linear_model_equals_the_glm(estimator, task):
    data = simulated(500, task["family"])
    glm = fw.GLM("y ~ x + g", preparation=fw.Preparation(), **task).fit(data)
    wrapped = fw.Sklearn(estimator, "y ~ x + g", **task).fit(data)
    np.testing.assert_allclose(wrapped.predict(data), glm.predict(data), rtol=1e-4)


def test_a_wrapped_classifier_is_never_certain():
    data = simulated(200, "multinomial")
    means = fw.Sklearn(KNeighborsClassifier(1), "y ~ x + g", family="multinomial").fit(data).predict(data)
    assert 0 < means.min() < means.max() < 1
    np.testing.assert_allclose(means.sum(axis=1), 1)


def test_what_a_wrapped_estimator_cannot_do_is_refused(tmp_path):
    data = simulated(100)
    with pytest.raises(fw.FitwellError, match="cannot honour `years`"):
        fw.Sklearn(KNeighborsRegressor(), "y ~ x", family="poisson", exposure="years").fit(data)
    with pytest.raises(fw.FitwellError, match="no probabilities"):
        fw.Sklearn(SVC(), "I(y > 0) ~ x", family="binomial").fit(data)
    for model in (fw.Sklearn(SVR(), "y ~ x"), fw.Blend([fw.Sklearn(SVR(), "y ~ x")], folds=2)):
        with pytest.raises(fw.FitwellError, match="SVR in it cannot be saved"):
            model.fit(data).save(tmp_path / "model.json")


def test_the_store_itself_refuses_a_scikit_learn_object(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 2))
    foreign, own = (each.fit(x, x[:, 0]).model for each in (fw.Sklearn(Ridge()), fw.Tree()))
    mixed = replace(own, predictor=blend_of([own.predictor, foreign.predictor], np.array([0.5, 0.5])))
    (path := tmp_path / "model.json").write_text("earlier")
    for model in (foreign, mixed):
        with pytest.raises(fw.FitwellError, match="scikit-learn's Ridge in it cannot be saved"):
            save_model(model, path)
    assert path.read_text() == "earlier"
