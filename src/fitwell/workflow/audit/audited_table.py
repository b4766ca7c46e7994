"""What the audit's rules look at: counts from all the training rows, and a sample for the statistical tests."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.finding import Finding, Option, Severity
from fitwell.design.binning import quantile_bands, square_root_rule
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Column
from fitwell.design.preparation import Preparation
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.training import Training
from fitwell.table.keys import keys
from fitwell.table.samples import sampled
from fitwell.table.schema import Kind
from fitwell.table.source import KEY, RESERVED, Y, collect
from fitwell.table.value_counts import ValueCounts
from fitwell.table.values import coded, numbers

FOLDS = 5  # for the rules' out-of-sample skill: the usual number
_MAX_ROWS = 20_000  # in the sample; a judgement, as the rules look only for strong signs
_MAX_CELLS = 2_000_000  # the same for a wide table: 16 MB
_MAX_BANDS = 32  # of a number; a judgement that leaves each some hundreds of rows in a full sample


@dataclass(frozen=True, eq=False)
class Feature:
    """A column. Text has its `levels`, and numbers and dates their `value_counts`; the other is empty."""

    name: str
    kind: Kind
    levels: Counter[str]
    value_counts: ValueCounts
    missing: int
    sample: pl.Series

    @property
    def distinct(self) -> int:
        return len(self.levels) + len(self.value_counts.values)

    @property
    def known(self) -> int:
        return self.levels.total() + self.value_counts.total

    @cached_property
    def x(self) -> Floats:
        """The sample as numbers, with NaN for missing. Levels are numbered in sorted order."""
        if self.kind != "text":
            return numbers(self.sample)
        labels, places = coded(self.sample)
        return np.append(np.argsort(np.argsort(np.array(labels, object))), np.nan).take(places).astype(float)

    @cached_property
    def bands(self) -> Ints:
        """The sample's levels, or bands of about equal size, from 1. Missing values have 0."""
        count = len(self.x) if self.kind == "text" else square_root_rule(self.x, _MAX_BANDS)
        return quantile_bands(self.x, count) + 1


@dataclass(frozen=True, eq=False)
class AuditedTable:
    """`sample` holds whole groups, and one of each set of identical rows. `features` are those still in."""

    training: Training
    sample: Outcomes
    features: tuple[Feature, ...]
    answered: frozenset[str]
    seed: int
    preparation: Preparation

    @classmethod
    def of(
        cls, training: Training, answered: frozenset[str], seed: int, preparation: Preparation | None = None
    ) -> "AuditedTable":
        names = training.formula.columns
        column_stats = training.column_stats
        frame = training.sample(max(2000, min(_MAX_ROWS, _MAX_CELLS // max(len(names), 1))), seed).frame()
        if len(frame) < min(training.count, 500):  # a few large groups, of which the sample caught too little
            frame = collect(sampled(training.rows, _MAX_ROWS, seed))
        frame = frame.unique([KEY, Y, *(name for name in frame.columns if name not in RESERVED)], maintain_order=True)

        def feature(name: str) -> Feature:
            kind = training.inputs.kinds[name]
            column = frame.get_column(name)
            if kind != "text":
                value_counts = column_stats.value_counts(Column(name))
                return Feature(name, kind, Counter(), value_counts, value_counts.missing, column)
            counts = column_stats.levels(name)
            levels = Counter({level: count for level, count in counts.items() if level is not None})
            return Feature(name, kind, levels, ValueCounts.of(np.zeros(0)), counts[None], column)

        features = tuple(feature(name) for name in names if name != training.task.target)
        return cls(training, Outcomes(training.task, frame), features, answered, seed, preparation or Preparation())

    @property
    def target(self) -> str:
        return self.training.task.target

    @cached_property
    def fold(self) -> Ints:
        """The sample's folds, which keep the rows of one key together."""
        return ((keys([self.sample.frame[KEY]], self.seed + 1) - 1) * FOLDS).astype(np.int64)


@dataclass(frozen=True)
class ProposedRepair:
    """A rule's `repair`, which models keep. `in_training` takes its place if it repairs labels too rare to be saved."""

    repair: Repair
    finding: Finding
    in_training: Repair | None = None


def set_aside(code: str, severity: Severity, name: str, reason: str, remedy: str, **evidence: float) -> Finding:
    """The finding by which a rule keeps a column out of the models. The `remedy` leads up to the option."""
    keep = Option("keep", name)
    return Finding(code, severity, f"Set aside `{name}`: {reason}.", f"{remedy} {keep}.", (name,), evidence, (keep,))
