import numpy as np
import polars as pl
import pytest
from audit_tables import ROWS, audited, clean, found, named

from fitwell.table.source import collect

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
    ],
)
def test_real_values_are_not_codes(values):
    assert not audited(T, planted={"z": values}).training.inputs.repairs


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
        "far": np.r_[[500.0] * 6, RNG.normal(size=ROWS - 6)],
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
