from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import log_loss, make_scorer, roc_auc_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import fitwell as fw
from fitwell.learn.conventions import SklearnConventions


class TwoClasses(fw.Balanced):
    """The checks give a regressor numbers to predict."""

    def fit(self, X, y=None, sample_weight=None):
        y = np.asarray(y)
        return super().fit(X, y > np.median(y), sample_weight)


class OfCounts:
    """The checks give a regressor any numbers to predict."""

    def fit(self, X, y=None, sample_weight=None):
        y = np.asarray(y)
        return super().fit(X, np.round(np.where((y == y.min()) & np.isfinite(y), 0, 1 + 3 * np.abs(y))), sample_weight)


class HurdleOfCounts(OfCounts, fw.Hurdle):
    pass


class ZeroInflatedOfCounts(OfCounts, fw.ZeroInflated):
    pass


# docs/python.md gives the reason for each.
ANY = {
    "all_zero_sample_weights_error",
    "array_api_input",
    "complex_data",
    "dtype_object",
    "estimators_empty_data_messages",
    "fit2d_1sample",
    "supervised_y_2d",
}
# These vary only the container of the input, which one piece of code reads for all estimators of a kind.
CONTAINERS = (
    "sparse",
    "dtypes",
    "_an_array",
    "memmap",
    "contiguous",
    "_list",
    "_series",
    "regressors_int",
    "predict1d",
)
# These fit only to see what `fit` does to the estimator itself, which is also shared.
SHARED = ("_takes_y", "_returns_self", "_tag_during_fit", "_is_fitted", "n_features_in", "_shape", "_decision_function")
REPEATS = ["sample_weight_equivalence_on_dense_data"]
UNIDENTIFIED = ["sample_weights_pandas_series", "sample_weights_not_an_array", "regressors_train"]
ESTIMATORS = {
    "GLM": (fw.GLM(), []),
    "GAM": (fw.GAM(), []),
    "ElasticNet": (fw.ElasticNet(lambdas=0.01), []),
    "Stepwise": (fw.Stepwise(max_size=2), REPEATS),
    "BestSubset": (fw.BestSubset(max_size=2), REPEATS),
    "PCR": (fw.PCR(folds=2), REPEATS),
    "PLS": (fw.PLS(components=1), REPEATS),
    "Tree": (fw.Tree(cp=0.01, folds=0), REPEATS),
    "Forest": (fw.Forest(trees=5, min_leaf=3), REPEATS),
    "Boosting": (fw.Boosting(rounds=5, bags=1, learning_rate=0.5), REPEATS),
    "Network": (fw.Network(width=8, depth=1, learning_rate=0.05, epochs=5, early_stopping=False, bags=1), REPEATS),
    "Readable": (fw.Readable(effort="quick", order=1, max_parameters=3), REPEATS),
    "Blend": (fw.Blend([fw.Tree(cp=0.01, folds=0)], folds=2), REPEATS),
    "Sklearn": (fw.Sklearn(Ridge()), REPEATS),
    "Tuned": (fw.Tuned(estimator=fw.GLM(), space={"ridge": [1]}, method="grid", folds=2, holdout=None), REPEATS),
    "Balanced": (
        TwoClasses(fw.GLM(family="binomial", ridge=1)),
        [*REPEATS, "regressors_train", "regressors_no_decision_function"],
    ),
    "Hurdle": (HurdleOfCounts(), [*REPEATS, "regressors_train"]),
    "ZeroInflated": (ZeroInflatedOfCounts(), [*REPEATS, "regressors_train"]),
    "IV": (
        fw.IV("~ x0", endogenous="x0", instruments="x1"),
        [*UNIDENTIFIED, "regressor_data_not_an_array", "fit2d_1feature"],
    ),
    "PCA": (fw.PCA(), []),
    "KMeans": (fw.KMeans(k=2, restarts=1), []),
    "Hierarchical": (fw.Hierarchical(k=2, most_clusters=2), []),
}
X = np.random.default_rng(0).normal(size=(60, 3))
Y = X @ [1, 2, 0] + np.random.default_rng(1).normal(size=60)


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learns_checks(name):
    estimator, own = ESTIMATORS[name]
    checks = {getattr(pair[1], "func", pair[1]).__name__: pair for pair in estimator_checks_generator(estimator)}
    for title, (instance, check) in checks.items():  # of a check's variants, the last is the most demanding
        if name not in ("GLM", "PCA") and any(part in title for part in CONTAINERS + SHARED):
            continue
        if title.removeprefix("check_") not in {*ANY, *own}:
            check(instance)


def test_every_estimator_is_checked_and_every_exception_is_in_the_manual():
    public = {name: getattr(fw, name) for name in fw.__all__}
    assert {name for name, it in public.items() if isinstance(it, type) and issubclass(it, SklearnConventions)} == {
        *ESTIMATORS,
        "Cox",  # which needs a column of events, and the checks give only X and y
    }
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    assert not [name for name in ANY.union(*(own for _, own in ESTIMATORS.values())) if f"`check_{name}`" not in manual]


def test_a_list_of_rows_keeps_its_numbers_beside_its_text():
    rows = [[x, "ab"[i % 2]] for i, x in enumerate(X[:, 0])]
    peer = LinearRegression().fit(coded := np.c_[X[:, 0], np.arange(60) % 2], Y)
    for given in (rows, np.array(rows, object)):
        np.testing.assert_allclose(fw.GLM().fit(given, Y).predict(given), peer.predict(coded))
    with pytest.raises(fw.FitwellError, match="rows of equal length"):
        fw.GLM().fit([[1, 2], [3]], [1, 2])


@pytest.mark.parametrize("estimator", [fw.GLM(), fw.KMeans(k=2)])
def test_frames_are_matched_by_name_and_arrays_by_place(estimator):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    means = estimator.fit(frame, Y).predict(frame)
    assert estimator.feature_names_in_.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(estimator.predict(frame.assign(d=1)[["d", "c", "b", "a"]]), means)
    np.testing.assert_allclose(estimator.fit(X, Y).predict(X), means)
    assert not hasattr(estimator, "feature_names_in_")
    with pytest.raises(fw.FitwellError, match="X has 4 features"):
        estimator.predict(np.c_[np.ones(60), X])


def test_a_refit_keeps_nothing_of_the_fit_before():
    tree = fw.Tree().fit(X, Y)
    assert vars(tree.set_params(cp=0.1, folds=0).fit(X, Y)).keys() == vars(clone(tree).fit(X, Y)).keys()
    with pytest.raises(fw.FitwellError, match="min_leaf"):
        tree.set_params(min_leaf=0).fit(X, Y)
    with pytest.raises(NotFittedError):
        tree.predict(X)


def test_probabilities_pass_through_pipelines_and_wrappers():
    glm = fw.GLM(family="binomial", ridge=1)
    for last in (glm, fw.Blend([glm], folds=2), fw.Tuned(estimator=glm), fw.Balanced(glm)):
        assert hasattr(last, "predict_proba")
    pipeline = make_pipeline(StandardScaler(), fw.PCA(k=3), glm)
    means = cross_val_predict(pipeline, X, Y > 0, cv=2)
    scores = cross_val_score(pipeline, X, Y > 0, cv=2, scoring=make_scorer(roc_auc_score))
    assert scores[0] == pytest.approx(roc_auc_score(Y[:30] > 0, means[:30]))
    assert scores.min() > 0.8


def test_probabilities_are_in_the_order_that_scikit_learns_metrics_assume():

    x = np.linspace(-2, 2, 80)
    y = np.where(x + np.sin(9 * x) > 0, "lapse", "stay")
    model = fw.GLM(family="binomial", positive="lapse").fit(x[:, None], y)
    assert model.classes_ == ["lapse", "stay"]
    assert log_loss(y, model.predict_proba(x[:, None])) == pytest.approx(model.statistics()["deviance"] / 160)
