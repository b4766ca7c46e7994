"""Resampling a model with random effects, whose levels are what was sampled."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.design.formula import RANDOM
from fitwell.design.nodes import Column
from fitwell.design.penalised.random import group_atoms, slope_atoms
from fitwell.learn.training import Training
from fitwell.table.source import KEY, ROW
from fitwell.table.values import numbers


def has_random_effects(training: Training) -> bool:
    return bool(_groupings(training))


def outermost_group(training: Training) -> str | None:
    """The column in which every random effect is nested. Crossed effects have none."""
    groupings = _groupings(training)
    for name in _labels(training):
        if all(_determine(training, columns, name) for columns in groupings):
            return name
    return None


class Relabelling:
    """Makes each copy of a resampled group a group of its own. Otherwise it would seem one group, known twice as well.

    Only the labels that lie within one group change, so a crossed effect keeps its levels.
    """

    def __init__(self, training: Training):
        unit = KEY if KEY in training.column_stats.schema else ROW
        names = [name for name in _labels(training) if _determine(training, [name], unit)]
        self._texts = [name for name in names if training.column_stats.is_text(name)]
        moments = {name: training.column_stats.moments(Column(name)) for name in names if name not in self._texts}
        self._steps = {name: 2 * (one.most - one.least) for name, one in moments.items()}

    def __call__(self, repeated: pl.DataFrame, counts: Ints) -> pl.DataFrame:
        """For a frame that has each row as often as its count. The first copy keeps its labels."""
        if not (self._texts or self._steps):
            return repeated
        copy = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        suffix = pl.Series(np.where(copy > 0, np.char.add(" copy ", copy.astype(str)), ""), dtype=pl.String)
        shifted: dict[str, Floats] = {name: numbers(repeated[name]) + step * copy for name, step in self._steps.items()}
        return repeated.with_columns((pl.col(name).cast(pl.String) + suffix for name in self._texts), **shifted)


def _groupings(training: Training) -> list[list[str]]:
    """The columns that name the levels of each random effect."""
    effects = [atom for term in training.formula.terms for atom in term if atom.function == RANDOM]
    return [list(dict.fromkeys(name for atom in group_atoms(one) for name in atom.columns)) for one in effects]


def _labels(training: Training) -> list[str]:
    """The columns that do nothing but name levels."""
    labels = []
    used: set[str] = set()
    for atom in (atom for term in training.formula.terms for atom in term):
        groups = group_atoms(atom) if atom.function == RANDOM else []
        labels += [group.label for group in groups if group.is_column]
        others = [*slope_atoms(atom), *(group for group in groups if not group.is_column)] if groups else [atom]
        used.update(name for other in others for name in other.columns)
    return [name for name in dict.fromkeys(labels) if name not in used]


def _determine(training: Training, columns: Sequence[str], other: str) -> bool:
    """Whether rows that agree in the columns agree in the other too."""
    names = list(dict.fromkeys([*columns, other]))
    pairs = training.rows.reduce(lambda frame: frame.select(names).unique(), lambda a, b: pl.concat([a, b]).unique())
    return len(pairs) == pairs.n_unique(list(columns))
