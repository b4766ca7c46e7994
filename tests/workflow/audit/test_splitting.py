from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from audit_tables import audited, clean, features, found, named

from fitwell.table.source import KEY, collect

RNG = np.random.default_rng(3)


def visits(name, labels, times=3):
    table = pl.concat([clean(len(labels)).with_columns(pl.Series(name, labels))] * times)
    return table.with_columns(x=pl.Series(RNG.normal(size=len(table)))).sample(fraction=1, shuffle=True, seed=0)


def overlap(setup, name):
    return set(collect(setup.sealed.training)[name]) & set(collect(setup.sealed.test)[name])


def after(setup):
    record = SimpleNamespace(seal=setup.sealed.seal, findings=setup.findings, test=SimpleNamespace(spent=False))
    return {"earlier": record, "witnesses": setup.sealed.witnesses}


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("patient", [f"K{i}" for i in range(200)]),
        ("PolicyNo", [7001 + 13 * i for i in range(200)]),
        ("z", [f"K{i:04}" for i in range(200)]),
        ("z", list(range(200))),
        ("z", [f"user{i}@example.org" for i in range(200)]),
    ],
)
def test_a_repeated_entity_becomes_the_group(name, labels):
    setup = audited(visits(name, labels))
    assert setup.training.task.group == name
    assert found(setup, "repeated-entity")[0].evidence == {"rows": 600, "entities": 200}
    assert not overlap(setup, name)
    assert "example" not in setup.training.frame().write_csv()


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("postcode", list(range(1000, 1200))),
        ("region_id", list(range(200))),
        ("car_model", [f"A{i}0" for i in range(200)]),
        ("z", [f"Roadster {chr(65 + i % 26)}{chr(97 + i // 26)}" for i in range(200)]),
        ("z", [f"{1900 + i}-01-01" for i in range(200)]),
        ("customer_age", list(range(20, 80))),
    ],
)
def test_categories_are_not_entities(name, labels):
    setup = audited(visits(name, labels))
    assert setup.training.task.group is None
    assert name in features(setup)


def test_keep_makes_an_entity_a_predictor():
    setup = audited(visits("patient", [f"K{i}" for i in range(100)], 8), keep="patient")
    assert setup.training.task.group is None
    assert "patient" in features(setup)


def test_rows_without_an_entity_are_not_lost():
    setup = audited(visits("customer", [None] * 10 + list(range(190))))
    assert setup.training.count + setup.sealed.test.reduce(len) == 600


def test_appended_rows_do_not_change_the_choice():
    once = clean(300).with_columns(customer=pl.int_range(300))
    first = audited(once)
    later = audited(pl.concat([once, once.with_columns(-pl.col("x"))]), **after(first))
    assert (later.training.task.group, named(later, "entity-across-splits")) == (None, ["customer"])
    assert not found(later, "seal-broken")

    repeated = visits("z", [f"K{i:04}" for i in range(100)])
    first = audited(repeated)
    more = clean(3000, 1).with_columns(z=pl.lit("walk-in"))
    later = audited(pl.concat([repeated, more]), **after(first))
    assert later.training.task.group == "z"
    assert not found(later, "seal-broken")


@pytest.mark.parametrize("label", [pl.int_range(900), pl.format("R{}", pl.int_range(900))])
def test_copies_share_a_key_whatever_their_row_number(label):
    setup = audited(pl.concat([clean(300)] * 3).with_columns(n=label))
    assert found(setup, "duplicate-rows")[0].evidence == {"copies": 600, "rows": 900}
    assert not overlap(setup, "x")
    assert setup.training.frame()[KEY].n_unique() == setup.training.count / 3
    assert named(setup, "identifier") == ["n"]
