from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from planted import simulated

import fitwell as fw
from fitwell.assess.checks import CHECKS
from fitwell.learn.estimator import Estimator

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")


def applied(trial, data):
    names = {"data": data}
    exec(trial.code, names)
    return names["remedied"]


def statuses(diagnosis):
    return {one.code: one.status for one in diagnosis.checks}


@pytest.mark.parametrize("code", sorted(set(CHECKS) - {"normality", "proportional-odds"}))
def test_remedies_work_and_their_code_runs(code):
    model, data = simulated(code, 600, 0)
    trials = fw.check(model, data, only=code)[code].trials
    assert trials[0].helps or code in ("outliers", "leverage", "autocorrelation")  # which move no slope here
    for trial in trials:
        remedied = applied(trial, data)
        assert trial.verdict != "failed"
        assert remedied.coefficients()["estimate"].null_count() == 0
        if trial.estimates is not None:
            after = trial.estimates.drop_nulls("estimate_after").sort("term")
            own = remedied.coefficients().sort("term")
            assert after["estimate_after"].to_numpy() == pytest.approx(own["estimate"].to_numpy())
            assert after["std_error_after"].to_numpy() == pytest.approx(own["std_error"].to_numpy())


@pytest.mark.parametrize("code", ["nonlinearity", "interaction", "link", "overdispersion", "collinearity"])
def test_the_first_remedy_clears_its_check(code):
    model, data = simulated(code, 600, 1)
    remedied = applied(fw.check(model, data, only=code)[code].trials[0], data)
    assert fw.check(remedied, data, only=code)[code].status == "passed"


def test_losses_of_a_curve_match_the_truth():
    change = fw.check(*simulated("nonlinearity", 4000, 0), only="nonlinearity").checks[0].trials[0].comparisons[0]
    assert (change.before, change.after) == pytest.approx((1.5, 1), rel=0.06)  # 0.5 x² has variance 0.5
    assert change.change.value == pytest.approx(change.after - change.before)


def test_a_model_of_the_logarithm_is_judged_on_the_scale_of_the_target():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    data = pl.DataFrame({"my x": x, "the $": np.exp(2 + 0.5 * x + 0.5 * rng.normal(size=3000))})
    gamma, logged = fw.check(fw.GLM("`the $` ~ `my x`").fit(data), data, only="normality")["normality"].trials
    assert gamma.verdict == logged.verdict == "helps"
    assert logged.comparisons[0].after == pytest.approx(2 + np.log(0.5 * np.sqrt(2 * np.pi * np.e)), abs=0.04)
    assert logged.comparisons[1].after == pytest.approx(gamma.comparisons[1].after, rel=0.01)
    assert applied(logged, data).coefficients()["estimate"].to_list() == pytest.approx([2, 0.5], abs=0.03)


def test_weighted_least_squares_finds_the_weights_with_missing_rows_and_pandas():
    _, data = simulated("unequal-variance", 3000, 0)
    data = data.with_columns(pl.when(pl.col("years") > 0.15).then("x")).to_pandas()
    model = fw.GLM("y ~ x + z + level").fit(data)
    trial = fw.check(model, data, only="unequal-variance", remedies=1).checks[0].trials[0]
    assert trial.comparisons[0].change.value == pytest.approx(-0.25, abs=0.05)  # half the log of E[exp(z)]
    assert applied(trial, data).statistics()["dispersion"] == pytest.approx(1, abs=0.02)


def test_the_power_of_the_exposure_is_found():
    evidence = fw.check(*simulated("exposure", 5000, 0), only="exposure", remedies=False).checks[0].evidence
    assert evidence["power"] == pytest.approx(0.5, abs=3 * evidence["std_error"])


def test_vif_and_condition_number_match_their_closed_forms():
    _, data = simulated("collinearity", 300, 0)
    evidence = fw.check(fw.GLM("y ~ x + twin").fit(data), data, only="collinearity").checks[0].evidence
    r = np.corrcoef(data["x"], data["twin"])[0, 1]
    assert evidence == pytest.approx({"vif": 1 / (1 - r**2), "condition_number": np.sqrt((1 + r) / (1 - r))})


def test_powers_and_interactions_are_not_called_collinear():
    data = simulated("gaussian", 300, 0)[1].with_columns(pl.col("x", "z") + 50)
    assert fw.check(fw.GLM("y ~ x * z + I(x**2)").fit(data), data)["collinearity"].status == "passed"


def test_a_small_fault_in_many_rows_passes():
    model, data = simulated("gaussian", 40_000, 0)
    data = data.with_columns(pl.col("y") + 0.04 * pl.col("x") ** 2)
    assert fw.GLM("y ~ x + z + level + I(x**2)").fit(data).coefficients()["p_value"][-1] < 1e-15
    assert fw.check(model.fit(data), data, only="nonlinearity").checks[0].status == "passed"


def test_unequal_variance_is_not_taken_for_a_curve():
    results = [fw.check(*simulated("unequal-variance", 300, seed), only="nonlinearity") for seed in range(20)]
    assert sum(len(result.findings) for result in results) <= 1


def test_a_sorted_table_is_not_taken_for_a_series():
    def autocorrelation(data, **options):
        return fw.check(fw.GLM("y ~ x + z", **options).fit(data), data, only="autocorrelation").checks[0]

    data = simulated("nonlinearity", 500, 0)[1]
    for order in (["y"], ["level", "y"]):
        assert "sorted by `y`" in autocorrelation(data.sort(order)).message
    finding = autocorrelation(data.sort("x")).finding
    assert finding.severity == "info"
    assert "sorted by `x`" in finding.message
    series = simulated("autocorrelation", 500, 0)[1].with_row_index("day").sort("y")
    assert autocorrelation(series, time="day").evidence["correlation"] == pytest.approx(0.4, abs=0.1)


def test_rows_of_one_group_are_told_to_cluster():
    rng = np.random.default_rng(0)
    firm = rng.permutation(np.arange(600) % 60)
    data = pl.DataFrame({"firm": firm, "x": rng.normal(size=60)[firm], "y": rng.normal(size=60)[firm]})
    data = data.with_columns(pl.col("y") + pl.col("x") + rng.normal(size=600))
    result = fw.check(fw.GLM("y ~ x", group="firm").fit(data), data)
    assert result["nonlinearity"].status == "passed"
    assert applied(result["autocorrelation"].trials[0], data).cov == "cluster"


def test_a_training_with_missing_values_and_a_ridge():
    _, data = simulated("interaction", 3000, 0)
    data = data.with_columns(
        pl.when(pl.col("years") > 0.2).then(pl.col("z") + 1000).alias("z"),
        y=pl.when(pl.col("y") + pl.col("z") ** 2 > 3).then(pl.lit("lapse")).otherwise(pl.lit("stay")),
    )
    training = fw.GLM("y ~ x + z + level", family="binomial", positive="lapse", preparation=fw.Preparation())
    training = training.training(data)
    result = fw.check(fw.GLM(ridge=1, preparation=fw.Preparation()).refit(training), training, remedies=2, rows=2000)
    assert [len(result[code].trials) for code in ("nonlinearity", "interaction")] == [1, 1]
    for code in ("nonlinearity", "interaction"):
        assert result[code].trials[0].helps
        assert applied(result[code].trials[0], data).model.task.classes == ("stay", "lapse")
    assert "of the 3,000 rows" in result.notes[0]
    assert "Not tried" in result.notes[-1]


@dataclass(eq=False, repr=False)
class Line(Estimator):
    def learn(self, training):
        return fw.GLM().refit(training).model, []


def test_another_estimator_is_checked_on_held_out_rows():
    _, data = simulated("underfitting", 500, 0)
    result = statuses(fw.check(Line("y ~ x + z + level").fit(data), data))
    assert (result["underfitting"], result["overfitting"]) == ("failed", "passed")
    assert result["leverage"] == result["nonlinearity"] == "not applicable"


AWKWARD = {
    "exact": ("exact ~ x", {}),
    "constant target": ("one ~ x", {}),
    "no terms": ("y ~ 1", {}),
    "no intercept": ("y ~ 0 + x + z", {}),
    "all levels": ("y ~ 0 + level + x", {}),
    "aliased": ("y ~ x + exact + one + level", {}),
    "single rows": ("y ~ x + rare", {}),
    "date": ("y ~ day + x", {}),
    "date as time": ("y ~ x", {"time": "day"}),
    "crossed": ("y ~ x * level + bs(z, df=4) + bands(years, 3)", {}),
    "empty column": ("y ~ x + empty", {"preparation": fw.Preparation()}),
    "separated": ("sign ~ x + z", {"family": "binomial"}),
    "weighted events": ("event ~ x + z", {"family": "binomial", "weights": "years"}),
    "cloglog": ("event ~ x + z", {"family": "binomial", "link": "cloglog", "exposure": "years"}),
    "rates": ("amount ~ x + z", {"family": "poisson", "weights": "years"}),
    "one exposure": ("count ~ x + z", {"family": "negative_binomial", "exposure": "one"}),
    "identity counts": ("count ~ x + z", {"family": "quasipoisson", "link": "sqrt"}),
    "tweedie": ("count ~ x + z", {"family": "tweedie", "exposure": "years"}),
    "inverse": ("amount ~ x + z", {"family": "gamma", "link": "inverse"}),
    "classes": ("level ~ x", {"family": "multinomial"}),
}


@pytest.mark.parametrize("rows", [12, 120])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_models_get_an_answer(case, rows):
    place, (formula, options) = pl.int_range(pl.len()), AWKWARD[case]
    data = simulated("nonlinearity", rows, 0)[1].with_columns(
        exact=2 * pl.col("x"),
        one=1.0,
        empty=pl.lit(None, pl.Float64),
        rare=place.clip(0, 3).cast(pl.String),
        day=place.cast(pl.Date),
        sign=pl.col("x") > 0,
        event=pl.col("y") > 2,
        amount=(pl.col("y") / 2).exp(),
        count=pl.col("y").abs().pow(2).floor(),
    )
    result = fw.check(fw.GLM(formula, **options).fit(data), data, remedies=3)
    assert list(statuses(result)) == list(CHECKS)
    assert not {"nan", "inf"} & set(str(result).replace(",", " ").replace(".", " ").replace("%", " ").split())


def test_the_result_prints_and_repeats():
    model, data = simulated("overdispersion", 300, 0)
    result = fw.check(model, data)
    assert "family='negative_binomial', exposure='years'" in str(result)
    assert result.table().equals(fw.check(model, data).table())
    assert result.remedies().filter(check="overdispersion")["verdict"].to_list() == ["helps", "matters"]
    assert replace(result, checks=()).remedies().columns == result.remedies().columns


def test_bad_input_is_refused():
    model, data = simulated("gaussian", 100, 0)
    for message, arguments, options in [
        ("fitted to 100 rows", (model, data.head(50)), {}),
        ("Did you mean `outliers`", (model, data), {"only": "outlier"}),
        ("has not been fitted", (fw.GLM("y ~ x"), data), {}),
        ("Give a fitted estimator", (data, model), {}),
        ("`remedies` is", (model, data), {"remedies": -1}),
    ]:
        with pytest.raises(fw.FitwellError, match=message):
            fw.check(*arguments, **options)


def test_weights_that_count_rows_are_not_taken_for_overdispersion():
    data = simulated("poisson", 1000, 0)[1].with_columns(copies=pl.int_range(pl.len()) % 5 + 1)
    model = fw.GLM("y ~ x + z + level", family="poisson", exposure="years", weights="copies").fit(data)
    assert fw.check(model, data).findings == []


def test_a_stepwise_fit_is_checked_by_the_terms_that_it_kept():
    _, data = simulated("nonlinearity", 500, 0)
    model = fw.Stepwise("y ~ x + z + years", criterion="bic").fit(data)
    trial = fw.check(model, data, only="nonlinearity").checks[0].trials[0]
    assert "fw.GLM('y ~ z + ns(x, df=4)')" in trial.code


def test_one_idle_term_is_not_called_overfitting():
    for seed in range(30):
        data = simulated("gaussian", 200, seed)[1]
        assert not fw.check(fw.GLM("y ~ years").fit(data), data, only="overfitting").findings
