"""How well one column alone predicts the target, out of sample.

The measure is the share of squared error removed: of the class indicators for classes (the Brier score), and of the
ranks for numbers. So it means the same in every family, and no long tail decides it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.metrics import Estimate, skill
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers
from fitwell.workflow.audit.audited_table import FOLDS, AuditedTable, Feature

MAX_LEAVES = 64  # enough steps to follow a curve to a skill of 99.97%
MAX_JOINT = 15  # columns: the weaker add little but time
TREES = 15  # enough for a rough figure


@dataclass(frozen=True, eq=False)
class TargetView:
    """One way to see the target, as a matrix with a row for each row of the sample."""

    what: str
    y: Floats
    is_number: bool


def views(audited: AuditedTable) -> Iterator[TargetView]:
    """The target as it is modelled comes first. A leak may be a rate where the target is a total, or the reverse."""
    task = audited.training.task
    y = audited.sample.y
    name = f"`{task.target}`"
    if task.classes:
        yield TargetView(name, np.eye(len(task.classes))[y.astype(int)] if task.outputs > 1 else y[:, None], False)
        return
    if np.ptp(audited.sample.offset):
        yield TargetView(f"the rate of {name}", ranks(rate(audited.sample))[:, None], True)
    yield TargetView(name, ranks(y)[:, None], True)
    if task.weights:
        yield TargetView(f"{name} times `{task.weights}`", ranks(y * audited.sample.weight)[:, None], True)
    if y.min() == 0 and min(np.count_nonzero(y), np.count_nonzero(y == 0)) >= 10:
        yield TargetView(f"whether {name} is 0", (y == 0)[:, None].astype(float), False)


def rate(rows: Outcomes) -> Floats:
    """A numeric target as it would be at the mean exposure and offset."""
    with np.errstate(over="ignore"):
        shift = rows.offset.mean() - rows.offset
        return np.asarray(rows.y + shift if rows.task.family.link == "identity" else rows.y * np.exp(shift))


def ranks(x: Floats) -> Floats:
    """From 0 to 1. Ties share their mean rank, and missing values stay missing."""
    return np.asarray((pl.Series(x, nan_to_null=True).rank().to_numpy() - 0.5) / max(np.count_nonzero(x == x), 1))


def scores(target: pl.Series) -> Floats:
    """A target of any kind as one number a row, before its family is known: its ranks, or its commonest class."""
    if kind_of(target.name, target.dtype) != "text":
        return ranks(numbers(target))
    text = target.cast(pl.String)
    return numbers(text == text.drop_nulls().mode().min())


def quick_skill(audited: AuditedTable, feature: Feature, view: TargetView) -> Estimate:
    """The skill of the mean in each of the column's bands."""
    return gain(cell_errors(feature.bands, view.y, audited.fold), spread(view.y), audited.sample.cluster)


def strongest(audited: AuditedTable, features: Iterable[Feature], view: TargetView) -> dict[Feature, Estimate]:
    """Each column's `quick_skill`, the greatest first."""
    skills = {feature: quick_skill(audited, feature, view) for feature in features}
    return dict(sorted(skills.items(), key=lambda item: (-round(item[1].value, 9), item[0].name)))


def joint_skill(audited: AuditedTable, features: Iterable[Feature], view: TargetView) -> float:
    """The skill of the strongest of some columns together, as extremely randomised trees find it."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and few tables need it

    chosen = list(strongest(audited, features, view))[:MAX_JOINT]
    x = np.column_stack([np.nan_to_num(ranks(feature.x), nan=-1) for feature in chosen])
    errors = spread(view.y)
    for held in _held_out(audited.fold):
        forest = ExtraTreesRegressor(TREES, min_samples_leaf=max(2, len(x) // 1000), random_state=0)
        predicted = forest.fit(x[~held], view.y[~held].squeeze()).predict(x[held])
        errors[held] = np.square(view.y[held] - predicted.reshape(view.y[held].shape)).sum(axis=1)
    return gain(errors, spread(view.y), None).value


def _held_out(fold: Ints) -> list[Mask]:
    return [held for held in (fold == index for index in range(FOLDS)) if held.any() and not held.all()]


def gain(errors: Floats, baseline: Floats, cluster: Ints | None) -> Estimate:
    return skill(errors, baseline, np.ones(len(errors)), cluster) if baseline.any() else Estimate(0.0, 0.0)


def spread(y: Floats) -> Floats:
    return np.asarray(np.square(y - y.mean(axis=0)).sum(axis=1))


def cell_errors(cell: Ints, y: Floats, fold: Ints) -> Floats:
    """Each row's squared error when it is predicted by its cell's mean in the other folds, or else by the mean."""
    place = cell * FOLDS + fold
    size = (int(cell.max()) + 1) * FOLDS

    def elsewhere(values: Floats | None) -> Floats:
        sums = np.bincount(place, values, size).reshape(-1, FOLDS)
        return np.asarray((sums.sum(axis=1, keepdims=True) - sums).take(place))

    count = elsewhere(None) + 0.01
    errors = np.zeros(len(y))
    for column in y.T:
        errors += np.square(column - (elsewhere(column) + 0.01 * column.mean()) / count)
    return errors


def curve_errors(x: Floats, y: Floats, fold: Ints, is_number: bool) -> Floats:
    """The squared errors of a tree on `x`, out of fold, or those of taking its ranks for y's if they are smaller."""
    from sklearn.tree import DecisionTreeRegressor  # slow to import, and few tables need it

    errors = spread(y)
    leaves = MAX_LEAVES if is_number else 2 + 2 * y.shape[1]
    scaled = ((x - np.median(x)) / (np.ptp(x) or 1) * 1e6)[:, None]  # the tree works in single precision
    for held in _held_out(fold):
        tree = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=2, random_state=0)
        predicted = tree.fit(scaled[~held], y[~held]).predict(scaled[held])
        errors[held] = np.square(y[held] - predicted.reshape(y[held].shape)).sum(axis=1)
    if not is_number:
        return errors
    rank = ranks(x)
    return min(errors, np.square(y[:, 0] - rank), np.square(y[:, 0] - 1 + rank), key=np.sum)
