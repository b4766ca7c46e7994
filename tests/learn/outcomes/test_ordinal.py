"""The ordinal family, against MASS's polr and against simulations with a known truth."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit

import fitwell as fw
from fitwell.api.monitor import profiled
from fitwell.core.families.ordinal import Ordinal
from fitwell.deploy.rate_tables.files import rate_tables
from fitwell.design.scales import by_number, by_scale
from fitwell.table.source import Local

FORMULA = "grade ~ x + z + g"
THRESHOLDS = np.array([-4.0, 0.0, 1.5, 5.0])


def simulated(rows, seed=0, shift=0.0):
    """With each row's true probabilities."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(-2, 2, (3, rows))
    eta = 3 * (np.sin(2 * a) + b) + shift
    y = np.searchsorted(THRESHOLDS, eta + rng.logistic(size=rows)) + 1
    chances = np.diff(expit(np.r_[-np.inf, THRESHOLDS, np.inf] - eta[:, None]))
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": y}), chances


@pytest.fixture(scope="module")
def glm(data):
    return fw.GLM(FORMULA, family="ordinal").fit(data)


@pytest.fixture(scope="module")
def readable():
    return fw.Readable("y ~ .", family="ordinal", effort="quick").fit(simulated(2000)[0])


@pytest.mark.parametrize(("case", "weights"), [("ordinal", None), ("weighted_ordinal", "w")])
def test_a_fit_is_that_of_polr(data, r, case, weights):
    model = fw.GLM(FORMULA, family="ordinal", weights=weights).fit(data)
    table = model.coefficients()
    assert table["term"].to_list() == ["x", "z", "g[T.b]", "g[T.c]", "poor|fair", "fair|good", "good|excellent"]
    for name in ("estimate", "std_error"):
        assert_allclose(table[name], r[case][name], rtol=1e-5)
    for name in ("log_likelihood", "aic", "null_deviance"):
        assert_allclose(model.statistics()[name], r[case][name], rtol=1e-8)
    assert_allclose(model.predict(data[:6]), r[case]["fitted"], rtol=1e-5)
    assert_allclose(model.drop1(data)["aic"], r[case]["dropped"], rtol=1e-8)


def test_brants_test_is_that_of_his_paper(data, r, glm):
    table = glm.proportional_odds(data)
    assert table.select("term", "df").rows() == [("(all)", 8), ("x", 2), ("z", 2), ("g", 4)]
    assert_allclose(table["statistic"], r["brant"], rtol=1e-6)


def test_the_check_passes_proportional_odds_and_names_a_term_that_spreads_the_classes(data, glm):
    assert fw.check(glm, data)["proportional-odds"].status == "passed"
    rng = np.random.default_rng(0)
    x, wide = rng.normal(size=1500), rng.random(1500) < 0.5
    y = np.digitize(0.5 * x + rng.logistic(size=1500) * (1 + wide), [-2, 0, 2])
    spread = pl.DataFrame({"x": x, "wide": wide, "y": y})
    finding = fw.check(fw.GLM("y ~ .", family="ordinal").fit(spread), spread)["proportional-odds"].finding
    assert finding.columns == ("wide",)


def test_a_saved_model_keeps_its_thresholds_and_their_errors(data, glm, tmp_path):
    glm.save(tmp_path / "model.json")
    loaded = fw.load(tmp_path / "model.json")
    assert loaded.coefficients().equals(glm.coefficients())
    assert_allclose(loaded.predict(data), glm.predict(data), rtol=1e-15)


def test_blocks_give_the_same_fit(data, glm):
    training = glm.training(data)
    frame = training.frame().sort("grade")  # so that each block lacks some class
    parts = glm.refit(training.with_rows(Local([frame[:90], frame[90:250], frame[250:]])))
    assert_allclose(parts.coefficients().drop("term"), glm.coefficients().drop("term"), rtol=1e-7)


def test_other_tools_take_the_model(data, glm):
    slopes = glm.coefficients()["estimate"]
    assert_allclose(glm.odds_ratios().filter(term="x")["odds_ratio"], np.exp(slopes[0]))
    smaller = fw.GLM("grade ~ x + z", family="ordinal").fit(data)
    assert_allclose(glm.likelihood_ratio(smaller, data).statistic, glm.drop1(data)["statistic"][2])
    parts = fw.contributions(glm, data[:3]).table()
    assert_allclose(expit(-parts["(base)"] - parts["x"] - parts["z"] - parts["g"]), parts["(probability_poor)"])
    replicated = fw.bootstrap(glm, data, replicates=40).coefficients()
    assert replicated["term"].to_list() == glm.coefficients()["term"].to_list()
    assert_allclose(replicated["std_error"], glm.coefficients()["std_error"], rtol=0.35)


def test_marginal_effects_allow_for_the_errors_of_the_thresholds(data):
    x = data["x"].to_numpy()[:, None]
    model = fw.GLM("grade ~ x", family="ordinal").fit(data)
    observed = data["grade"].to_numpy()[:, None] == model.classes_
    estimate = model.coefficients()["estimate"].to_numpy()

    def chances(at, x):
        return np.diff(expit(np.r_[-np.inf, at[1:], np.inf] - at[0] * x))

    def score(at):
        return approx_fprime(at, lambda at: np.log(chances(at, x)[observed]).sum(), 1e-4)

    gradient = approx_fprime(estimate, lambda at: (chances(at, x + 1e-4) - chances(at, x)).mean(axis=0) / 1e-4, 1e-4)
    covariance = gradient @ np.linalg.solve(-approx_fprime(estimate, score, 1e-4), gradient.T)
    assert_allclose(fw.marginal_effects(model, data)["std_error"], np.sqrt(np.diag(covariance)), rtol=0.01)


def test_the_base_of_exported_tables_has_the_odds_above_each_class(readable):
    base = rate_tables(readable.model).base
    assert_allclose(base["odds_above"], (1 - base["base"].cum_sum()) / base["base"].cum_sum(), atol=1e-9)


def test_probabilities_keep_their_digits_in_the_far_tails():
    family = Ordinal(link="logit", thresholds=(0.0, 1.0))
    assert_allclose(family.mean(np.array([-40.0]))[0, 1], np.exp(-40) - np.exp(-41), rtol=1e-12)


@pytest.mark.parametrize("kind", [fw.GLM, fw.Readable, fw.Boosting])
def test_a_class_with_no_row_gets_about_half_of_one(data, glm, kind):
    training = glm.training(data).where(lambda frame: (frame["grade"] != "fair").to_numpy())
    options = {"rounds": 5, "bags": 1} if kind is fw.Boosting else {}
    predicted = kind(family="ordinal", **options).refit(training).model.mean(training.frame())
    assert predicted[:, 1].sum() == pytest.approx(0.5, rel=0.3)


def test_separation_is_named(data):
    top = data.with_columns(grade=pl.when(g="b").then(pl.lit("excellent")).otherwise("grade"))
    with pytest.warns(UserWarning, match=r"separation in `g`"):
        fw.GLM(FORMULA, family="ordinal").fit(top)


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (["High", "Low", "Medium"], ["Low", "Medium", "High"]),
        (["agree", "disagree", "strongly_agree"], ["disagree", "agree", "strongly_agree"]),
        (["1 - poor", "10 - fine", "2 - fair"], ["1 - poor", "2 - fair", "10 - fine"]),
        (["10", "9", "-1"], ["-1", "9", "10"]),
        (["high", "medium", "moderate"], None),
        (["high", "low", "unknown"], None),
        (["1-5", "6-10", "11-20"], None),
    ],
)
def test_labels_have_an_order_only_if_all_are_on_one_scale(labels, order):
    assert (by_scale(labels) or by_number(labels)) == order


def test_an_order_is_never_taken_from_the_alphabet_unless_it_is_declared(data):
    with pytest.raises(fw.FitwellError, match="needs the order"):
        fw.GLM("g ~ x", family="ordinal").fit(data)
    for order in (["a", "b", "c"], ["c", "a", "b"]):
        assert fw.GLM("g ~ x", family="ordinal").fit(data.cast({"g": pl.Enum(order)})).classes_ == order


def test_readable_tables_and_trees_find_the_true_probabilities_and_balance(readable):
    train = simulated(2000)[0]
    new, truth = simulated(2000, 1)
    boosting = fw.Boosting("y ~ .", family="ordinal", bags=1, learning_rate=0.3).fit(train)
    for model, divergence in ((readable, 0.01), (boosting, 0.05)):
        assert np.mean(np.sum(truth * np.log(truth / model.predict(new)), axis=1)) < divergence
        assert_allclose(model.predict(train).sum(axis=0), np.bincount(train["y"])[1:], rtol=1e-8)
    assert_allclose(readable.model.task.family.thresholds, THRESHOLDS - THRESHOLDS[0], rtol=0.1)


def test_the_classes_share_one_set_of_tables(readable):
    train = simulated(2000)[0]
    rating = readable.tables(train)
    assert [(table.name, table.outcome, table.measure) for table in rating.tables] == [
        ("b", None, "odds ratio"),
        ("a", None, "odds ratio"),
    ]
    table = rating.tables[0]
    assert np.average(table.observed, weights=table.rows) == pytest.approx(train["y"].mean())


def test_a_class_that_follows_exactly_from_a_number_keeps_its_table():
    x = np.random.default_rng(5).normal(size=300)
    exact = pl.DataFrame({"x": x, "y": np.clip(np.rint(1.5 * x), -2, 2)})
    assert fw.Readable("y ~ x", family="ordinal", effort="quick").fit(exact).score(exact) > 0.9


def test_a_blend_pools_an_ordinal_model_with_one_that_ignores_the_order(data, tmp_path):
    members = [fw.GLM("grade ~ x"), fw.Tree("grade ~ g", cp=0.001, folds=0), fw.GLM("grade ~ x + z + g", ridge=300)]
    blend = fw.Blend(members, family="ordinal", folds=3).fit(data)
    weights = blend.weights_[blend.weights_ > 0]
    pooled = np.prod([one.predict(data) ** weight for one, weight in zip(blend.members_, weights, strict=True)], axis=0)
    blend.save(tmp_path / "blend.json")
    assert_allclose(fw.load(tmp_path / "blend.json").predict(data), pooled / pooled.sum(axis=1, keepdims=True))
    parts = fw.contributions(blend, data)
    assert_allclose(blend.model.task.family.mean(parts.base + sum(parts.parts.values())), parts.mean, rtol=1e-5)


def test_coefficients_by_class_are_not_passed_off_as_ordinal(data):
    with pytest.warns(UserWarning, match="fits no thresholds"):
        fw.ElasticNet(FORMULA, family="ordinal", lambdas=0.01).fit(data)


def test_intervals_of_class_totals_allow_for_the_thresholds(data):
    """With no term, a class's total over the training rows has twice a binomial variance: its own, and the fit's."""
    model = fw.GLM("grade ~ z", family="ordinal").fit(data)
    refitted = profiled(model, data)
    for frozen, tolerance in ((model.model, 0.1), (replace(refitted, predictor=replace(model.linear, root=None)), 0.5)):
        totals = fw.whatif(frozen, data, "z += 0", draws=2000).totals()
        deviations = np.sqrt(2 * totals["after"] * (1 - totals["after"] / len(data)))
        assert_allclose(totals["outcome_high"] - totals["outcome_low"], 2 * 1.96 * deviations, rtol=tolerance)


def test_monitoring_is_quiet_until_the_classes_move():
    train = simulated(1500)[0]
    model = profiled(fw.GLM("y ~ sin(2 * a) + b", family="ordinal").fit(train), train)
    assert fw.monitor(model, simulated(1500, 1)[0]).advice == "keep"
    assert fw.monitor(model, simulated(1500, 1, shift=1.5)[0]).advice != "keep"
