"""What survives a selection: how often each term is chosen, and intervals from rows that the choice did not see."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.resampling.refits import training_of
from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.finding import announce
from fitwell.core.threads import each
from fitwell.core.words import counted
from fitwell.design.formula import label_of
from fitwell.learn.estimator import Estimator
from fitwell.learn.glm import GLM
from fitwell.learn.training import Training
from fitwell.table.keys import keys
from fitwell.table.source import KEY, ROW, WHEN
from fitwell.table.value_counts import value_counts_of
from fitwell.table.values import numbers

_Order = Callable[[pl.DataFrame], Floats]


@dataclass(frozen=True, repr=False)
class SelectionFrequency(Result):
    """The terms that each resample selected, among the `candidates`, and those `selected` from all the rows."""

    candidates: tuple[str, ...]
    selections: tuple[tuple[str, ...], ...]
    selected: tuple[str, ...]

    @classmethod
    def of(cls, whole: Estimator, parts: Iterable[Estimator], candidates: Sequence[str] = ()) -> "SelectionFrequency":
        """From estimators that are already fitted: one to all the rows, and the others to folds or resamples."""
        return cls(tuple(candidates), tuple(map(_selected, parts)), _selected(whole))

    def table(self) -> pl.DataFrame:
        """For each `term`, the most frequent first: the `count` and `share` of resamples that selected it, and whether
        it is `selected` from all the rows.
        """
        counts = Counter(term for terms in self.selections for term in terms)
        chosen = set(self.selected)
        terms = sorted(dict.fromkeys([*self.candidates, *self.selected, *counts]), key=lambda term: -counts[term])
        rows = [(term, counts[term], counts[term] / len(self.selections), term in chosen) for term in terms]
        schema = {"term": pl.String, "count": pl.Int64, "share": pl.Float64, "selected": pl.Boolean}
        return pl.DataFrame(rows, schema, orient="row")

    def _view(self) -> View:
        return [f"Selection in {len(self.selections):,} resamples", self.table()]


@dataclass(frozen=True, repr=False)
class SplitIntervals(Result):
    """The terms `selected` on some rows, and their unpenalised `refit` to the others."""

    selected: tuple[str, ...]
    refit: GLM
    selection_rows: int
    inference_rows: int

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        return self.refit.coefficients(level)

    def _view(self) -> View:
        rows = f"Selected on {self.selection_rows:,} rows, and estimated on {self.inference_rows:,} others"
        return [rows, self.coefficients()]


def selection_frequency(
    estimator: Estimator, data: Any, resamples: int = 100, share: float = 0.632, seed: int = 0
) -> SelectionFrequency:
    """Repeat a whole selection on random subsets of the rows, or of the groups if the estimator has them.

    Subsets are drawn without replacement, since the repeated rows of a bootstrap make noise look like signal.

    Parameters
    ----------
    estimator
        A `Stepwise`, `BestSubset` or `ElasticNet`.
    data
        A frame, a file, or a folder or pattern of files.
    resamples
        The number of subsets.
    share
        Of the rows in each. The default is that of the distinct rows in a bootstrap sample.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    SelectionFrequency
        With each term's share of the selections in `table()`.

    Examples
    --------
    >>> fw.selection_frequency(fw.Stepwise("premium ~ age + bonus + colour"), policies, resamples=20).table()
    """
    require_whole("resamples", resamples, 2)
    training = training_of(estimator, data, None, seed)
    selected = _selected(estimator.refit(training))
    announce(training.findings)
    seeds = np.random.default_rng(seed).integers(2**62, size=resamples).tolist()
    selections = each(lambda draw: _selected(estimator.refit(_split(training, share, _draw(training, draw))[0])), seeds)
    return SelectionFrequency(tuple(training.formula.labels), tuple(selections), selected)


def split_intervals(
    estimator: Estimator, data: Any, share: float = 0.5, cov: str | None = None, seed: int = 0
) -> SplitIntervals:
    """Select on a share of the rows, and fit the selected terms to the rest, where tests and intervals are valid.

    They are about the coefficients of the selected model, which may lack a true term.

    Parameters
    ----------
    estimator
        A `Stepwise`, `BestSubset` or `ElasticNet`.
    data
        A frame, a file, or a folder or pattern of files.
    share
        Of the rows, for selecting. With a time, they are the earlier ones.
    cov
        As for `GLM`. Unless this or the estimator asks for others, the errors are those that allow for a wrong model:
        HC3, clustered if there are groups, or Newey and West's if there is a time.
    seed
        Seeds the split. Fix it beforehand, since picking among splits brings the bias back.

    Returns
    -------
    SplitIntervals
        With the `selected` terms, and their `coefficients()`.

    Examples
    --------
    >>> fw.split_intervals(fw.Stepwise("premium ~ age + bonus + colour"), policies).coefficients()
    """
    training = training_of(estimator, data, None, seed)
    order = (lambda frame: numbers(frame[WHEN])) if training.task.time else _draw(training, seed)
    first, second = _split(training, share, order)
    selected = _selected(estimator.refit(first))
    wanted = set(selected)
    terms = [t for t in training.formula.terms if wanted & {label_of(t), f"missing({label_of(t)})"}]
    task = training.task
    own, cluster, lags = estimator._covariance_options()
    if cov is not None:
        cluster = cluster if cov == "cluster" else None
        lags = lags if cov == "newey_west" else None
    elif not (cov := own) and cluster is None and lags is None and not task.family.is_ordered:
        cov = "cluster" if task.group else "newey_west" if task.time else "HC3"
    formula = training.formula.with_terms(terms)
    shared: dict[str, Any] = estimator._shared_options() | {"formula": str(formula)}
    refit = GLM(**shared, cov=cov, cluster=cluster, lags=lags)
    refit._fit_training(replace(second, formula=formula))
    announce(refit.findings_)
    return SplitIntervals(selected, refit, first.count, second.count)


def _selected(estimator: Estimator) -> tuple[str, ...]:
    estimator._require_fitted()
    if not estimator._selects_terms:
        raise FitwellError(
            f"{type(estimator).__name__} selects no terms. Use fw.Stepwise, fw.BestSubset or fw.ElasticNet."
        )
    return tuple(estimator.selected_)


def _draw(training: Training, seed: int) -> _Order:
    """A random order that keeps the rows of a group or cluster together. It is not stratified by the target, since that
    would tie the two sides of a split to each other.
    """
    unit = KEY if KEY in training.column_stats.schema else ROW
    return lambda frame: keys([frame[unit]], seed)


def _split(training: Training, share: float, order: _Order) -> tuple[Training, Training]:
    """The first rows in some order, and the rest. Rows that tie stay together."""
    if not 0 < share < 1:
        raise FitwellError(f"`share` must lie between 0 and 1, as 0.5 does, and {share} does not.")
    cuts = value_counts_of(training.rows, order).cuts(np.array([share]))
    if not len(cuts):
        raise FitwellError(
            f"{counted(training.count, 'row')} cannot be split at a share of {share}: there are too few separate rows, "
            "groups or times. Change `share`, or give more rows."
        )
    return training.where(lambda frame: order(frame) < cuts[0]), training.where(lambda frame: order(frame) >= cuts[0])
