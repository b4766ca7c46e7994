"""Frequency and severity, derived from the cost of claims and multiplied back into it."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.claims import Claims
from fitwell.fitted.drivers import sentence
from fitwell.fitted.example import example_row
from fitwell.fitted.tabulation import rating_tables
from fitwell.learn.claims import cost_response, part_folds, part_trainings, product_model
from fitwell.report.sections.rating import rating_parts
from fitwell.table.source import OFFSET, ROW, WEIGHT, Y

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


def test_a_row_has_the_same_fold_in_each_part_as_in_the_cost():
    folds = training().folds(5)
    cost = training().frame()
    by_row = dict(zip(cost[ROW], folds.of(cost), strict=True))
    for part in part_trainings(training()).values():
        frame = part.frame()
        assert part_folds(folds).of(frame).tolist() == [by_row[row] for row in frame[ROW]]


def test_the_sentence_on_a_curve_with_a_step_quotes_the_step():
    frequency, severity = part_trainings(training()).values()
    banded = fw.Readable(bands={"age": [25]}, order=1).refit(frequency).model
    curved = fw.Readable(order=1).refit(severity.with_rows(severity.rows.map(_gently_rising))).model
    rating = rating_tables(product_model(training(), banded, curved), training().rows)
    assert "`age` is just under 25 rather than exactly 25" in sentence(rating, rating.table("age"))


def _gently_rising(frame):
    return frame.with_columns((1000 + 2.0 * pl.col("age") + pl.row_index() % 7).alias(Y))


def test_a_product_whose_only_table_is_its_loading_is_reported():
    flat = replace(training(), formula=training().formula.with_terms(()))
    parts = [fw.Readable().refit(rows).model for rows in part_trainings(flat).values()]
    rating = rating_tables(product_model(flat, *parts), flat.rows)
    assert rating_parts(rating, example=example_row(rating, flat.frame()))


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
