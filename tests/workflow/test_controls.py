from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.fitted.outcomes import Outcomes
from fitwell.workflow.controls import Controlled, controlled_means
from fitwell.workflow.ensemble import Ensemble
from fitwell.workflow.options import Options
from fitwell.workflow.periods import over_time
from fitwell.workflow.setup import set_up

RNG = np.random.default_rng(0)
YEAR = RNG.integers(0, 3, 12_000)
IS_ONLINE = RNG.random(12_000) < np.take([0.1, 0.5, 0.9], YEAR)
# Online sales grow while claims do, and in truth have 0.8 times the rate.
DATA = pl.DataFrame(
    {
        "year": 2021 + YEAR,
        "channel": np.where(IS_ONLINE, "online", "broker"),
        "claims": RNG.poisson(1.5**YEAR * np.where(IS_ONLINE, 0.8, 1)),
    }
)
CHANNELS = pl.DataFrame({"channel": ["broker", "online"]})


def setup_of(data=DATA, **options):
    return set_up(data, Options(**{"target": "claims", "control": ["year"]} | options), None, np.zeros(0))


@pytest.fixture(scope="module")
def training():
    return setup_of().training


@pytest.mark.parametrize("estimator", [fw.GLM(), fw.Readable(effort="quick"), fw.Boosting(bags=1), fw.Tree()])
def test_a_control_takes_the_confounding_out_of_any_model_and_is_not_needed_to_score(estimator, training):
    broker, online = Controlled(estimator, ("year",)).refit(training).model.predict(CHANNELS)
    assert online / broker == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("estimator", [fw.GLM(), fw.Readable(effort="quick")])
def test_a_control_may_be_a_date_with_gaps_and_the_model_keeps_nothing_of_it(estimator):
    start = pl.date("year", 1, 1) + pl.duration(days=pl.row_index() % 365)
    data = DATA.select("channel", "claims", start=pl.when(pl.row_index() % 200 > 0).then(start))
    model = Controlled(estimator, ("start",)).refit(setup_of(data, control=["start"]).training).model
    broker, online = model.predict(CHANNELS)
    assert online / broker == pytest.approx(0.8, abs=0.04)
    assert "start" not in model.inputs.kinds


def test_best_is_the_model_that_is_right_given_the_control_though_a_confounded_one_scores_better(training):
    outcomes = Outcomes(training.task, training.frame())
    right = Controlled(fw.GLM(), ("year",)).refit(training).model
    means = {"confounded": fw.GLM().refit(training).model.mean(outcomes.frame), "right": right.mean(outcomes.frame)}
    means["right"] *= outcomes.y.sum() / means["right"].sum()
    assert outcomes.gap(means["right"], means["confounded"]).low > 0
    assert Ensemble.of(outcomes, means, training.folds(3)).weights["right"] > 0.95
    assert controlled_means(outcomes, means["right"]).sum() == pytest.approx(outcomes.y.sum())


def test_without_the_control_the_effect_has_the_wrong_sign(training):
    broker, online = fw.GLM().refit(training).model.predict(CHANNELS)
    assert online / broker > 1.1


def test_a_control_of_years_shows_its_own_effect_and_the_factors_by_period(training):
    model = Controlled(fw.Readable(effort="quick"), ("year",)).refit(training).model
    (result,) = over_time(training, model, ("year",), 0)
    year = result.controls["year"]
    assert np.diff(np.log(year.actual / year.expected)) == pytest.approx([np.log(1.5)] * 2, abs=0.05)
    assert [one.periods for one in result.factors] == [("2021", "2022", "2023")]
    assert not result.findings


def test_a_time_that_is_a_control_is_no_predictor_and_may_be_constant_in_a_fold():
    training = setup_of(time="year").training
    assert training.formula.columns == ["channel"]
    first = replace(training.where(lambda frame: frame["year"].to_numpy() == 2021), findings=())
    for estimator in (fw.GLM(), fw.Readable(effort="quick")):
        assert Controlled(estimator, ("year",)).refit(first).model.columns in (["channel"], [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"control": ["yaer"]}, "Did you mean `year`"),
        ({"control": ["claims"]}, "cannot be the target"),
        ({"drop": ["year"]}, "kept or dropped"),
        ({"target": "year", "control": ["claims"], "family": "multinomial"}, "multinomial family cannot"),
    ],
)
def test_a_control_that_cannot_be_one_is_refused(options, words):
    with pytest.raises(fw.FitwellError, match=words):
        setup_of(**options)
