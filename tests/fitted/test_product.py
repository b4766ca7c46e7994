"""Two tariffs as one: the product must equal its parts in every row, however their lines differ."""

from math import prod

import numpy as np
import polars as pl
import pytest

from fitwell.design.nodes import Column, Lookup, call
from fitwell.fitted.dimensions import Dimension, group_dimension, number_dimension
from fitwell.fitted.plan import Plan, PlannedTable
from fitwell.fitted.product import product_of
from fitwell.fitted.tariff import Tariff

ROWS = pl.DataFrame({"age": [None, 10, 19.999, *np.arange(18, 72, 0.5), 99]}, strict=False).join(
    pl.DataFrame({"make": ["a", "b", "c", "d", "new", None]}), how="cross"
)


def age(marks, is_curve, fill=40.0):
    return number_dimension("age", Column("age"), np.array(marks, float), is_curve, fill, False, np.array([18, 90.0]))


def make(levels, lines, other):
    code = Lookup(Column("make"), tuple(levels), tuple(map(float, range(len(levels)))), other, other)
    return group_dimension("make", code, [*levels, "(other)"][: len(lines)], np.array(lines))


def tariff(seed, *tables):
    rng = np.random.default_rng(seed)
    planned = []
    effects = []
    for sides in tables:
        cells = prod(len(side.labels) for side in sides)
        planned.append(PlannedTable(sides, np.eye(cells), (1,) * len(sides), (0,) * len(sides)))
        effects.append(rng.normal(size=(cells, 1)) * (np.arange(cells) != 1)[:, None])
    return Tariff(Plan(tuple(planned)), rng.normal(size=1), tuple(effects), tuple(map(np.abs, effects)))


AGES = {
    "curve": age([20, 30, 60], True),
    "other curve": age([25, 30, 31, 70], True, 44.0),
    "curve with a blank": age([18, 50], True, None),
    "bands": age([20, 30, 65], False),
    "bands with a blank": age([26, 70], False, None),
}
MAKES = make("abcd", [0, 0, 1, 2], 0.0), make("ac", [0, 1, 1], 2.0)


@pytest.mark.parametrize("first", AGES)
@pytest.mark.parametrize("second", AGES)
def test_the_product_is_its_parts_in_every_row(first, second):
    frequency = tariff(0, (AGES[first],), (MAKES[0],), (AGES[first], MAKES[0]))
    severity = tariff(1, (MAKES[1], AGES[second]), (AGES[second],), (MAKES[1],))
    product = product_of(frequency, severity, 1.25)
    assert [table.name for table in product.plan.tables] == ["age", "make", "age:make", "large losses"]
    assert product.eta(ROWS) == pytest.approx(frequency.eta(ROWS) + severity.eta(ROWS) + np.log(1.25), abs=1e-12)
    for table, effect in zip(product.plan.tables[:2], product.effects, strict=False):
        assert effect[table.base[0]] == 0


def test_lines_are_the_union_and_no_more():
    frequency = tariff(0, (AGES["bands"],), (MAKES[0],))
    severity = tariff(1, (age([30, 50], False, 44.0),), (MAKES[1],))
    ages, makes = (table.dimensions[0] for table in product_of(frequency, severity).plan.tables)
    assert ages.labels == ("<20", "20 to 29", "30 to 49", "50 to 64", "65+")
    assert makes.labels == ("a", "b", "c", "d")


def test_errors_of_the_two_parts_add_in_quadrature():
    frequency, severity = (tariff(seed, (AGES["bands"],)) for seed in (0, 1))
    assert product_of(frequency, severity).errors[0] == pytest.approx(np.hypot(frequency.errors[0], severity.errors[0]))


def test_zones_that_read_their_columns_otherwise_keep_a_table_each():
    def zones(limit):
        return (Dimension("place", "levels", ("zone 1", "zone 2"), call("<", call("fill", Column("age"), 0), limit)),)

    frequency = tariff(0, zones(30))
    severity = tariff(1, zones(50))
    product = product_of(frequency, severity)
    assert [table.name for table in product.plan.tables] == ["place", "place (severity)"]
    assert product.eta(ROWS) == pytest.approx(frequency.eta(ROWS) + severity.eta(ROWS))
