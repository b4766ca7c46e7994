"""Average effects and adjusted means, on the scale of the outcome."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from fitwell.assess.explain.averages import Uncertainty, means_of, refits_of, uncertainty_of
from fitwell.assess.explain.contrasts import Contrast, Variable
from fitwell.assess.explain.probing import columns_read, per_unit, predictors_named
from fitwell.assess.inputs import Fitted, conformed
from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, require_choice, require_level, warn
from fitwell.core.words import counted, listed
from fitwell.fitted.coefficients import wald_table
from fitwell.fitted.model import Model, unscored
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.schema import find_columns
from fitwell.table.source import OFFSET, ROW

MAX_LEVELS = 100  # of a column: each takes a pass over the rows, and more would not be read
MAX_GROUPS = 1000  # more is surely a number that was meant to be cut into bands
BATCH_ROWS = 50_000  # whose model matrix takes a few tens of megabytes


def marginal_effects(
    model: Fitted,
    data: Any,
    columns: str | Sequence[str] | None = None,
    *,
    kind: Literal["effects", "means"] = "effects",
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    folds: int | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """How much the mean prediction moves with each column, averaged over a table's rows.

    A number has its average slope. A level has the difference that it makes against the reference, which for a yes/no
    target is the risk difference. Predictions are per unit of exposure, and rows count by their weight and exposure.

    Where predictions move in steps, as with trees or bands, a slope is over one standard deviation about each value. A
    model of log(y) or sqrt(y) gives effects on the mean of y. Errors take the rows and any smearing as fixed.

    Parameters
    ----------
    model : estimator, model or study
    data : table
        The rows to average over. They need no target.
    columns : str or sequence of str, optional
        By default those of `at`, or else all that the model reads.
    kind : {"effects", "means"}
        "means" gives adjusted means: the mean prediction when every row is given one level, or one quartile.
    by : str or sequence of str, optional
        Columns of the table, within each of whose groups the rows are averaged.
    at : mapping, optional
        The values to give a column. Its effects are then differences from the first. One value holds a column that is
        not among `columns`. A column of over 100 levels needs this.
    level : float
        That of the intervals.
    folds : int, optional
        Take the errors from so many refits of an estimator, each without one fold of `data`, its training rows.
        Otherwise they come from the coefficients' covariance, or from the refits that a study's linear model stores.
    seed : int
        Seeds those folds.

    Returns
    -------
    DataFrame
        `term`, `contrast`, any columns of `by` and `class`, `estimate`, `std_error`, `statistic`, `p_value`, `conf_low`
        and `conf_high`. Means have `value` for `contrast`, and no test. Errors that cannot be had are null.

    Examples
    --------
    >>> model = GLM("died ~ age * treated + sex", family="binomial").fit(data)
    >>> marginal_effects(model, data, "treated", by="sex")
    >>> marginal_effects(model, data, kind="means", at={"age": [50, 70]})
    """
    require_choice("kind", kind, ("effects", "means"))
    require_level(level)
    frozen = model_of(model)
    if not isinstance(at or {}, Mapping):
        raise FitwellError("`at` gives columns their values, as in {'age': [30, 60]}.")
    values = {predictors_named(frozen, name)[0]: given for name, given in (at or {}).items()}
    names = predictors_named(frozen, list(values) or frozen.predictor.columns if columns is None else columns)
    if not names:
        raise FitwellError("The model reads no column, so it has no effects.")
    table = frozen.inputs.read(data)
    refits = refits_of(model, data, folds, seed)
    groups = find_columns([by] if isinstance(by, str) else by or (), table.columns, "in `by`")
    read = columns_read(frozen, refits)
    rows = _Rows.of(frozen, table, groups, read)
    uncertainty = uncertainty_of(frozen, refits) if set(read) <= set(rows.frame.columns) else None
    rows = rows.with_values({name: given for name, given in values.items() if name not in names})
    contrasts = (
        one for name in names for one in _contrasts(Variable(frozen, name, rows.frame), values.get(name), kind)
    )
    parts = [rows.table(contrast, uncertainty, level) for contrast in contrasts]
    if not parts:
        raise FitwellError(f"There are no two values of {listed(names)} to compare. Give them with `at`.")
    if frozen.caveat:
        warn(frozen.caveat)
    result = pl.concat(parts)
    if kind == "effects":
        return result
    support = frozen.task.family.marginal.support
    bounds = pl.col("conf_low", "conf_high").clip(support.lower, support.upper)
    return result.with_columns(bounds).drop("statistic", "p_value").rename({"contrast": "value"})


def _contrasts(variable: Variable, given: Any, kind: str) -> Iterator[Contrast]:
    levels = variable.levels() if given is None else variable.given(given)
    if given is None and len(levels) > MAX_LEVELS:
        warn(f"Left out `{variable.name}`, which has {len(levels):,} levels. Name those to compare with `at`.")
    elif kind == "means":
        yield from variable.means(levels or variable.quartiles())
    elif levels:
        yield from variable.differences(levels)
    else:
        yield variable.slope()


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows that the model can score, with an exposure of 1. Each has a `volume`, and its place among the `groups`."""

    model: Model
    frame: pl.DataFrame
    volume: Floats
    groups: pl.DataFrame
    place: Ints

    @classmethod
    def of(cls, model: Model, table: pl.DataFrame, by: list[str], columns: list[str]) -> "_Rows":
        frame = conformed(model, table, columns)
        volume = Outcomes(model.task, frame).volume
        frame = per_unit(model, frame)
        is_lost = unscored(model.mean(frame)) | np.isnan(volume)
        kept = ~is_lost & (volume > 0)
        if not kept.any():
            raise FitwellError("The model can score none of these rows. Give rows like those that it was fitted to.")
        if is_lost.any():
            warn(f"Left out {counted(int(is_lost.sum()), 'row')} with no prediction or no weight.")
        frame = frame[[name for name in (*columns, OFFSET) if name in frame.columns]].filter(kept)
        if not by:
            return cls(model, frame, volume[kept], pl.DataFrame(), np.zeros(len(frame), int))
        keys = table[by].filter(kept)
        groups = keys.unique().sort(by, nulls_last=True)
        if len(groups) > MAX_GROUPS:
            raise FitwellError(f"`by` makes {len(groups):,} groups, and the most is {MAX_GROUPS:,}. Cut it into bands.")
        places = keys.join(groups.with_row_index(ROW), by, "left", nulls_equal=True, maintain_order="left")[ROW]
        return cls(model, frame, volume[kept], groups, places.to_numpy())

    def with_values(self, values: Mapping[str, Any]) -> "_Rows":
        """With some columns held at one value each."""
        frame = self.frame
        for name, given in values.items():
            variable = Variable(self.model, name, frame)
            held, *others = variable.means(variable.given(given))
            if others:
                raise FitwellError(f"`{name}` is not among `columns`, so `at` can only hold it at one value.")
            frame = frame.with_columns(held.parts[0][0])
        return replace(self, frame=frame)

    def table(self, contrast: Contrast, uncertainty: Uncertainty | None, level: float) -> pl.DataFrame:
        estimate, error = self._averaged(contrast, uncertainty)
        groups, outputs = np.indices(estimate.shape).reshape(2, -1)
        tests = wald_table(estimate.ravel(), error.ravel(), uncertainty.df if uncertainty else np.inf, level)
        own = {"term", "contrast", "value", "class", *tests.columns}
        labels = [pl.lit(contrast.term).alias("term"), pl.lit(contrast.description).alias("contrast")]
        labels += [pl.lit(one[groups]).alias(f"({one.name})" if one.name in own else one.name) for one in self.groups]
        if self.model.task.outputs > 1:
            labels.append(pl.lit(pl.Series("class", self.model.task.classes)[outputs]))
        return tests.select(*labels, "*")

    def _averaged(self, contrast: Contrast, uncertainty: Uncertainty | None) -> tuple[Floats, Floats]:
        """By group and output. A row counts only if every part of the contrast can score it."""
        count = max(len(self.groups), 1)
        volume = np.zeros((count, 1))
        total = np.zeros((count, self.model.task.outputs))
        sensitivity: Any = 0
        for start in range(0, len(self.frame), BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            frames = [self.frame[rows].with_columns(column[rows]) for column, _ in contrast.parts]
            factors = [np.broadcast_to(factor, len(self.frame))[rows] for _, factor in contrast.parts]
            means = [means_of(self.model, frame) for frame in frames]
            kept = np.flatnonzero(np.isfinite(np.column_stack([*means, *factors])).all(axis=1))
            place = self.place[rows][kept]
            volume[:, 0] += np.bincount(place, self.volume[rows][kept], count)
            for frame, factor, mean in zip(frames, factors, means, strict=True):
                weights = csr_array(((self.volume[rows] * factor)[kept], (place, kept)), (count, len(frame)))
                total += weights @ np.nan_to_num(mean)
                if uncertainty and len(kept):
                    sensitivity += uncertainty.sensitivity(frame, weights)
        if not volume.any():
            warn(f"The model can score no row for `{contrast.term}` ({contrast.description}), so that has no estimate.")
        error = uncertainty.errors(sensitivity) if uncertainty and volume.any() else np.full_like(total, np.nan)
        with np.errstate(invalid="ignore"):
            return total / volume, error / volume
