"""Which targets a study takes for ordered classes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitwell as fw
from fitwell.workflow.options import Options
from fitwell.workflow.setup import set_up

RNG = np.random.default_rng(0)
X = RNG.normal(size=200)
THREE = np.digitize(X + RNG.logistic(size=200), [-1, 1])
FIVE = np.digitize(X + RNG.logistic(size=200), [-2, -1, 0, 2]) + 1
METALS = ["tin", "silver", "gold"]


def task_of(data, **options):
    target = next(iter(data.columns))
    return set_up(data, Options(target=target, **options), None, np.zeros(0)).training.task


def labelled(labels, dtype=None, name="y"):
    return pl.DataFrame({name: pl.Series(np.array(labels)[THREE]).cast(dtype or pl.String), "x": X})


def categorical(labels, ordered):
    return pd.DataFrame({"y": pd.Categorical.from_codes(THREE, labels, ordered), "x": X})


@pytest.mark.parametrize(
    ("data", "options", "classes"),
    [
        (labelled(["Low", "Medium", "High"]), {}, ["Low", "Medium", "High"]),
        (labelled(METALS, pl.Enum(METALS)), {}, METALS),
        (labelled(METALS), {"order": "tin, silver,gold"}, METALS),
        (categorical(sorted(METALS), True), {}, sorted(METALS)),
        (pl.DataFrame({"y": FIVE, "x": X}), {}, list("12345")),
        (pl.DataFrame({"stars": THREE, "x": X}), {}, list("012")),
        (pl.DataFrame({"y": THREE, "x": X}), {"order": [2, 1, 0]}, list("210")),
    ],
)
def test_an_order_that_is_declared_or_plain_gives_the_ordinal_family(data, options, classes):
    task = task_of(data, **options)
    assert (task.family.name, list(task.classes)) == ("ordinal", classes)


@pytest.mark.parametrize(
    "data",
    [
        labelled(METALS),
        labelled(METALS, pl.Enum(sorted(METALS))),
        labelled(["1 - car", "2 - bus", "3 - train"]),
        categorical(METALS, False),
        pl.DataFrame({"n_rooms": FIVE, "x": X}),
        pl.DataFrame({"y": THREE, "x": X}),
    ],
)
def test_labels_and_counts_are_not_ordinal(data):
    assert not task_of(data).family.is_ordered


def test_an_order_names_every_class():
    with pytest.raises(fw.FitwellError, match="lacks `gold`"):
        task_of(labelled(METALS), order="tin,silver")
