import json

import numpy as np
import polars as pl
import pytest
from portfolios import estimator, rows

import fitwell as fw
from fitwell.cli import app


def model(family="poisson"):
    return estimator(family).model


def book(count=2000):
    table = rows(count, 3)
    return table.with_columns(premium=pl.col("years") * 300 * (1 + (pl.col("tenure") - 36) / 200))


def test_a_case_worked_by_hand():
    """Predictions of 1, 2 and 4 against 100 each: the first stops at 90, the last at 120, and the total leaves 105."""
    table = pl.DataFrame({"g": ["a", "b", "c"], "y": [1, 2, 4], "paid": 100})
    fitted = fw.GLM("y ~ g", family="poisson").fit(pl.concat([table] * 5))
    result = fw.rate_change(fitted, table, "paid", limit=("10%", 0.2), total=0.05)
    assert result.rows()["proposed"].to_list() == pytest.approx([90, 105, 120])
    assert result.rows()["indicated"].to_list() == pytest.approx([45, 90, 180])
    assert result.rows()["held"].to_list() == ["up", None, "down"]
    assert (result.base, result.unlimited_base) == pytest.approx((52.5, 45))
    assert (result.cost()["proposed"] - result.cost()["indicated"]).to_list() == pytest.approx([-60, 45, 15])
    assert result.moves().filter(pl.col("rows") > 0)["move"].to_list() == [
        "down 5 to 10%",
        "up 2 to 5%",
        "up 10 to 25%",
    ]


@pytest.mark.parametrize(("limit", "total"), [(0.15, 0.03), (None, -0.2), (0.1, 0.1), (0.1, -0.1), (0, 0), (0.01, 0)])
def test_limits_and_total_hold(limit, total):
    table = book()
    result = fw.rate_change(model(), table, "premium", limit=limit, total=total)
    moved = result.rows()
    assert moved["proposed"].sum() == pytest.approx((1 + total) * table["premium"].sum(), rel=1e-10)
    assert moved["indicated"].sum() == pytest.approx(moved["proposed"].sum())
    assert limit is None or moved["change"].abs().max() <= limit + 1e-12
    free = moved["held"].is_null().to_numpy()
    np.testing.assert_allclose(moved["proposed"].to_numpy()[free], result.base * model().predict(table)[free])
    assert not result.findings


def test_an_annual_premium_is_moved_as_one():
    table = book().with_columns(pl.col("premium") / pl.col("years"))
    result = fw.rate_change(model(), table, "premium")
    np.testing.assert_allclose(result.rows()["proposed"], result.base * model().predict(table.with_columns(years=1)))
    assert [finding.code for finding in result.findings] == ["premium-basis"]


def test_a_rate_and_a_total_over_the_weights_give_the_same_change():
    table = book().with_columns(rate=pl.col("y") / pl.col("years"), annual=pl.col("premium") / pl.col("years"))
    fitted = fw.GLM("rate ~ age + region", family="poisson", weights="years").fit(table)
    total, rate = (fw.rate_change(fitted, table, name, limit=0.1, total=0.02) for name in ("premium", "annual"))
    np.testing.assert_allclose(total.rows()["change"], rate.rows()["change"])


def test_rows_without_a_premium_or_a_prediction():
    table = book(200)
    table[0, "premium"] = None
    table[1, "premium"] = 0
    table[2, "age"] = None
    result = fw.rate_change(model(), table, "premium", limit=0.1, total=0.02)
    proposed = result.rows()["proposed"]
    np.testing.assert_allclose(proposed[:2], result.base * model().predict(table[:2]))
    assert proposed[2] == table["premium"][2]
    assert proposed[2:].sum() == pytest.approx(1.02 * table["premium"].sum())
    assert [finding.code for finding in result.findings] == ["no-current-premium", "rows-unscored"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 0.05, "total": 0.1}, "rise by at most 5.0%"),
        ({"limit": 15}, "a percentage"),
        ({"limit": (-0.05, 0.1)}, "no sign"),
        ({"total": "nan"}, "must be a share"),
        ({"total": -1}, "fall by at most"),
        ({"current": "region"}, "does not hold numbers"),
        ({"current": "premum"}, "Did you mean"),
        ({"model": "multinomial"}, "more than two classes"),
    ],
)
def test_bad_requests_are_refused(options, message):
    options = {"current": "premium"} | options
    with pytest.raises(fw.FitwellError, match=message):
        fw.rate_change(model(options.pop("model", "poisson")), book(100), **options)


def test_the_command_keeps_the_tables_own_cells(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model().save("model.json")
    book(50).with_columns(current=pl.lit("007"), region=pl.lit("east"), tag=pl.lit("<b>")).write_csv("book.csv")
    flags = "--current premium --limit ,15% --total 3% --by tag -o new.csv --report new.html --json"
    app(["rate-change", "model.json", "book.csv", *flags.split()], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["movers"][0]["change"] == pytest.approx(0.03)
    written = pl.read_csv("new.csv", schema_overrides={"current_input": pl.String})
    assert written["current_input"][0] == "007"
    assert written["change"].min() < -0.15
    assert written["change"].max() == pytest.approx(0.15)
    assert "<b>" not in (tmp_path / "new.html").read_text()
