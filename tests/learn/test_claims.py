"""Frequency and severity, derived from the cost of claims and multiplied back into it."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.claims import Claims
from fitwell.fitted.tabulation import rating_tables
from fitwell.learn.claims import cost_response, part_trainings, product_model
from fitwell.table.source import OFFSET, WEIGHT, Y

CAP = 4000.0
LOADING = 1.2


@cache
def policies():
    rng = np.random.default_rng(0)
    count = 6000
    age = rng.integers(18, 80, count)
    make = rng.choice(list("abcd"), count)
    years = rng.uniform(0.2, 1, count)
    claims = rng.poisson(years * np.exp(-0.02 * (age - 18) + 0.5 * (make == "a")))
    amount = rng.gamma(2 * claims, 500 * np.exp(0.6 * (make == "b") + 0.5 * (age > 50)))
    return pl.DataFrame({"age": age, "make": make, "years": years, "claims": claims, "amount": amount})


@cache
def training():
    plain = fw.GLM("amount ~ age + make + claims", family="tweedie", exposure="years").training(policies())
    task = replace(plain.task, claims=Claims("claims", CAP, LOADING), rate_weighted=True)
    loaded = LOADING * pl.min_horizontal("amount", CAP * pl.col("claims"))
    return replace(
        plain.with_rows(plain.rows.map(lambda frame: frame.with_columns(loaded.alias(Y)))),
        task=task,
        formula=plain.formula.with_terms(plain.formula.terms[:2]),
        response=cost_response(task),
    )


def test_severity_is_the_capped_mean_claim_weighted_by_claims():
    parts = part_trainings(training().for_fitting())
    frequency = parts["frequency"].frame()
    severity = parts["severity"].frame()
    assert (frequency[Y] == frequency["claims"]).all()
    assert (frequency[WEIGHT] == 1).all()
    claimed = policies().filter(pl.col("claims") > 0)
    assert severity[Y].to_numpy() == pytest.approx((claimed["amount"] / claimed["claims"]).clip(None, CAP).to_numpy())
    assert (severity[WEIGHT] == claimed["claims"]).all()
    assert (severity[OFFSET] == 0).all()


def test_the_product_balances_and_is_its_parts_after_saving(tmp_path):
    parts = [fw.Readable(effort="quick").refit(rows).model for rows in part_trainings(training()).values()]
    product_model(training(), *parts).save(tmp_path / "product.json")
    model = fw.load(tmp_path / "product.json")
    cost = model.predict(policies())
    frequency, severity = (part.predict(policies().drop("claims", "amount")) for part in model.parts.values())
    assert cost == pytest.approx(frequency * severity * LOADING, rel=1e-12)
    assert cost.sum() == pytest.approx(training().frame()[Y].sum(), rel=1e-12)
    rating = rating_tables(model, training().rows)
    makes = rating["make"]
    assert makes["relativity"].to_numpy() == pytest.approx((makes["frequency"] * makes["severity"]).to_numpy())
    assert rating["large losses"]["relativity"].item() == pytest.approx(LOADING)
