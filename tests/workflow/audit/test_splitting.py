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
    return {"earlier": record, "sealed_keys": setup.sealed.sealed_keys}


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


def herd(name, numbers, weeks=12):
    """Animals of their own size, each weighed every week."""
    which = np.repeat(np.arange(len(numbers)), weeks)
    week = np.tile(np.arange(weeks), len(numbers))
    weight = 2 * week + RNG.normal(0, 7, len(numbers))[which] + RNG.normal(size=len(week))
    return pl.DataFrame({name: np.asarray(numbers)[which], "week": week, "x": RNG.normal(size=len(week)), "y": weight})


@pytest.mark.parametrize(
    ("name", "numbers", "weeks"),
    [
        ("Pig", RNG.choice(9000, 20, replace=False), 12),
        ("Tier", RNG.choice(np.arange(4000, 9000), 60, replace=False), 12),
        ("Tier", np.arange(1, 25), 40),
    ],
)
def test_numbered_animals_are_entities(name, numbers, weeks):
    assert audited(herd(name, numbers, weeks), "y").training.task.group == name


def test_a_measurement_of_each_animal_is_no_entity():
    grams = RNG.choice(np.arange(2000, 5000), 60, replace=False)
    table = herd("born", grams).with_columns(y=pl.col("born") / 100 + pl.col("week") + pl.col("x"))
    setup = audited(table, "y")
    assert (setup.training.task.group, setup.training.inputs.kinds["born"]) == (None, "number")


def test_too_few_entities_to_hold_out_are_levels_with_a_warning():
    setup = audited(herd("Subject", np.arange(1, 9)), "y")
    assert (named(setup, "few-entities"), setup.training.inputs.kinds["Subject"]) == (["Subject"], "text")


def test_a_few_firms_do_not_hide_their_many_workers():
    table = herd("worker", np.arange(60)).with_columns(firm=pl.col("worker") % 6 + 1)
    assert audited(table, "y").training.task.group == "worker"


def walks(rows=300, seed=0):
    return pl.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)).cumsum(axis=0), schema=["a", "b", "y"])


STEP = pl.int_range(pl.len())
DAY = pl.date(2020, 1, 1) + pl.duration(days=STEP)


@pytest.mark.parametrize(
    ("name", "time"),
    [("z", DAY), ("z", DAY + pl.duration(days=STEP**2)), ("Year", 1700 + STEP), ("z", STEP)],
)
@pytest.mark.parametrize("seed", range(3))
def test_random_walks_are_split_in_time(name, time, seed):
    table = walks(seed=seed).with_columns(time.alias(name)).sample(fraction=1, shuffle=True, seed=0)
    setup = audited(table, "y")
    assert (setup.training.task.time, named(setup, "series")) == (name, [name])
    assert collect(setup.sealed.training)[name].max() < collect(setup.sealed.test)[name].min()


def test_a_series_with_nothing_but_its_time():
    setup = audited(walks().select("y", day=DAY, one=1), "y")
    assert (setup.training.task.time, features(setup)) == ("day", ["day"])


def test_a_panel_of_walks_is_split_in_time():
    panel = pl.concat(walks(60, seed).with_columns(day=DAY, store=pl.lit("abcdefgh"[seed])) for seed in range(8))
    assert audited(panel, "y").training.task.time == "day"


@pytest.mark.parametrize(
    ("time", "pattern"), [(DAY, 0), (DAY, STEP / 100), (DAY, 4 * (DAY.dt.weekday() > 5)), (STEP, 9 * (STEP // 100))]
)
def test_noise_about_a_pattern_is_no_series(time, pattern):
    setup = audited(clean(300).select("size", z=time, y=pl.col("x") + pattern), "y")
    assert setup.training.task.time is None
    assert all(finding.severity == "info" for finding in setup.findings)


def test_a_series_that_cannot_be_split_is_a_danger_unless_the_user_overrides():
    def alarms(setup):
        return [(finding.code, finding.severity) for finding in setup.findings if finding.severity != "info"]

    table = walks().with_columns(day=DAY)
    kept = audited(table, "y", keep="day")
    assert (kept.training.task.time, alarms(kept)) == (None, [])
    assert alarms(audited(table, "y", **after(kept))) == [("series-across-splits", "danger")]
    assert alarms(audited(walks(), "y")) == [("serial-rows", "danger")]
    assert alarms(audited(walks().sort("y"), "y")) == []


@pytest.mark.parametrize(("items", "group"), [(500, None), (4, "approver_id")])
def test_a_code_that_is_crossed_with_a_finer_one_is_a_factor(items, group):
    rng = np.random.default_rng(0)
    codes = {"approver_id": 250, "stock": items}
    columns = {name: [f"c{code + 100}" for code in rng.integers(0, count, 2000)] for name, count in codes.items()}
    setup = audited(pl.DataFrame(columns | {"x": rng.normal(size=2000), "sold": rng.integers(0, 2, 2000)}))
    assert setup.training.task.group == group
    assert ("approver_id" in setup.features) == (group is None)
