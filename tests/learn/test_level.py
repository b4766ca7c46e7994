from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn import level


def costs(rows=4000):
    """Short policies cost more for each year, so a Tweedie fit with an offset predicts too much."""
    rng = np.random.default_rng(0)
    years = np.where(rng.random(rows) < 0.6, 1, rng.uniform(0.02, 1, rows))
    x = rng.normal(size=rows)
    cost = rng.gamma(1.5 * rng.poisson(0.5 * years**0.3 * np.exp(0.3 * x)), 700)
    kind = np.array(list("abc"))[np.digitize(x + rng.normal(size=rows), [0, 1])]
    return pl.DataFrame({"x": x, "years": years, "cost": cost, "size": cost + 50, "any": cost > 0, "kind": kind})


TASKS = {
    "tweedie": ("cost", {"family": "tweedie", "exposure": "years"}),
    "gamma": ("size", {"family": "gamma", "weights": "years"}),
    "cloglog": ("any", {"family": "binomial", "link": "cloglog", "exposure": "years"}),
    "logit": ("any", {"family": "binomial"}),
    "gaussian": ("cost", {}),
    "classes": ("kind", {"family": "multinomial"}),
}
ESTIMATORS = {"glm": (fw.GLM, {}), "forest": (fw.Forest, {"trees": 5}), "boosting": (fw.Boosting, {"rounds": 10})}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_balanced_model_predicts_the_actual_total(task, estimator):
    (target, options), (kind, own) = TASKS[task], ESTIMATORS[estimator]
    fit = kind(f"{target} ~ x", **options, **own)
    training = fit.training(costs(1000))
    model = level.balanced(fit.refit(training).model, training)
    rows = Outcomes(model.task, training.frame())
    np.testing.assert_allclose(rows.weight @ model.mean(rows.frame), rows.weight @ rows.observed, rtol=1e-7)


def test_a_large_table_is_balanced_from_a_sample_of_its_predictions(monkeypatch):
    monkeypatch.setattr(level, "_MAX_ROWS", 1500)
    data, fit = costs(), fw.GLM("cost ~ x", family="tweedie", exposure="years")
    model = level.balanced(fit.refit(training := fit.training(data)).model, training)
    assert model.predict(data).sum() == pytest.approx(data["cost"].sum(), rel=0.02)


def test_a_glm_keeps_its_estimates_and_says_that_it_is_off_balance():
    data = costs()
    with pytest.warns(fw.FitwellWarning, match="off balance"):
        fit = fw.GLM("cost ~ x", family="tweedie", exposure="years").fit(data)
    assert fit.findings_[0].evidence["ratio"] == pytest.approx(fit.predict(data).sum() / data["cost"].sum())


@pytest.mark.parametrize(("family", "target"), [("tweedie", "cost"), ("gamma", "size")])
def test_a_rate_weighted_task_is_the_rate_with_its_exposure_as_weight(family, target):
    data = costs().with_columns(rate=pl.col(target) / pl.col("years"))
    fit = fw.GLM(f"{target} ~ x", family=family, exposure="years")
    training = fit.training(data)
    training = replace(training, task=replace(training.task, rate_weighted=True))
    rate = fw.GLM("rate ~ x", family=family, weights="years").fit(data)
    np.testing.assert_allclose(fit.refit(training.for_fitting()).linear.coefficients, rate.linear.coefficients)
    losses = Outcomes(training.task, training.frame()).losses(rate.predict(data) * data["years"].to_numpy())
    assert losses.sum() == pytest.approx(rate.statistics()["deviance"])
