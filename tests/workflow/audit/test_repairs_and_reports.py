import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from audit_tables import ROWS, audited, clean, found, named

from fitwell.design.column_statistics import ColumnStatistics
from fitwell.table.source import collect, rows_of
from fitwell.workflow.audit.placeholders import placeholders

T, RNG = clean(), np.random.default_rng(4)
SOME = pl.int_range(ROWS) % 10 == 0


def scored(setup, name, values):
    return setup.training.inputs.conform(pl.DataFrame({name: values}), {name: name})[0].to_list()


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (pl.col("size"), -999),
        (pl.col("size"), 9999),
        (pl.col("size"), -1),
        (pl.col("size").cast(pl.Float32), -99.9),
        (pl.col("x"), -99),
        (pl.col("claims"), 99),
        ((pl.col("price") * 200).round(), 9999),
        ((pl.col("price") * 200).round(), -1),
        (pl.col("size"), -200),
        (pl.col("x"), -200),
        (pl.col("price"), -666666666),
        (pl.col("size"), 5000),
        (pl.col("claims"), -9),
        (pl.int_range(ROWS) % 68 + 18, 99),
    ],
)
def test_codes_for_missing_are_repaired_in_training_and_scoring(values, code):
    table = T.with_columns(z=pl.when(SOME).then(code).otherwise(values))
    setup = audited(table)
    coded = collect(setup.sealed.training)["z"].eq(table["z"][0]).sum()
    assert found(setup, "missing-code")[0].evidence["rows"] == setup.training.frame()["z"].null_count() == coded
    assert scored(setup, "z", table["z"][:2]) == [None, float(table["z"].cast(pl.String)[1])]


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(18, 100, ROWS),
        RNG.integers(-1, 30, ROWS),
        RNG.integers(-1, 2, ROWS),
        RNG.integers(0, 1000, ROWS),
        RNG.choice([9, 19, 29, 49, 99], ROWS),
        RNG.normal(0, 60, ROWS).round(),
        RNG.choice([95, 96, 97, 98, 99], ROWS),
        RNG.choice([92, 95, 99], ROWS),
        RNG.choice([-80, 4, 20, 25, 37], ROWS),
        RNG.choice(10.0 ** np.arange(-3, 4), ROWS),
        np.minimum(RNG.lognormal(6, 1, ROWS).round(), 999),
        np.minimum(RNG.pareto(1, ROWS) * 1000, 50_000),
        RNG.normal(1000, 10, ROWS) * (RNG.random(ROWS) < 0.7),
        pl.date(pl.Series(RNG.choice([1980, *range(2000, 2020)], ROWS)), 1, 1),
    ],
)
def test_real_values_are_not_codes(values):
    assert not audited(T, planted={"z": values}).training.inputs.repairs


def test_several_codes_at_both_ends_and_an_error_beyond_them():
    z = RNG.permutation(np.r_[np.repeat([-9, -8, -7, 998, 999], 30), 12345, RNG.integers(0, 80, ROWS - 151)])
    repair = audited(T, planted={"z": z}, test_size=0).training.inputs.repairs["z"]
    assert repair.missing_codes == (-9, -8, -7, 998, 999)


@pytest.mark.parametrize("rows", [1, 40, 500])
@pytest.mark.parametrize("code", [date(1900, 1, 1), date(1970, 1, 1), date(9999, 12, 31), date(1, 1, 1)])
def test_placeholder_dates(code, rows):
    days = [code] * rows + [date(2021, 1, 1) + timedelta(int(day)) for day in RNG.integers(0, 1095, ROWS - rows)]
    setup = audited(T, planted={"z": days}, test_size=0)
    assert f"is {code.isoformat()} in {rows} row" in found(setup, "missing-code")[0].message
    assert setup.training.frame()["z"].null_count() == rows
    assert scored(setup, "z", [code, days[-1]]) == [None, days[-1]]


def test_rows_with_a_placeholder_for_their_time_are_not_the_latest():
    day = pl.when(SOME).then(date(9999, 12, 31)).otherwise(pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(ROWS)))
    setup = audited(T, planted={"day": day}, time="day")
    assert named(setup, "missing-code") == named(setup, "rows-missing") == ["day"]
    assert collect(setup.sealed.test)["day"].max() == date(2020, 1, 1) + timedelta(ROWS - 1)


def test_a_placeholder_is_exact_in_a_column_too_varied_to_count_exactly():
    x = np.where(RNG.random(100_000) < 0.01, -999.9, RNG.normal(size=100_000))
    mending = placeholders(ColumnStatistics(rows_of(pl.DataFrame({"x": x}))), "x", False)
    assert mending.repair.missing_codes == (-999.9,)
    assert mending.finding.evidence == {"rows": (x == -999.9).sum()}


def test_a_fixed_benefit_far_above_the_other_claims_stays_in_the_target():
    price = pl.when(pl.int_range(ROWS) % 50 == 0).then(20_000).otherwise("price")
    assert not found(audited(T, "price", {"price": price}), "missing-code")


@pytest.mark.parametrize("options", [{}, {"keep": "z"}])
def test_an_infinite_predictor_is_missing(options):
    z = pl.when(pl.int_range(ROWS) == 3).then(-np.inf).when(SOME).then(np.inf).otherwise("size")
    setup = audited(T, planted={"z": z}, **options)
    assert found(setup, "infinite")[0].evidence == {"rows": 81}
    assert scored(setup, "z", [np.inf, -np.inf, 1.0]) == [None, None, 1.0]


@pytest.mark.parametrize("name", ["cost", "years"])
def test_rows_with_an_infinite_target_or_exposure_are_left_out(name):
    setup = audited(T, "cost", {name: pl.when(SOME).then(np.inf).otherwise(name)}, exposure="years", test_size=0)
    assert "missing or infinite" in found(setup, "rows-missing")[0].message
    assert setup.training.count == 0.9 * ROWS


def test_rare_spellings_are_neither_quoted_nor_saved():
    setup = audited(T, planted={"z": ["Zed Q", "zed q", "nORTH", *["North"] * 400, *["South"] * 397]}, test_size=0)
    assert setup.training.frame()["z"].eq("North").sum() == 401
    assert not re.search("(?i:zed)|nORTH", repr([setup.findings, setup.training.inputs]))


def test_a_cap_that_pools_well_filled_levels_is_a_finding():
    table = clean(3000).with_columns(town=pl.format("t{}", pl.int_range(3000) % 120))
    (capped,) = found(audited(table, test_size=0, preparation={"most_levels": 90}), "levels-capped")
    assert "120 levels of 10 rows or more, but the GLMs and the trees keep the largest 90, with 75%" in capped.message
    assert not found(audited(table), "levels-capped")


def test_traits_in_joined_names():
    ages = RNG.integers(18, 80, (6, ROWS))
    planted = dict(zip(["ageph", "drivage", "agec", "vehage", "mileage", "average"], ages, strict=True))
    assert set(named(audited(T, planted=planted | {"age": ages[0] * 5}), "protected-trait")) == {"ageph", "drivage"}


def test_spellings_of_a_level_and_of_the_target():
    planted = {
        "colour": pl.when(SOME).then(pl.col("colour").str.replace("dark red", "Dark-Red ")).otherwise("colour"),
        "sold": RNG.choice(["yes", "no", "Yes", "N"], ROWS, p=[0.3, 0.5, 0.1, 0.1]),
    }
    setup = audited(T, planted=planted, positive="N")
    assert setup.training.task.classes == ("yes", "no")
    assert set(setup.training.frame()["colour"]) == {"dark red", "green", "blue"}
    assert scored(setup, "colour", ["Dark-Red ", "GREEN", "pink"]) == ["dark red", "green", "pink"]
    assert "colour" not in audited(T, planted=planted, keep="colour").training.inputs.repairs


@pytest.mark.parametrize("levels", [["AA", "Aa", "aa"], ["A+", "A-", "A"], ["1-2", "12", "1.2"]])
def test_levels_that_only_look_alike_stay_apart(levels):
    assert not found(audited(T, planted={"z": RNG.choice(levels, ROWS)}), "spellings")


def test_an_enum_keeps_its_order_through_a_repair():
    dtype = pl.Enum(["low", "high", "High"])
    setup = audited(T, planted={"z": pl.Series(["low", "high", "high", "High"] * (ROWS // 4), dtype=dtype)})
    assert setup.training.frame()["z"].unique().sort().to_list() == ["low", "high"]


def test_a_code_in_the_target_is_repaired_before_the_family_is_chosen():
    setup = audited(T, planted={"sold": pl.when(SOME).then(-999).otherwise("sold")})
    assert setup.training.task.family.name == "binomial"
    assert named(setup, "rows-missing") == ["sold"]


def test_reports():
    town = RNG.integers(0, 12, ROWS)
    planted = {
        "a": pl.when(~SOME).then(RNG.normal(size=ROWS)),
        "b": pl.when(~SOME).then(RNG.normal(size=ROWS)),
        "c": pl.when((pl.col("sold") == 0) | SOME | (pl.col("x") > 0)).then(RNG.normal(size=ROWS)),
        "far": np.r_[500.0 + np.arange(6), RNG.normal(size=ROWS - 6)],
        "height": RNG.normal(1.7, 0.1, ROWS) * np.where(RNG.random(ROWS) < 0.2, 100, 1),
        "mass": RNG.lognormal(4.3, 0.15, ROWS) * np.where(RNG.random(ROWS) < 0.3, 2.2046, 1),
        "town": [f"t{i}" for i in town],
        "county": [f"c{i // 4}" for i in town],
        "rare": ["u", "v"] * 395 + list("abcdefghij"),
        "twice": pl.col("size") * 2,
        "z": RNG.choice(["Male", "Female"], ROWS),
    }
    setup = audited(T, planted=planted)
    expected = {
        "blanks-together": ["a", "b"],
        "blanks-informative": ["c"],
        "extreme-values": ["far"],
        "mixed-units": ["height", "mass"],
        "nested-levels": ["town", "county"],
        "thin-levels": ["rare"],
        "near-duplicate-columns": ["size", "twice"],
        "protected-trait": ["z"],
    }
    assert {code: named(setup, code) for code in expected} == expected
    assert found(setup, "blanks")[0].evidence["a"] == setup.training.frame()["a"].null_count()


def test_rare_events():
    setup = audited(T, planted={"sold": pl.int_range(ROWS) % 40 == 0})
    assert found(setup, "imbalance")[0].evidence == {"rows": 16, "share": 0.025}
    assert found(setup, "few-events")[0].severity == "warning"


def test_a_trend_is_reported_only_where_there_is_one():
    day = {"day": pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(ROWS))}
    assert not found(audited(T, "price", day), "trend")
    (trend,) = found(audited(T, "price", day | {"price": pl.col("price") + pl.int_range(ROWS) / 2}), "trend")
    assert trend.evidence["last"] - trend.evidence["first"] == pytest.approx(ROWS / 3, rel=0.15)
    assert "--time day" in trend.remedy
