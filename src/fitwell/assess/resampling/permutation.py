"""Permutation tests: is a model's loss lower than it would be if some columns were shuffled?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.resampling.cross_validation import held_out, known_mean
from fitwell.assess.resampling.refits import refitted, row_losses, training_of
from fitwell.core.arrays import Floats, Ints
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding, announce
from fitwell.core.threads import each
from fitwell.core.words import counted, figure, listed
from fitwell.engine.resamples import stream
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.source import KEY, WHEN, rows_of


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Result):
    """The `loss` on the rows as they are, and the `shuffled` losses. `measure` names the loss."""

    columns: tuple[str, ...]
    measure: str
    loss: float
    shuffled: Floats
    findings: tuple[Finding, ...]

    @property
    def p_value(self) -> float:
        """The share of arrangements, counting the real one, that fit at least as well. It is never 0."""
        as_good = ~(self.shuffled > self.loss * (1 + 1e-10))
        return float((1 + as_good.sum()) / (1 + len(self.shuffled)))

    def _view(self) -> View:
        return [
            f"Permutation test of {listed(self.columns)}: p = {figure(self.p_value, 2)} from "
            f"{counted(len(self.shuffled), 'shuffle')}. The {self.measure} is {figure(self.loss, 4)}, against a median "
            f"of {figure(float(np.median(self.shuffled)), 4)} when shuffled."
        ]


def permutation_test(
    estimator: Estimator,
    data: Any,
    y: Any = None,
    *,
    columns: str | Sequence[str] | None = None,
    permutations: int = 199,
    folds: int = 5,
    seed: int = 0,
) -> PermutationTest:
    """A permutation test: shuffle some columns together, refit, and compare the loss with the real one.

    The target keeps its exposure, offset and weight. A GLM is judged by its training loss, which makes this a
    likelihood-ratio test, and any other estimator by its cross-validated loss.

    Parameters
    ----------
    estimator
        An estimator, which is copied for each fit and left as it is.
    data
        A frame, a file, or a folder or pattern of files.
    y
        The target, if the estimator's formula names none.
    columns
        Those to shuffle; by default all the predictors.
    permutations
        How many. The least p-value is 1 / (permutations + 1).
    folds
        Of the cross-validation.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    PermutationTest
        With the `p_value`, the real `loss` and the `shuffled` ones.

    Examples
    --------
    >>> estimator = fw.GLM("claims ~ age + colour", family="poisson")
    >>> fw.permutation_test(estimator, policies, columns=["colour"]).p_value
    """
    require_whole("permutations", permutations, 1)
    training = training_of(estimator, data, y, seed)
    known = training.formula.columns
    names = tuple(known if columns is None else dict.fromkeys([columns] if isinstance(columns, str) else columns))
    for name in names:
        require_choice("predictor", name, known)
    if not names:
        raise FitwellError("There is no predictor to shuffle. Name one in the formula, and in `columns`.")
    plan = None if estimator._is_plain_glm() else training.folds(folds, seed)
    frame = training.frame()
    shuffler = _Shuffler.of(frame, names)

    def loss(rows: Training) -> float:
        if plan is None:
            means = refitted(estimator, rows, "a shuffle of the rows").model.mean(rows.frame())
        else:
            means = held_out(estimator, rows, plan).means
        outcomes = Outcomes(training.task, frame)
        return known_mean(outcomes, row_losses(outcomes, means)).value

    def shuffled(index: int) -> float:
        return loss(training.with_rows(rows_of(shuffler.shuffle(stream(seed, index)))))

    real = loss(replace(training, findings=()))
    measure = f"{'training' if plan is None else 'cross-validated'} {training.task.loss_name}"
    announce(training.findings)
    return PermutationTest(names, measure, real, np.array(list(each(shuffled, range(permutations)))), training.findings)


@dataclass(frozen=True)
class _Shuffler:
    """Shuffles that keep the dependence among rows, which would otherwise pass for an effect.

    Columns that are constant in each group move `between` whole groups, and others `within` them. Rows in time are
    rotated instead of shuffled. `order` sorts the rows by group and then by time.
    """

    frame: pl.DataFrame
    between: list[str]
    within: list[str]
    group: Ints
    order: Ints

    @classmethod
    def of(cls, frame: pl.DataFrame, names: Sequence[str]) -> "_Shuffler":
        group = np.zeros(len(frame), np.intp)
        between = []
        if KEY in frame.columns:
            group = np.unique(frame[KEY].to_numpy(), return_inverse=True)[1]
            between = [name for name in names if frame.n_unique([KEY, name]) == group.max() + 1]
        order = np.lexsort((frame[WHEN].to_numpy() if WHEN in frame.columns else group, group))
        return cls(frame, between, [name for name in names if name not in between], group, order)

    def shuffle(self, rng: np.random.Generator) -> pl.DataFrame:
        sizes = np.bincount(self.group)
        starts = np.cumsum(sizes) - sizes
        group = self.group[self.order]
        if WHEN in self.frame.columns:
            places = starts[group] + (np.arange(len(group)) + rng.integers(sizes)[group]) % sizes[group]
        else:
            places = np.lexsort((rng.random(len(group)), group))
        inside = np.empty_like(self.order)
        inside[self.order] = self.order[places]
        across = self.order[starts[rng.permutation(len(sizes))]][self.group]
        moves = dict.fromkeys(self.within, inside) | dict.fromkeys(self.between, across)
        return self.frame.with_columns(self.frame[name].gather(rows) for name, rows in moves.items())
