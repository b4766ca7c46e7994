import numpy as np
import polars as pl
import pytest
from resampling_tables import clustered, counts, linear, with_lone_level
from sklearn import metrics

import fitwell as fw


def test_scores_and_predictions_match_a_loop_by_hand():
    data, model = counts(), fw.GLM("y ~ x + g", family="poisson", weights="w")
    result = fw.cross_validate(model, data, folds=4)
    assert not hasattr(model, "model_")
    fold, mean = result.predictions()["fold"].to_numpy(), np.zeros(len(data))
    for k in range(1, 5):
        mean[fold == k] = model.fit(data.filter(fold != k)).predict(data.filter(fold == k))
    np.testing.assert_allclose(result.predictions()["prediction"], mean)
    names = [
        "mean_poisson_deviance",
        "mean_squared_error",
        "root_mean_squared_error",
        "mean_absolute_error",
        "r2_score",
    ]
    want = [getattr(metrics, name)(data["y"], mean, sample_weight=data["w"]) for name in names]
    np.testing.assert_allclose(result.scores()["value"], want)
    assert result.folds()["rows"].to_list() == [100] * 4


def test_the_shortcut_equals_leaving_each_row_out():
    data = with_lone_level(linear(25), 4).with_columns(row=pl.int_range(25))
    model = fw.GLM("y ~ x + g", weights="w", offset="z")
    with pytest.warns(fw.FitwellWarning, match=r"1 row \(row 5\) could not be scored"):
        quick, slow = (fw.cross_validate(model, data, folds="loo", group=group) for group in (None, "row"))
    np.testing.assert_allclose(quick.predictions()["prediction"], slow.predictions()["prediction"])
    assert quick.unscored == slow.unscored == 1
    assert quick.loss.value == pytest.approx(slow.loss.value)


def test_every_row_of_the_table_is_accounted_for():
    data = with_lone_level(linear(), 7)
    data[2, "x"] = None
    with pytest.warns(fw.FitwellWarning):
        result = fw.cross_validate(fw.GLM("y ~ x + g"), data, folds=3, repeats=2)
    odd = result.predictions().filter(pl.col("prediction").is_null())
    assert odd.select("row", "status").rows() == [(3, "left out"), (8, "unscored")]
    assert [finding.code for finding in result.findings] == ["rows-missing", "unscored-rows"]
    assert not np.array_equal(result.rounds[0].labels, result.rounds[1].labels)
    assert "3 stratified folds, 2 times" in repr(result)


@pytest.mark.parametrize("options", [{"group": "firm"}, {"cluster": "firm"}])
def test_groups_stay_whole(options):
    data = clustered()
    folds = fw.cross_validate(fw.GLM("y ~ x", **options), data, folds=4).predictions()["fold"]
    assert data.with_columns(folds).n_unique(["firm", "fold"]) == 40


def test_forward_folds_learn_only_from_the_past():
    data = pl.DataFrame({"t": np.arange(40.0), "y": np.arange(40.0)}).reverse()
    got = fw.cross_validate(fw.GLM("y ~ 1"), data, folds=3, time="t").predictions().reverse()
    assert got["status"].to_list() == ["trains only"] * 10 + ["scored"] * 30
    np.testing.assert_allclose(got["prediction"][10:], np.repeat([4.5, 9.5, 14.5], 10))


def test_classes_are_stratified_and_scored_by_log_loss():
    data = linear(150)
    result = fw.cross_validate(fw.GLM("g ~ x", family="multinomial"), data, folds=3)
    got = result.predictions()
    assert result.loss.value == pytest.approx(metrics.log_loss(data["g"], got.select("^probability_.*$").to_numpy()))
    sizes = got.with_columns(data["g"]).group_by("g", "fold").len()
    assert sizes.group_by("g").agg(pl.col("len").max() - pl.col("len").min())["len"].max() <= 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": "loo", "time": "z"}, "later values"),
        ({"repeats": 2, "time": "z"}, "repeats"),
        ({"folds": "loo"}, "at most 2,000"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_plans_are_refused(options, words):
    with pytest.raises(fw.FitwellError, match=words):
        fw.cross_validate(fw.GLM("y ~ x", family="poisson"), counts(2001), **options)


def test_comparison_pairs_the_rows_that_all_can_use():
    data = linear(300)
    data[5, "z"] = None
    models = {"null": fw.GLM("y ~ 1"), "x": fw.GLM("y ~ x"), "xz": fw.GLM("y ~ x + z")}
    with pytest.warns(fw.FitwellWarning):
        result = fw.compare(models, data, folds=5)
    y = data["y"].to_numpy()
    x, xz = ((y - result.results[name].predictions()["prediction"].to_numpy()) ** 2 for name in ("x", "xz"))
    gaps, got = np.delete(xz - x, 5), result.difference("xz", "x")
    assert (got.value, got.se) == pytest.approx((gaps.mean(), gaps.std(ddof=1) / np.sqrt(299)))
    assert result.table().select("model", "worse").rows() == [("x", False), ("xz", got.low > 0), ("null", True)]
    assert "within noise" in repr(fw.compare([models["x"], models["x"]], data, folds=2))


def test_comparison_refuses_other_targets_and_punishes_impossible_means():
    with pytest.raises(fw.FitwellError, match="not on one scale"):
        fw.compare([fw.GLM("w ~ x"), fw.GLM("I(1 / w) ~ x")], linear())
    data = counts().with_columns(y=(pl.col("y") * (pl.col("x") > 0)))
    with pytest.warns(fw.FitwellWarning, match="infinite"):
        result = fw.compare([fw.GLM("y ~ x", family="poisson"), fw.GLM("y ~ x")], data, folds=3)
    assert result.best == "GLM 1"
    assert result.table().select("loss", "worse").row(1) == (np.inf, True)


def test_a_list_of_rows_is_validated_as_its_array_is():
    x, y = linear().select("x", "z").to_numpy(), linear()["y"].to_numpy()
    assert fw.cross_validate(fw.GLM(), x.tolist(), y, folds=2).loss == fw.cross_validate(fw.GLM(), x, y, folds=2).loss


def test_clusters_are_found_in_any_spelling_and_groups_reach_a_balanced_estimator():
    data = linear().with_columns(Firm=pl.int_range(pl.len()) % 25, event=pl.col("y") > pl.col("y").median())
    balanced = fw.Balanced(fw.GLM("event ~ z", family="binomial"))
    for result in (
        fw.cross_validate(fw.GLM("y ~ x", cluster="firm"), data, folds=2),
        fw.cross_validate(balanced, data, folds=2, group="Firm"),
    ):
        assert result.predictions().with_columns(data["Firm"]).n_unique(["Firm", "fold"]) == 25
    assert balanced.group is None
