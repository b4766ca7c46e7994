"""Learning from classes of equal size, and then restoring their true shares."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.fitted.model import Model
from fitwell.learn.estimator import Estimator
from fitwell.learn.level import with_prior
from fitwell.learn.preparing import prepared
from fitwell.learn.training import Training
from fitwell.learn.wrapper import Wrapper
from fitwell.table.samples import draws
from fitwell.table.source import WEIGHT, Y
from fitwell.table.splits.folds import counts_by_stratum

_MAX_ROWS = 1_000_000  # over which the mean prediction is matched to the prior


@dataclass(eq=False, repr=False)
class Balanced(Wrapper):
    """Fits `estimator` to rows resampled so that every class weighs about the same, and restores the true prior.

    The mean prediction of the training rows is then each class's true share. Only a tree whose leaves are nearly all
    pure can fall short, since a probability of 0 or 1 has no odds to move.

    Parameters
    ----------
    estimator
        An estimator of a target with classes.
    how
        "oversample" copies the rows of the smaller classes. A row's copies are its weight, so no inner split can part
        them. "undersample" keeps a random share of the larger classes.
    seed
        Seeds all that is random, so that the same seed gives the same result.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`. They may be given here or on the estimator.

    Attributes
    ----------
    estimator_
        The fit to the resampled rows. Its probabilities and standard errors describe only those.

    Examples
    --------
    >>> fw.Balanced(fw.GLM("lapsed ~ age + bonus", family="binomial"), how="undersample").fit(policies)
    """

    estimator: Estimator
    how: Literal["oversample", "undersample"] = "oversample"
    seed: int = 0
    formula: str | None = field(default=None, kw_only=True)

    def _members(self) -> list[Estimator]:
        return [self._configured(self.estimator)]

    def _fit_training(self, training: Training) -> Self:
        """Rows are prepared before they are resampled, so that those which the preparation drops are not counted."""
        return super()._fit_training(prepared(training, self._shared_options()["preparation"]))

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        require_choice("way to balance", self.how, ("oversample", "undersample"))
        require_whole("seed", self.seed, 0)
        classes = training.task.classes
        if not classes:
            raise FitwellError(
                f"Only classes can be balanced, and the target `{training.task.target}` is modelled as a number or a "
                "proportion. Leave the balancing out or, if these are classes, use the binomial or multinomial family."
            )
        rows, weights = training.rows.reduce(lambda frame: _totals(frame, len(classes), np.ones(len(frame))))
        if not rows.all():
            absent = listed(name for name, count in zip(classes, rows, strict=True) if not count)
            raise FitwellError(f"No training row has the class {absent}, so it cannot be balanced. Merge rare classes.")
        resampled, (counts, new_weights) = self._resampled(training, rows, weights)
        self.estimator_ = self._members()[0].refit(replace(resampled, findings=()))
        frame = training.sample(_MAX_ROWS, self.seed).frame()
        model = with_prior(self.estimator_.model, frame, weights / weights.sum(), new_weights / weights)
        return model, [self._finding(training, rows, counts), *self.estimator_.findings_]

    def _resampled(self, training: Training, rows: Floats, weights: Floats) -> tuple[Training, Floats]:
        """Each row of a class gets as many copies as all can have, and those with the lowest keys get one more."""
        goal = weights.max() if self.how == "oversample" else weights.min()
        whole, extra = np.divmod(np.maximum(np.rint(rows * goal / weights), 1).astype(int), rows.astype(int))

        def split(frame: pl.DataFrame) -> tuple[Ints, Floats]:
            return frame[Y].to_numpy().astype(int), draws(frame, self.seed, "balance")

        all_counts = counts_by_stratum(training.rows, split, len(rows))
        cuts = np.array([value_counts.ranked(rank) for value_counts, rank in zip(all_counts, extra, strict=True)])

        def copies(frame: pl.DataFrame) -> Floats:
            label, key = split(frame)
            return np.asarray(whole[label] + (key < cuts[label]), float)

        def resample(frame: pl.DataFrame) -> pl.DataFrame:
            return frame.with_columns(frame[WEIGHT] * pl.Series(copies(frame))).filter(pl.col(WEIGHT) > 0)

        totals = training.rows.reduce(lambda frame: _totals(frame, len(rows), copies(frame)))
        return training.with_rows(training.rows.map(resample)), totals

    def _finding(self, training: Training, before: Floats, after: Floats) -> Finding:
        changes = []
        evidence = dict[str, float]()
        for name, old, new in zip(training.task.classes, before.tolist(), after.tolist(), strict=True):
            changes.append(
                f"`{name}` went from {old:,.0f} to {new:,.0f}" if old != new else f"`{name}` kept {old:,.0f}"
            )
            evidence |= {f"before: {name}": old, f"after: {name}": new}
        message = (
            f"The training rows were {self.how}d, and their counts by class changed: {listed(changes, quote='')}. The "
            "true shares of the classes were then restored in the predictions. No row that tests a model was resampled."
        )
        remedy = "Balancing seldom improves probabilities: compare the log loss without it."
        return Finding("resampled", "info", message, remedy, (training.task.target,), evidence)


def _totals(frame: pl.DataFrame, classes: int, copies: Floats) -> Floats:
    """The rows and the weight of each class."""
    label = frame[Y].to_numpy().astype(int)
    return np.array([np.bincount(label, part, classes) for part in (copies, copies * frame[WEIGHT].to_numpy())], float)
