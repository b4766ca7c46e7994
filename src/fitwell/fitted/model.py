"""A frozen model, and the one way in which rows reach it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, warn
from fitwell.core.finding import Finding, announce
from fitwell.core.task import Task
from fitwell.core.words import counted, figure, listed
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import Node, columns_of, evaluate
from fitwell.fitted.coefficients import reported_table, table_by_part
from fitwell.fitted.covariance import covariance_table
from fitwell.fitted.flags import Flag, Flagger, flag_warnings, needs_cells, reading_findings
from fitwell.fitted.levels import named_levels
from fitwell.fitted.predictor import StoredPredictor
from fitwell.fitted.profile import Profile
from fitwell.fitted.rating import Rating
from fitwell.fitted.retransformation import transform_of
from fitwell.fitted.sketch import Sketch
from fitwell.fitted.summary import Summary, class_lines, model_summary
from fitwell.fitted.survival import refuse_censored, survival_curves, with_exposure
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.reading.levels import Levels
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.source import OFFSET, ROW, WEIGHT, Rows, Y, collect, where
from fitwell.table.values import numbers, precoded

MAX_LISTED = 12  # columns in a description, which then fits two lines
AMPLE_ROWS = 50  # for each parameter; the training rows' squared residuals are then within 4% of new rows'


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    """Everything that scoring needs, as plain data. `response` computes the target from a table that has it.

    With a `cutoff`, scoring predicts the event for the rows whose probability is at least that. `smearing`
    takes a prediction of log(y) or sqrt(y) back to the mean of y. The `sketch` recognises the training rows.
    Coefficients are tested by t on `test_df` degrees of freedom, not at all on 0, and without it by z. A `caveat`
    says why not to trust those tests. A model of the cost of claims may have models of their frequency and severity as
    its `parts`, by which monitoring tells which has moved.
    """

    task: Task
    inputs: Inputs
    response: Node
    predictor: StoredPredictor
    profile: Profile | None = None
    rating: Rating | None = None
    cutoff: float | None = None
    smearing: float | None = None
    sketch: Sketch | None = None
    test_df: float | None = None
    caveat: str = ""
    parts: dict[str, "Model"] = field(default_factory=dict)

    _internal = (
        "conform",
        "flagger",
        "levels",
        "locate",
        "mean",
        "precoded",
        "retransformed",
        "rows",
        "scorable",
        "sealed_rows",
        "sketched",
        "with_smearing",
    )

    def __post_init__(self) -> None:
        if self.cutoff is not None and not (self.task.family.is_binary and 0 <= self.cutoff <= 1):
            raise FitwellError("A cut-off is a probability from 0 to 1, and needs a target of two classes.")

    @property
    def columns(self) -> list[str]:
        """The columns that new rows must have."""
        scales = filter(None, [self.task.exposure, self.task.offset])
        return list(dict.fromkeys([*self.predictor.columns, *scales]))

    @cached_property
    def levels(self) -> dict[str, Levels]:
        """What new text is matched to, for each text column."""
        texts = [name for name, kind in self.inputs.kinds.items() if kind == "text"]
        named = named_levels([self.response, *self.predictor.expressions]) if texts else {}
        for name, seen in self.profile.columns.items() if self.profile else ():
            named.setdefault(name, set()).update(seen.levels or ())
        return {name: self.inputs.levels(name, named.get(name, ())) for name in texts}

    @cached_property
    def flagger(self) -> Flagger:
        return Flagger(self.inputs, self.predictor, self.profile, self.levels)

    @property
    def classes_(self) -> list[str]:
        return list(self.task.classes)

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """A linear model's estimates, with Wald tests and intervals where they have valid standard errors."""
        table = self._coefficient_table(level)
        if table is None:
            raise FitwellError("This model is not linear, so it has no coefficients. Explain it with fw.contributions.")
        if self.caveat:
            warn(self.caveat)
        return table

    def covariance(self) -> pl.DataFrame:
        """The covariance matrix of the coefficients, which is robust or clustered if their errors are.

        Returns
        -------
        DataFrame
            `term`, and a column for each, in the order of `coefficients`. A class's own are named `term|class`.

        Examples
        --------
        >>> model.covariance().drop("term").to_numpy()
        """
        coefficients = self.coefficients()
        assert self.predictor.linear is not None
        return covariance_table(self.predictor.linear, coefficients)

    def summary(self) -> Summary:
        """What the model predicts and from what, with its coefficients if it has any."""
        return self._summary("Model", ())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, which `fw.load` reads."""
        from fitwell.fitted.store import save_model  # which imports every kind of predictor

        save_model(self, Path(path))

    @property
    def _df(self) -> float:
        return inf if self.test_df is None else self.test_df

    def _coefficient_table(self, level: float = 0.95) -> pl.DataFrame | None:
        if parts := self.predictor.linear_parts:
            return table_by_part(parts, level)
        linear = self.predictor.linear
        return None if linear is None else reported_table(linear, self.task, self._df, level)

    def _summary(self, title: str, findings: Sequence[Finding]) -> Summary:
        caveats = [Finding("caveat", "danger", self.caveat)] if self.caveat else []
        return model_summary(self._outline(title), self._coefficient_table(), self._df, [*caveats, *findings])

    def _outline(self, title: str) -> list[str]:
        task = self.task
        predictor = self.predictor
        size = f"{type(predictor).__name__}, with {counted(predictor.parameters, 'parameter')}"
        lines = [
            f"{title} of `{task.target}`: {task.family.name} family, {task.family.link} link",
            *([task.survival.described(task.target)] if task.survival else class_lines(task)),
            *(f"{role.capitalize()}: `{name}`" for role, name in task.roles.items()),
            f"Predictor: {size}, from {listed(predictor.columns, MAX_LISTED) or 'no column'}",
        ]
        return lines if self.cutoff is None else [*lines, f"Cut-off: {figure(self.cutoff)}"]

    def _view(self) -> View:
        return ["\n".join(self._outline("Model"))]

    def sketched(self, rows: Rows) -> "Model":
        """With a sketch of its training rows, unless it is too simple to fit them much better than new ones."""
        if 0 < AMPLE_ROWS * self.predictor.parameters <= rows.length:
            return self
        return replace(self, sketch=Sketch.of(rows, self.predictor.columns))

    def predict(self, data: Any) -> Floats:
        """Each row's mean, with its own exposure and offset. Any flag on a row gives a warning.

        Parameters
        ----------
        data
            A frame, a file, or a folder or pattern of files.

        Returns
        -------
        numpy.ndarray
            For two classes the event's probability, and for more a column for each class. A row that cannot be scored
            gets NaN, with a warning.

        Examples
        --------
        >>> fw.load("motor").predict(held_out)
        """
        table = self.inputs.open(data)
        located = self.locate(list(table.schema))
        announce([*reading_findings(table, located), *self.sealed_rows(table)])
        rows = table.rows(list(dict.fromkeys(located.values())) or list(table.schema)[:1])
        pairs = table.beside_cells() if needs_cells(table) else rows.map(lambda block: (block, block))

        def scored(pair: tuple[pl.DataFrame, pl.DataFrame]) -> tuple[Floats, dict[Flag, OffendingRows]]:
            cells, block = pair
            frame = self.conform(self.precoded(block, located), located)
            mean = self.mean(frame)
            marks = self.flagger.marks(frame, {name: cells.get_column(found) for name, found in located.items()})
            return mean, {flag: OffendingRows.of(frame, marked & ~unscored(mean)) for flag, marked in marks.items()}

        parts = []
        flagged: dict[Flag, OffendingRows] = {}
        for mean, found in pairs.map(scored):
            parts.append(mean)
            flagged |= {flag: flagged.get(flag, OffendingRows()) + offending for flag, offending in found.items()}
        for message in flag_warnings(flagged):
            warn(message)
        means = np.concatenate(parts)
        if unscored(means).any():
            warn(self._why_unscored(collect(where(self.rows(table), lambda frame: unscored(self.mean(frame))))))
        return means

    def survival(self, data: Any, times: Any = None) -> pl.DataFrame:
        """For a time to an event: each `row`'s chance of lasting past each `time`, by default the horizon."""
        return survival_curves(self, data, times)

    def predict_mean(self, data: Any) -> Floats:
        """`predict` on the target's own scale: the mean of y, from a model of log(y) or sqrt(y) too."""
        if self.smearing is None and transform_of(self.response):
            raise FitwellError(f"This model of `{self.task.target}` holds no smearing estimate. Fit it again.")
        return self.retransformed(self.predict(data))

    def retransformed(self, mean: Floats) -> Floats:
        transform = transform_of(self.response)
        with np.errstate(over="ignore"):
            return mean if transform is None or self.smearing is None else transform.mean(mean, self.smearing)

    def with_smearing(self, rows: Rows) -> "Model":
        """The model, with the smearing estimate from its training rows if its target is transformed."""
        transform = transform_of(self.response)
        if transform is None or self.task.family.has_classes:
            return self

        def sums(frame: pl.DataFrame) -> Floats:
            smeared = transform.smeared(numbers(frame[Y]) - self.mean(frame))
            return np.array([np.nansum(smeared), np.count_nonzero(~np.isnan(smeared))])

        with np.errstate(over="ignore"):
            total, count = rows.reduce(sums)
        return replace(self, smearing=float(total / count)) if np.isfinite(total) and count else self

    def sealed_rows(self, table: OpenedTable, scored_by: str | None = None) -> list[Finding]:
        """Says so if the table holds test rows of the study that the model was loaded from.

        If their outcomes are about to be `scored_by` some command, that is recorded in the study as a look.
        """
        return []

    def rows(self, data: Any, outcomes: bool = False) -> Rows:
        """New rows, conformed, with their offsets. With `outcomes` they also get the target and the weights."""
        table = self.inputs.open(data)
        located = self.locate(list(table.schema), outcomes)
        rows = table.rows(list(dict.fromkeys(located.values())) or list(table.schema)[:1])
        return rows.map(lambda block: self.conform(block, located, outcomes))

    def locate(self, columns: list[str], outcomes: bool = False) -> dict[str, str]:
        """A new table's name for each column that is needed, or an error that names those it lacks."""
        if outcomes and not self.task.exposure:
            refuse_censored(self.task, "This")
        more = [*columns_of(self.response), *filter(None, [self.task.weights])] if outcomes else []
        roles = self.task.roles | {"target": self.task.target}
        return self.inputs.locate(dict.fromkeys([*self.columns, *more]), columns, roles)

    def precoded(self, block: pl.DataFrame, located: dict[str, str]) -> pl.DataFrame:
        """A block whose text is coded once, for matching, flagging and scoring alike. Each block has its own codes."""
        return precoded(block, {found for name, found in located.items() if name in self.levels})

    def conform(self, block: pl.DataFrame, located: dict[str, str], outcomes: bool = False) -> pl.DataFrame:
        frame = pl.DataFrame([block.get_column(ROW), *self.inputs.conform(block, located, self.levels)])
        added = {Y: evaluate(self.response, frame), WEIGHT: weights(self.task, frame)} if outcomes else {}
        if outcomes and self.task.survival:
            frame, added[Y] = with_exposure(self, frame, added[Y])
        added = {OFFSET: offsets(self.task, frame)} | added
        return frame.hstack([pl.Series(name, values) for name, values in added.items()])

    def mean(self, frame: pl.DataFrame) -> Floats:
        """The means of conformed rows."""
        eta = self.predictor.eta(frame)
        eta = np.where(np.isfinite(eta), eta, np.nan)
        with np.errstate(all="ignore"):
            mean = self.task.family.mean(
                eta + numbers(frame.get_column(OFFSET)) if self.task.family.takes_offset else eta
            )
        return np.where(np.isfinite(mean), mean, np.nan)

    def scorable(self, frame: pl.DataFrame) -> Mask:
        """Which conformed rows a prediction can be judged on: those that have one, and an outcome."""
        return has_outcome(frame) & ~unscored(self.mean(frame))

    def _why_unscored(self, frame: pl.DataFrame) -> str:
        values = frame.select(pl.selectors.by_name(self.columns)).fill_nan(None)
        missing = [column.name for column in values if column.has_nulls()]
        complete = frame.filter(values.select(pl.all_horizontal(pl.all().is_not_null())).to_series())
        parts = self.predictor.contributions(complete).parts
        unknown = [label for label, part in parts.items() if not np.isfinite(part).all()]
        causes = [f"values are missing in {listed(missing)}"] if missing else []
        causes += [f"{listed(unknown)} met a level that was never seen, or has no finite value"] if unknown else []
        causes = causes or ["the training rows held no such combination of values, or the mean is out of bounds"]
        return (
            f"{OffendingRows.of(frame, np.ones(len(frame), bool))} could not be scored, so "
            f"{counted(len(frame), 'prediction is', 'predictions are')} NaN: {'; '.join(causes)}. Correct those rows, "
            "or fit with preparation=fw.Preparation() to score every row."
        )


def has_volume(frame: pl.DataFrame) -> Mask:
    """Which conformed rows count for something: their weight and exposure are positive, and their offset is known."""
    weight = numbers(frame.get_column(WEIGHT))
    return np.asarray((weight > 0) & np.isfinite(weight + numbers(frame.get_column(OFFSET))))


def has_outcome(frame: pl.DataFrame) -> Mask:
    """Which conformed rows count for something, and have a target."""
    return np.asarray(has_volume(frame) & np.isfinite(numbers(frame.get_column(Y))))


def unscored(means: Floats) -> Mask:
    return np.isnan(by_class(means)[:, 0])


def by_class(means: Floats) -> Floats:
    """Means with a column for each class, or with one column."""
    return means if means.ndim == 2 else means[:, None]


def offsets(task: Task, frame: pl.DataFrame) -> Floats:
    """The offset plus the log of the exposure."""
    total = np.zeros(len(frame)) if task.offset is None else numbers(frame.get_column(task.offset))
    if task.exposure is None:
        return total
    exposure = numbers(frame.get_column(task.exposure))
    if negative := OffendingRows.of(frame, exposure < 0):
        raise FitwellError(f"The exposure `{task.exposure}` is negative in {negative}. Correct it, or leave them out.")
    with np.errstate(divide="ignore"):
        return np.log(exposure) if task.offset is None else total + np.log(exposure)


def with_offsets(task: Task, frame: pl.DataFrame) -> pl.DataFrame:
    """Rows that were conformed for another task, with the offsets of this one."""
    return frame.with_columns(pl.Series(OFFSET, offsets(task, frame)))


def weights(task: Task, frame: pl.DataFrame) -> Floats:
    return np.ones(len(frame)) if task.weights is None else numbers(frame.get_column(task.weights))


def checked_weights(task: Task, frame: pl.DataFrame) -> Floats:
    weight = weights(task, frame)
    if wrong := OffendingRows.of(frame, (weight < 0) | np.isinf(weight)):
        raise FitwellError(f"The weights `{task.weights}` are negative or infinite in {wrong}. Correct them.")
    return weight


def require_possible(task: Task, frame: pl.DataFrame, y: Floats, among: Mask) -> None:
    """Refuse targets, `among` some rows, that the family cannot produce."""
    if wrong := OffendingRows.of(frame, among & ~(np.isfinite(y) & task.family.accepts(y))):
        raise FitwellError(
            f"The {task.family.name} family models {task.family.targets}, and the target `{task.target}` is none of "
            f"these in {wrong}. Correct them, or leave them out."
        )
