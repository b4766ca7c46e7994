import numpy as np
import polars as pl
import pytest
from audit_tables import audited, clean, features

import fitwell as fw
from fitwell.api.demo import portfolio
from fitwell.assess.current import against_current
from fitwell.assess.explain.gaps import gaps_of
from fitwell.design.binning import Bands
from fitwell.fitted.outcomes import Outcomes

BOOK = portfolio(6000).with_columns(
    premium=200
    * pl.col("years")
    * pl.when(pl.col("age") < 25).then(1.5).otherwise(1)
    * pl.col("region").replace_strict({"capital": 1.2, "north": 0.9}, default=1.0)
    * pl.col("fuel").replace_strict({"diesel": 1.1}, default=1.0)
)


def outcomes_of(fitted, table):
    frame = fitted.training(table).frame()
    return Outcomes(fitted.model.task, frame.hstack(table.drop(frame.columns, strict=False)))


@pytest.mark.parametrize("is_annual", [False, True])
def test_the_old_tariff_is_recovered_from_its_premiums(is_annual):
    options = {"bands": {"age": [25, 70]}, "groups": {"region": [["capital"], ["north"]]}, "force": ["age", "region"]}
    fitted = fw.Readable("claims ~ age + region", family="poisson", exposure="years", order=1, **options).fit(BOOK)
    table = BOOK.with_columns(pl.col("premium") / pl.col("years")) if is_annual else BOOK
    mean = fitted.predict(BOOK)
    columns = ["age", "region", "fuel", "colour", "power"]
    result, findings = against_current(outcomes_of(fitted, table), mean, "premium", fitted.tables(BOOK), columns)
    assert [finding.code for finding in findings] == (["premium-basis"] if is_annual else [])
    old = {one.factor: dict(zip(one.labels, one.old, strict=True)) for one in result.relativities}
    assert old.keys() == {"age", "region", "fuel"}
    assert list(old["age"].values()) == pytest.approx([1.5, 1, 1], 1e-4)
    assert (old["region"]["capital"], old["region"]["north"], old["fuel"]["diesel"]) == pytest.approx(
        (1.2, 0.9, 1.1), 1e-4
    )
    assert result.explained == pytest.approx(1)

    bands = result.loss_ratios
    assert bands.exposure.sum() == pytest.approx(BOOK["premium"].sum())
    assert bands.actual @ bands.exposure == pytest.approx(BOOK["claims"].sum())
    ratio = mean / BOOK["premium"].to_numpy()
    top = np.argsort(ratio)[-int(bands.rows[-1]) :]
    assert bands.actual[-1] == pytest.approx(BOOK["claims"][top].sum() / BOOK["premium"][top].sum())
    assert result.gini_gap.value == pytest.approx(result.lorenz[0].gini.value - result.lorenz[1].gini.value)
    assert 0 < result.gini_gap.se < result.lorenz[0].gini.se


def test_the_current_premium_is_no_predictor_and_costs_no_row():
    premium = pl.when(pl.int_range(pl.len()) > 5).then(100 + 7 * (pl.int_range(pl.len()) % 9))
    setup = audited(clean(), "claims", {"paid": premium}, exposure="years", current="Paid", test_size=0)
    assert setup.current == "paid"
    assert "paid" not in {*features(setup), *setup.training.inputs.kinds}
    assert setup.training.frame()["paid"].null_count() == 6


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("claims", {"current": "years", "exposure": "years"}, "another role"),
        ("claims", {"current": "x", "keep": "x"}, "cannot be kept"),
        ("claims", {"current": "colour"}, "does not hold numbers"),
        ("kind", {"current": "years"}, "more than two classes"),
    ],
)
def test_what_cannot_be_the_current_premium_is_refused(target, options, message):
    with pytest.raises(fw.FitwellError, match=message):
        audited(clean(), target, **options)


def test_a_gap_under_least_squares_is_blinder_and_oaxacas():
    table = BOOK.with_columns(
        sex=pl.when(pl.col("power") + pl.col("age") > 140).then(pl.lit("m")).otherwise(pl.lit("f"))
    )
    fitted = fw.GLM("bonus ~ age + power").fit(table)
    gaps = gaps_of(fitted.model, outcomes_of(fitted, table), Bands.of(table["sex"]))
    beta = dict(fitted.coefficients()["term", "estimate"].rows())
    wanted = [
        beta[name] * (table.filter(sex="m")[name].mean() - table.filter(sex="f")[name].mean()) for name in gaps.factors
    ]
    assert (gaps.reference, gaps.groups) == ("f", ("m",))
    assert gaps.parts[:, 0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    "estimator",
    [
        fw.GLM("claims ~ age + region", family="poisson", exposure="years"),
        fw.GLM("I(claims > 0) ~ age + region", family="binomial"),
        fw.GLM("fuel ~ age + region", family="multinomial"),
        fw.Tree("claims ~ age + region", family="poisson", exposure="years", cp=0.001),
    ],
)
def test_the_parts_of_a_gap_add_up_under_any_link(estimator):
    table = BOOK.with_columns(young=pl.when(pl.col("age") < 30).then(pl.lit("yes")).otherwise(pl.lit("no")))
    fitted = estimator.fit(table)
    rows = outcomes_of(fitted, table)
    gaps = gaps_of(fitted.model, rows, Bands.of(table["young"]))
    means = fitted.predict(table)
    means = means if gaps.outcome is None else means[:, fitted.classes_.index(gaps.outcome)]
    old, young = (means[own].sum() / rows.exposure[own].sum() for own in (table["age"] >= 30, table["age"] < 30))
    assert (gaps.level, gaps.parts.sum()) == pytest.approx((old, young - old))
    assert gaps.factors[0] == "age"
