"""What the methods without a target share: a table's numbers, centred and scaled."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, warn
from fitwell.core.finding import Finding, announce
from fitwell.core.words import counted, listed
from fitwell.design.inputs import Inputs
from fitwell.fitted.summary import Summary, assembled
from fitwell.learn.conventions import SklearnConventions, tabular
from fitwell.table.reading.read import ReadResult, read_table
from fitwell.table.schema import find_columns, kind_of
from fitwell.table.values import numbers

MAX_COLUMNS = 5000  # their covariance matrix then takes 200 MB


@dataclass(eq=False, repr=False)
class Numeric(SklearnConventions, ABC):
    """Works on `columns`, by default every column of numbers. With `scale`, each is divided by its standard deviation,
    so that its unit does not decide its weight. Incomplete rows are left out with a warning, and keep their place in
    the results.
    """

    _: KW_ONLY
    columns: Sequence[str] | str | None = None
    scale: bool = True

    @abstractmethod
    def learn(self, z: Floats) -> list[Finding]:
        """Fit to the complete rows, standardised, and give any findings."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to a frame, an array or the path of a file. `y` is ignored."""
        X = tabular(X)
        self._fit_table(table := read_table(X))._remember(X, table.frame.columns)
        announce(self.findings_)
        return self

    def _fit_table(self, table: ReadResult) -> Self:
        """Fit without a warning; findings are kept in `findings_`."""
        self._forget()
        names, findings = self._chosen(table.frame)
        x = _matrix([table.frame[name] for name in names])
        complete = np.asarray(~np.isnan(x).any(axis=1))
        lacking = tuple(name for name, column in zip(names, x.T, strict=True) if np.isnan(column).any())
        if complete.sum() < 2:
            cause = f" Fill in or leave out {listed(lacking)}, where values are missing." if lacking else ""
            raise FitwellError(f"{type(self).__name__} needs 2 complete rows, and has {complete.sum()}.{cause}")
        if lacking:
            message = f"Left out {counted(int((~complete).sum()), 'row')} with missing values in {listed(lacking)}."
            findings.append(Finding("rows-missing", "warning", message, "Fill them in to use those rows.", lacking))
            x = x[complete]
        varies = x.min(axis=0) < x.max(axis=0)
        if not varies.any():
            raise FitwellError(f"{listed(names)} has one value in every row. Give columns that vary.")
        if flat := tuple(name for name, kept in zip(names, varies, strict=True) if not kept):
            findings.append(Finding("constant", "warning", f"Left out {listed(flat)}, which never varies.", "", flat))
            x = x[:, varies]
        self.columns_ = [name for name in names if name not in flat]
        self.inputs_ = Inputs.of(table.frame.schema, self.columns_, table.options)
        self.complete_ = complete
        self.mean_ = x.mean(axis=0)
        self.scale_ = x.std(axis=0, ddof=1) if self.scale else np.ones(x.shape[1])
        self.findings_ = [*table.findings, *findings, *self.learn((x - self.mean_) / self.scale_)]
        return self

    def _summary(self, *parts: str) -> Summary:
        rows = counted(int(self.complete_.sum()), "row")
        head = f"{type(self).__name__} of {counted(len(self.columns_), 'column')} in {rows}"
        return assembled([head], parts, self.findings_)

    def _standardised(self, X: Any) -> Floats:
        """New rows on the training rows' scale. An incomplete row is all NaN."""
        X = self._new_rows(X)
        frame = self.inputs_.read(X)
        x = _matrix(self.inputs_.conform(frame, self.inputs_.locate(self.columns_, frame.columns, {})))
        if (lacking := np.isnan(x).any(axis=1)).any():
            names = [name for name, column in zip(self.columns_, x.T, strict=True) if np.isnan(column).any()]
            warn(f"There is no result for {counted(int(lacking.sum()), 'row')} with missing values in {listed(names)}.")
            x[lacking] = np.nan
        return np.asarray((x - self.mean_) / self.scale_)

    def _chosen(self, frame: pl.DataFrame) -> tuple[list[str], list[Finding]]:
        given = [self.columns] if isinstance(self.columns, str) else self.columns
        wanted = frame.columns if given is None else find_columns(given, frame.columns)
        kinds = {name: kind_of(name, frame[name].dtype) for name in wanted}
        others = tuple(name for name, kind in kinds.items() if kind == "text" or (kind == "date" and given is None))
        if given is not None and others:
            raise FitwellError(f"{listed(others)} is text, and {type(self).__name__} needs numbers. Leave it out.")
        names = [name for name in wanted if name not in others]
        if not 1 <= len(names) <= MAX_COLUMNS:
            raise FitwellError(
                f"{type(self).__name__} takes from 1 to {MAX_COLUMNS:,} columns of numbers, and has {len(names):,}."
            )
        message = f"Left out {listed(others)}, which holds no numbers."
        remedy = "Name the `columns` to use."
        return names, [Finding("not-numbers", "warning", message, remedy, others)] if others else []


def _matrix(columns: list[pl.Series]) -> Floats:
    x = np.column_stack([numbers(column) for column in columns])
    for column, count in zip(columns, np.isinf(x).sum(axis=0).tolist(), strict=True):
        if count:
            raise FitwellError(f"`{column.name}` is infinite in {counted(count, 'row')}. Correct or remove them.")
    return x
