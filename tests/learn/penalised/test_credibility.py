"""A study's models of a factor with many levels."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.workflow.candidates import candidates
from fitwell.workflow.options import Options

LEVELS = 1200  # more than any model takes one by one


def table(seed, family):
    rng = np.random.default_rng(seed)
    town = rng.integers(0, LEVELS, 25 * LEVELS)
    x = rng.normal(size=len(town))
    eta = np.random.default_rng(9).normal(0, 0.7, LEVELS)[town] + 0.5 * x
    if family == "poisson":
        y = rng.poisson(np.exp(eta))
    else:
        y = np.array(["a", "b", "c"])[np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(len(x), 3)), axis=1)]
    towns = np.char.add("town ", town.astype(str))
    towns[:4] = "hamlet"
    return pl.DataFrame({"y": y, "x": x, "town": towns})


def estimators(frame, family, **options):
    training = fw.GLM("y ~ x + town", family=family, preparation=fw.Preparation()).training(frame)
    return training, {one.name: one.estimator for one in candidates(training, Options(target="y", **options))}


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
@pytest.mark.parametrize(("name", "share"), [("glm", 0.995), ("lasso", 0.995), ("boosting", 0.95)])
def test_each_comes_near_shrunken_means_and_keeps_no_thin_label(name, share, tmp_path):
    train = table(0, "poisson")
    test = table(1, "poisson")
    training, chosen = estimators(train, "poisson")
    estimator = replace(chosen[name], formula="y ~ x + town", family="poisson")
    fitted = estimator.refit(training)
    assert fitted.score(test) > share * fw.GAM("y ~ x + (1 | town)", family="poisson").fit(train).score(test)
    fitted.save(tmp_path / "model.json")
    assert "hamlet" not in (tmp_path / "model.json").read_text()


def test_each_class_gets_credibility():
    training, chosen = estimators(table(0, "multinomial"), "multinomial")
    test = table(1, "multinomial")
    pooled = chosen["glm"].estimator.refit(training)
    assert chosen["glm"].refit(training).score(test) > 2 * pooled.score(test)


def test_few_levels_or_the_users_own_cap_get_none():
    frame = table(0, "poisson")
    few = frame.with_columns(pl.col("town").str.tail(1))
    assert type(estimators(few, "poisson")[1]["glm"]) is fw.GLM
    assert type(estimators(frame, "poisson", preparation=fw.Preparation(most_levels=20))[1]["glm"]) is fw.GLM
