"""Working out a linear model's rating tables from its terms and its training rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
import polars as pl
from scipy.special import stdtrit

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.metrics import Z95
from fitwell.core.privacy import MIN_CELL
from fitwell.design.nodes import Column, Node
from fitwell.design.subjects import renamed, subjects
from fitwell.design.survey import Survey
from fitwell.design.terms import Term
from fitwell.fitted.dimensions import Probed, Subject
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.rating import Intervals, Measure, Rating, RatingTable
from fitwell.table.samples import sampled
from fitwell.table.source import Rows, collect

MOST_CELLS = 200_000
_MOST_DEVIATIONS = 20_000_000  # cells × coefficients for which Wald intervals are worked out
_LEVEL = 0.95
_CASES = 1000  # rows over which a variable's effect is averaged, which leaves an error of 3% of its spread
_MAX_CHANCES = 24  # tables of classes that get their chances: as many as a report puts into words


def rating_tables(model: Model, rows: Rows, refits: Sequence[Model] = ()) -> Rating:
    """The tables of a linear model, given its training rows (`training.rows`, or `model.rows(data, outcomes=True)`).

    A variable's table shows its whole effect when the others are on their reference lines, which are those with the
    most exposure; an interaction's table holds what is left.

    `refits` are the same estimator fitted without each of K folds. With θ_k a cell's effect in refit k, the interval is
    the grouped jackknife's, ± t(K - 1) √((K - 1) / K × Σ (θ_k - θ)²), which allows for any selection that the
    refits repeat. For a band or level it is never narrower than the plain error of its own rows against the base's.
    Without refits it is Wald's, if the model has a covariance.
    """
    linears = [linear for each in (model, *refits) if (linear := each.predictor.linear)]
    if len(linears) <= len(refits):
        raise FitwellError("Only a linear model, such as a GLM or the readable model, has rating tables.")
    survey = Survey(rows)
    names: dict[Node, str] = {}
    for node in (node for linear in linears for term in linear.design.terms for node in subjects(term)):
        names.setdefault(node, str(len(names)))

    def described(node: Node, column: str) -> Subject:
        kind = model.inputs.kinds[node.name] if isinstance(node, Column) else "number"
        return Subject(node, column, None if kind == "text" else survey.tally(node), kind == "date")

    known = {column: described(node, column) for node, column in names.items()}
    terms = [[(renamed(term, names), span) for term, span in linear.design if span] for linear in linears]
    cases = _cases(model, rows, known)
    bases = []
    made = []
    for k in range(len(model.task.classes) if model.task.is_multiclass else 1):
        own, *others = (_Sum.of(parts, linear, k) for parts, linear in zip(terms, linears, strict=True))
        root = linears[0].root if not model.task.is_multiclass else None
        errors = None if root is None else _Sum([(term, root[span]) for term, span in terms[0]], root[0])
        maker = _Maker(model, rows, known, cases, k, own, others if len(others) > 1 else [], errors)
        bases.append(maker.base())
        made += maker.tables()
    tables = [table for table, _ in made]
    if model.task.is_multiclass:
        coefficients = linears[0].coefficients
        intercept = coefficients[: linears[0].design.intercept].sum(axis=0)
        every = _Sum([(term, coefficients[span]) for term, span in terms[0]], intercept)
        tables = _with_chances(model, made, every, cases)
    how: Intervals = "refits" if len(refits) > 1 else "none" if errors is None else "wald"
    return Rating(model.task, tuple(bases), tuple(tables), how, len(refits))


def _cases(model: Model, rows: Rows, subjects: dict[str, Subject]) -> dict[str, pl.Series]:
    """The subjects in real rows, which are drawn in proportion to their exposure."""
    frame = collect(sampled(rows, 20 * _CASES))
    volume = Outcomes(model.task, frame).volume.cumsum()
    frame = frame[np.searchsorted(volume, (np.arange(_CASES) + 0.5) / _CASES * volume[-1])]
    return {column: subject.values(frame) for column, subject in subjects.items()}


def _with_chances(
    model: Model, made: list[tuple[RatingTable, list[pl.Series]]], every: "_Sum", cases: dict[str, pl.Series]
) -> list[RatingTable]:
    """Each line's probability by standardisation: the mean over the cases, with the variable set to that line."""
    singles = sorted((table for table, varied in made if len(varied) == 1), key=lambda table: -table.importance)
    eta = every.on(pl.DataFrame(cases), (_CASES,)) if singles else 0

    def with_chances(table: RatingTable, values: pl.Series) -> RatingTable:
        own = every.having((values.name,))
        others = eta - own.on(pl.DataFrame(cases), (_CASES,))
        chances = np.nanmean(model.task.family.mean(others + own.over(cases, values)), axis=1)
        return replace(table, chances=chances[:, model.task.classes.index(table.outcome)])

    return [with_chances(table, varied[0]) if table in singles[:_MAX_CHANCES] else table for table, varied in made]


@dataclass(frozen=True, eq=False)
class _Sum:
    """Terms that read their subjects from plain columns, with their coefficients."""

    parts: list[tuple[Term, Floats]]
    intercept: Floats

    @classmethod
    def of(cls, terms: list[tuple[Term, range]], linear: Linear, k: int) -> "_Sum":
        beta = linear.coefficients.reshape(len(linear.coefficients), -1)[:, k]
        parts = [(term, beta[span]) for term, span in terms if beta[span].any()]
        return cls(parts, beta[: linear.design.intercept].sum())

    @cached_property
    def reads(self) -> list[frozenset[str]]:
        return [frozenset(term.columns) for term, _ in self.parts]

    def having(self, columns: tuple[str, ...], alone: bool = False) -> "_Sum":
        """The terms that read all of these columns, and if `alone` no others."""
        wanted = set(columns)
        kept = (
            part
            for part, its in zip(self.parts, self.reads, strict=True)
            if (its == wanted if alone else its >= wanted)
        )
        return _Sum(list(kept), 0 * self.intercept)

    def at(self, base: dict[str, pl.Series], varied: Sequence[pl.Series] = ()) -> Floats:
        """The value on the grid of some columns' values, with the others at their `base`."""
        shape = tuple(map(len, varied))
        cells = np.indices(shape).reshape(len(shape), prod(shape))
        columns = {name: base[name].gather(np.zeros(prod(shape), int)) for name in frozenset().union(*self.reads)}
        frame = pl.DataFrame(columns | {v.name: v.gather(lines) for v, lines in zip(varied, cells, strict=True)})
        return self.on(frame, shape)

    def mean_contrast(self, cases: dict[str, pl.Series], base: pl.Series, varied: pl.Series) -> Floats:
        """The mean over the `cases` at each value of one column, less that at its `base`."""
        means = np.nanmean(self.over(cases, pl.concat([base, varied])), axis=1)
        return np.asarray(means[1:] - means[0])

    def over(self, cases: dict[str, pl.Series], varied: pl.Series) -> Floats:
        """The value at each of one column's values (the first axis) in each of the `cases` (the second)."""
        shape = len(varied), _CASES
        lines, rows = np.indices(shape).reshape(2, -1)
        columns = {name: cases[name].gather(rows) for name in frozenset().union(*self.reads)}
        return self.on(pl.DataFrame(columns | {varied.name: varied.gather(lines)}), shape)

    def on(self, frame: pl.DataFrame, shape: tuple[int, ...]) -> Floats:
        total = np.zeros((prod(shape), *np.shape(self.intercept))) + self.intercept
        with np.errstate(all="ignore"):
            return sum((term.effect(frame, beta) for term, beta in self.parts), total).reshape(shape + total.shape[1:])

    def contrast(self, base: dict[str, pl.Series], varied: Sequence[pl.Series]) -> Floats:
        """The grid less its value at the base and, if it has several columns, less what each does alone."""
        centre = self.at(base)
        grid = self.at(base, varied) - centre
        for axis, values in enumerate(varied if len(varied) > 1 else ()):
            grid -= np.expand_dims(self.at(base, [values]) - centre, [i for i in range(len(varied)) if i != axis])
        return grid


@dataclass(frozen=True, eq=False)
class _Maker:
    """Makes the tables of one class, or of the whole model if it has no more than two."""

    model: Model
    rows: Rows
    subjects: dict[str, Subject]
    cases: dict[str, pl.Series]
    k: int
    own: _Sum
    refits: list[_Sum]
    errors: _Sum | None

    @cached_property
    def sides(self) -> dict[tuple[str, ...], list[Probed]]:
        """The dimensions of each table, and of any variable that only a refit uses, which needs a base too."""
        terms: dict[tuple[str, ...], list[Term]] = defaultdict(list)
        for term, _ in self.own.parts:
            for key in {tuple(sorted(term.columns, key=int)), *((column,) for column in term.columns)} - {()}:
                terms[key].append(term)
        for column in self.subjects:
            if (column,) not in terms and (found := [t for s in self.refits for t, _ in s.having((column,)).parts]):
                terms[column,] = found
        sides = {key: [self.subjects[c].probe(some, len(key) == 1) for c in key] for key, some in terms.items()}
        for probed in sides.values():
            if (cells := prod(len(side.values) for side in probed)) > MOST_CELLS:
                name = ":".join(side.dimension.name for side in probed)
                raise FitwellError(
                    f"The table `{name}` has {cells:,} cells, and the most is {MOST_CELLS:,}. Merge levels."
                )
        return dict(sorted(sides.items()))

    @cached_property
    def sums(self) -> dict[tuple[str, ...], Floats]:
        """Each cell's rows, exposure, observed total, fitted total, information and squared scores."""
        sides, task = self.sides, self.model.task

        def totals(frame: pl.DataFrame) -> list[Floats]:
            known, mean = Outcomes(task, frame), self.model.mean(frame)
            y, mean = (known.y == self.k, mean[:, self.k]) if task.is_multiclass else (known.y, mean)
            variance = task.family.variance(mean)
            slope = variance if task.is_multiclass else task.family.slope(task.family.eta(mean))
            ratio = known.weight * slope / variance
            amounts = (
                None,
                known.volume,
                known.weight * y,
                known.weight * mean,
                ratio * slope,
                (ratio * (y - mean)) ** 2,
            )
            sums: list[Floats] = []
            for probed in sides.values():
                shape = [len(side.values) for side in probed]
                cell = np.ravel_multi_index([side.dimension.nearest(frame) for side in probed], shape)
                sums.append(np.array([np.bincount(cell, x, prod(shape)) for x in amounts], float).reshape(-1, *shape))
            return sums

        return dict(zip(sides, self.rows.reduce(totals, lambda a, b: list(map(np.add, a, b))), strict=True))

    @cached_property
    def reference(self) -> dict[str, pl.Series]:
        """Each variable's value on the line with the most exposure, among those that occur."""
        singles = ((key, probed[0]) for key, probed in self.sides.items() if len(key) == 1)
        return {
            key[0]: side.values.gather([int(np.where(side.dimension.occurs, self.sums[key][1], -1).argmax())])
            for key, side in singles
        }

    def base(self) -> float:
        return float(self.own.at(self.reference))

    def tables(self) -> list[tuple[RatingTable, list[pl.Series]]]:
        """Each table, with the values of its variables on its lines."""
        keys = [key for key in self.sides if self.own.having(key).parts]
        tables = [(self._table(key), [side.values for side in self.sides[key]]) for key in keys]
        return sorted(tables, key=lambda pair: (len(pair[1]), -pair[0].importance))

    def _table(self, key: tuple[str, ...]) -> RatingTable:
        task, terms = self.model.task, self.own.having(key, alone=len(key) > 1)
        dimensions, varied = (
            tuple(side.dimension for side in self.sides[key]),
            [side.values for side in self.sides[key]],
        )
        effect = terms.contrast(self.reference, varied)
        effect[np.abs(effect) < 1e-14 * np.abs(effect).max()] = 0
        count, exposure, observed, fitted, information, squares = self.sums[key]
        exposed, averaged = np.where(exposure > 0, exposure, np.nan), None
        margin = self._margin(key, lambda terms: terms.contrast(self.reference, varied), effect.size)
        floor = np.full(effect.shape, np.nan)
        reference = tuple(self.subjects[c].line(d, self.reference[c]) for c, d in zip(key, dimensions, strict=True))
        if self.refits and len(key) == 1 and dimensions[0].kind != "curve":
            # Refits that all shrink or merge a band alike would make it seem better known than its own rows allow.
            variance = squares.sum() / information.sum() / np.where(information > 0, information, np.nan)
            floor = np.where(np.arange(len(floor)) == reference[0], 0, Z95 * np.sqrt(variance + variance[reference]))
        margin = np.fmax(margin, floor)
        if len(key) == 1 and not task.is_multiclass and any(len(its) > 1 for its in terms.reads):

            def mean(some: _Sum) -> Floats:
                return some.mean_contrast(self.cases, self.reference[key[0]], varied[0])

            averaged = mean(terms), np.fmax(self._margin(key, mean, effect.size * _CASES), floor)
        measures: dict[str, Measure] = {"log": "relativity", "logit": "odds ratio"}
        return RatingTable(
            dimensions,
            measures.get(task.family.link, "effect"),
            reference,
            effect,
            effect - margin,
            effect + margin,
            count.astype(np.int64),
            exposure,
            np.where(count >= MIN_CELL, observed / exposed, np.nan),
            fitted / exposed,
            task.classes[self.k] if task.is_multiclass else None,
            averaged,
        )

    def _margin(self, key: tuple[str, ...], contrast: Callable[[_Sum], Floats], cells: int) -> Floats | float:
        if self.refits:
            effects = np.array([contrast(refit.having(key)) for refit in self.refits])
            freedom = len(effects) - 1
            squares = np.square(effects - contrast(self.own.having(key))).mean(axis=0)
            return np.asarray(stdtrit(freedom, (1 + _LEVEL) / 2) * np.sqrt(freedom * squares))
        if self.errors is None or cells * len(self.errors.intercept) > _MOST_DEVIATIONS:
            return np.nan
        deviations = contrast(self.errors.having(key, alone=len(key) > 1))
        return np.asarray(Z95 * np.linalg.norm(deviations, axis=-1))
