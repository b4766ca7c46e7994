import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn import metrics as sk

import fitwell as fw
from fitwell.assess.cutoff import CutoffRule
from fitwell.deploy.scoring import score
from fitwell.fitted.store import load_model


def table(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows).round(1)  # so that predictions tie
    y = np.where(rng.random(rows) < expit(1.5 * x - 1), "yes", "no")
    kind = np.array(list("abc"))[np.argmax(np.c_[x, -x, 0 * x] + rng.gumbel(size=(rows, 3)), axis=1)]
    return pl.DataFrame({"x": x, "y": y, "kind": kind, "w": rng.uniform(0.2, 3, rows)})


@pytest.fixture(scope="module")
def model():
    return fw.GLM("y ~ x", family="binomial", weights="w").fit(table())


def test_two_classes_agree_with_scikit_learn(model):
    data = table(seed=1)
    y, p, w = (data["y"] == "yes").to_numpy(), model.predict(data), {"sample_weight": data["w"].to_numpy()}
    result, named = fw.metrics(model, data, cutoff=0.3), p >= 0.3
    for name, expected in {
        "log_loss": sk.log_loss(y, p, **w),
        "brier": sk.brier_score_loss(y, p, **w),
        "auc": sk.roc_auc_score(y, p, **w),
        "average_precision": sk.average_precision_score(y, p, **w),
        "accuracy": sk.accuracy_score(y, named, **w),
        "sensitivity": sk.recall_score(y, named, **w),
        "specificity": sk.recall_score(~y, ~named, **w),
        "precision": sk.precision_score(y, named, **w),
        "f1": sk.f1_score(y, named, **w),
        "skill": sk.d2_log_loss_score(y, p, **w),
    }.items():
        assert result[name] == pytest.approx(expected), name
    assert result.classification.confusion.matrix == pytest.approx(sk.confusion_matrix(y, named, **w))
    fallout, recall, _ = sk.roc_curve(y, p, drop_intermediate=False, **w)
    curve = result.classification.curves[0]
    assert np.c_[1 - curve.specificity, curve.sensitivity] == pytest.approx(np.c_[fallout, recall][1:])
    assert curve.precision == pytest.approx(sk.precision_recall_curve(y, p, **w)[0][-2::-1])


def test_more_classes_agree_with_scikit_learn():
    data = table()
    model = fw.GLM("kind ~ x", family="multinomial", weights="w").fit(data)
    y, p, w = data["kind"].to_numpy(), model.predict(data), {"sample_weight": data["w"].to_numpy()}
    result, named = fw.metrics(model, data), np.array(model.classes_)[p.argmax(axis=1)]
    assert result["log_loss"] == pytest.approx(sk.log_loss(y, p, **w))
    assert result["brier"] == pytest.approx(sk.brier_score_loss(y, p, **w))
    assert result["auc"] == pytest.approx(sk.roc_auc_score(y, p, multi_class="ovr", **w))
    expected = sk.precision_recall_fscore_support(y, named, average="macro", zero_division=0, **w)[:3]
    assert [result["precision"], result["sensitivity"], result["f1"]] == pytest.approx(expected)
    assert result.classification.confusion.matrix == pytest.approx(sk.confusion_matrix(y, named, **w))


def test_proportions_count_as_their_trials():
    data = table()
    grouped = data.group_by("x").agg(y=(pl.col("y") == "yes").mean(), n=pl.len())
    rows = fw.metrics(fw.GLM("y ~ x", family="binomial").fit(data), data)
    shares = fw.metrics(fw.GLM("y ~ x", family="binomial", weights="n").fit(grouped), grouped)
    assert shares.table()["value"].to_list() == pytest.approx(rows.table()["value"].to_list())


def test_the_error_of_the_auc_is_delongs_and_copies_in_a_group_do_not_shrink_it():
    data = table().with_row_index("id")
    model = fw.GLM("y ~ x", family="binomial", group="id").fit(data)
    y, p = (data["y"] == "yes").to_numpy(), model.predict(data)
    wins = (np.sign(p[y][:, None] - p[~y]) + 1) / 2
    delong = np.sqrt(wins.mean(axis=1).var(ddof=1) / y.sum() + wins.mean(axis=0).var(ddof=1) / (~y).sum())
    for rows in (data, pl.concat([data] * 3)):
        assert fw.metrics(model, rows).scores["auc"].se == pytest.approx(delong, rel=2e-3)


def test_rows_of_one_class_have_no_auc_and_unknown_outcomes_are_announced(model):
    assert np.isnan(fw.metrics(model, table().filter(y="no"))["auc"])
    with pytest.warns(fw.FitwellWarning, match="Left out 1 row of 1,500"):
        fw.metrics(model, table().with_columns(y=pl.when(pl.int_range(1500) > 0).then("y")))


def test_numbers_agree_with_scikit_learn():
    data = table().with_columns(amount=pl.col("x").exp() * pl.col("w"))
    model = fw.GLM("amount ~ x", family="gamma", weights="w").fit(data)
    arguments, w = (data["amount"].to_numpy(), model.predict(data)), {"sample_weight": data["w"].to_numpy()}
    result = fw.metrics(model, data)
    assert result["deviance"] == pytest.approx(sk.mean_gamma_deviance(*arguments, **w))
    assert result["skill"] == pytest.approx(sk.d2_tweedie_score(*arguments, power=2, **w))
    assert result["rmse"] == pytest.approx(sk.root_mean_squared_error(*arguments, **w))
    assert result["mae"] == pytest.approx(sk.mean_absolute_error(*arguments, **w))


@pytest.mark.parametrize("rule", ["f1", "recall=0.9", "recall=1", "precision=0.8", "costs=1:5", "costs=3:1"])
def test_no_other_cutoff_meets_the_rule_better(model, rule):
    data = table(seed=2)
    y, p, w = (data["y"] == "yes").to_numpy(), model.predict(data), data["w"].to_numpy()

    def objective(cutoff):
        hits, alarms, approximation_variances = (
            w[y & (p >= cutoff)].sum(),
            w[~y & (p >= cutoff)].sum(),
            w[y & (p < cutoff)].sum(),
        )
        return {
            "f1": 2 * hits / (2 * hits + alarms + approximation_variances),
            "recall=0.9": (hits >= 0.9 * (hits + approximation_variances), -alarms),
            "recall=1": (approximation_variances == 0, -alarms),
            "precision=0.8": (hits >= 0.8 * (hits + alarms), hits),
            "costs=1:5": -alarms - 5 * approximation_variances,
            "costs=3:1": -3 * alarms - approximation_variances,
        }[rule]

    assert objective(fw.cutoff(model.model, data, rule).value) == max(map(objective, np.unique(p)))


def test_an_estimators_cutoff_comes_from_rows_that_it_did_not_see():
    data = table(400).with_columns(x=np.random.default_rng(5).normal(size=400))
    overfit = fw.Boosting("y ~ x", family="binomial", rounds=40, learning_rate=1, leaves=50, min_leaf=1, l2=0).fit(data)
    assert fw.metrics(overfit, data)["f1"] > 0.75
    assert fw.cutoff(overfit, data, folds=3).confusion.f1[1] < 0.6


def test_a_cutoff_is_saved_and_applied(model, tmp_path):
    fw.cutoff(model, table(), 0.25).attach(model).save(tmp_path / "model.json")
    scored = score(load_model(tmp_path / "model.json"), pl.DataFrame({"x": [-2.0, 0.3, None]}))
    assert scored.columns == ["x", "prediction", "predicted_class", "flags"]
    assert scored["predicted_class"].to_list() == ["no", "yes", None]
    assert scored["prediction"][1] < 0.5
    assert model.model.cutoff is None


def test_extreme_rules_are_announced(model):
    data = pl.DataFrame({"x": np.arange(40) / 10, "y": ["yes", "no"] * 20, "w": 1.0})
    with pytest.warns(fw.FitwellWarning) as caught:
        fw.cutoff(model.model, data, "precision=0.9")
    assert "No cut-off reaches a precision of 0.9" in str(caught[0].message)
    with pytest.warns(fw.FitwellWarning, match="for 0 of 40 rows"):
        assert fw.cutoff(model.model, data, "costs=100:1").value > model.predict(data).max()


@pytest.mark.parametrize(
    "rule", ["", "best", "recall=90", "precision=0", "costs=1", "costs=0:1", 1.5, -0.1, "nan", None]
)
def test_bad_rules_are_refused(rule):
    with pytest.raises(fw.FitwellError, match="not a rule"):
        CutoffRule.parse(rule)


def test_a_cutoff_needs_two_classes():
    with pytest.raises(fw.FitwellError, match="needs a target of two classes"):
        fw.cutoff(fw.GLM("kind ~ x", family="multinomial"), table())
