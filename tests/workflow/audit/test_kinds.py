import numpy as np
import polars as pl
import pytest
from audit_tables import ROWS, audited, clean, found, named

import fitwell as fw
from fitwell.design.preparation import Preparation

T = clean()
RNG = np.random.default_rng(5)
PLACE = RNG.integers(0, 20, ROWS)
ZIP = RNG.choice(np.arange(10001, 99000), 20, replace=False)[PLACE]


def kind(setup, name):
    return setup.training.inputs.kinds[name]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("zip_code", ZIP, "text"),
        ("postcode", ZIP * 1.0, "text"),
        ("admit_type_id", PLACE % 4, "text"),
        ("Region", PLACE + 1, "text"),
        ("z", ZIP, "number"),
        ("city", PLACE + 12, "number"),
        ("hospital", RNG.poisson(0.5, ROWS), "number"),
        ("years_in_state", PLACE + 1, "number"),
        ("lines_of_code", ZIP, "number"),
    ],
)
def test_codes_by_name(name, values, expected):
    setup = audited(T, planted={name: values})
    assert kind(setup, name) == expected
    assert named(setup, "codes") == ([name] if expected == "text" else [])


@pytest.mark.parametrize(("effect", "expected"), [(RNG.normal(size=20), "text"), (np.sin(np.arange(20) / 3), "number")])
def test_codes_by_an_effect_that_ignores_their_order(effect, expected):
    table = pl.DataFrame({"z": PLACE + 1, "x": T["x"], "y": effect[PLACE] + RNG.normal(size=ROWS)})
    assert kind(audited(table, "y"), "z") == expected


@pytest.mark.parametrize(
    ("effect", "code"), [(RNG.normal(size=150), "codes"), (np.sin(np.arange(150) / 9), "ordered-codes")]
)
def test_many_postcodes_stay_in_order_if_neighbours_are_alike(effect, code):
    place = RNG.integers(0, 150, 2000)
    setup = audited(pl.DataFrame({"zip": 1001 + 7 * place, "y": effect[place] + RNG.normal(size=2000)}), "y")
    assert named(setup, code) == ["zip"]
    assert kind(setup, "zip") == ("text" if code == "codes" else "number")


def test_the_user_says_either_way():
    planted = {"zip": ZIP, "z": PLACE, "n": [*map(str, PLACE[:-300]), *["few", "many"] * 150]}
    setup = audited(T, planted=planted, categorical="z", columns={name: {"kind": "number"} for name in ("zip", "n")})
    assert [kind(setup, name) for name in planted] == ["number", "text", "number"]
    assert found(setup, "not-of-kind")[0].evidence["rows"] == setup.training.frame()["n"].null_count()
    assert kind(audited(T, planted=planted, keep="zip"), "zip") == "number"
    with pytest.raises(fw.FitwellError, match="both as categorical and as a number"):
        audited(T, planted=planted, categorical="z", columns={"z": {"kind": "number"}})
    with pytest.raises(fw.FitwellError, match="is the exposure, so it cannot be categorical"):
        audited(T, "claims", exposure="years", categorical="years")


def test_a_label_among_declared_codes_is_not_lost():
    setup = audited(T, planted={"z": [*map(str, PLACE[:-8]), *["7a"] * 8]}, categorical="z", test_size=0)
    assert setup.training.frame()["z"].eq("7a").sum() == 8


def test_a_target_of_codes_has_classes():
    assert audited(T.select("x", y=PLACE % 3), "y", categorical="y").training.task.classes == ("0", "1", "2")
    assert audited(T.select("x", cause=PLACE % 3 + 1), "cause").training.task.outputs > 1
    assert not audited(T.select("x", cause=PLACE % 3 + 1), "cause", family="poisson").training.task.classes


def test_a_code_scores_alike_from_numbers_and_text():
    table = pl.DataFrame({"zip": ZIP, "y": PLACE + RNG.normal(size=ROWS)})
    model = fw.GLM(preparation=Preparation()).refit(audited(table, "y", test_size=0).training).model
    means = table.select(pl.col("y").mean().over("zip")).to_series()
    code = pl.col("zip")
    for written in (code, code.cast(float), code.cast(str), code.cast(float).cast(str), pl.format("0{}", code)):
        assert model.predict(table.select(zip=written)) == pytest.approx(means)


def test_declaring_a_kind_moves_no_row_across_the_seal():
    first, second = (audited(T, planted={"z": PLACE}, categorical=names) for names in ((), "z"))
    assert (first.sealed.sealed_keys == second.sealed.sealed_keys).all()
