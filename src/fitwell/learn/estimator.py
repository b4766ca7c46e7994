"""What all estimators share: a formula, the Task's options, and the way from a table to a model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from math import isfinite
from os import PathLike
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.utils.metaestimators import available_if

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, family_named
from fitwell.core.finding import Finding, announce
from fitwell.design.formula import Atom, Formula, parse
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Design
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.statistics import Fit
from fitwell.fitted.summary import Summary
from fitwell.learn.conventions import SklearnConventions, tabular
from fitwell.learn.inference.rows import frozen_training, scored_rows
from fitwell.learn.intake import intake
from fitwell.learn.likelihood import solve_design
from fitwell.learn.preparing import prepared
from fitwell.learn.roles import (
    SAMPLE_WEIGHT,
    column_of,
    find_roles,
    given_roles,
    offset_roles,
    unused_name,
    with_role_columns,
)
from fitwell.learn.thresholds import order_ignored
from fitwell.learn.training import Training
from fitwell.table.reading.frames import with_index
from fitwell.table.reading.read import ReadResult, read_table
from fitwell.table.reading.scan import open_table
from fitwell.table.source import RESERVED, rows_of

_FIRST_POWER = 1.5  # where the search for a Tweedie power starts: the middle of its range


class CovarianceOptions(NamedTuple):
    """What an estimator was told about its standard errors."""

    cov: str | None = None
    cluster: str | None = None
    lags: int | None = None


@dataclass(eq=False, repr=False)
class Estimator(RegressorMixin, SklearnConventions, ABC):  # type: ignore[misc]
    """A subclass is a dataclass of its own options, with a `learn` method.

    Without a formula, or with only a right side, the target is the `y` of `fit(X, y)`. With a `preparation`, missing
    values are filled and thin levels pooled; without one, a linear model leaves incomplete rows out. The options from
    `exposure` to `time` name a column or a pandas index, or hold a value for each row.

    Other code learns what an estimator can do from what it declares: `_can_estimate_power`, `_selects_terms`,
    `_fits_thresholds`, and the methods from `_keeps_missing` to `_usual_space`.
    """

    formula: str | None = None
    _: KW_ONLY
    family: str = "gaussian"
    link: str | None = None
    power: float | None = None
    positive: str | float | None = None
    exposure: str | ArrayLike | None = None
    offset: str | ArrayLike | None = None
    weights: str | ArrayLike | None = None
    group: str | ArrayLike | None = None
    time: str | ArrayLike | None = None
    preparation: Preparation | None = None

    _can_estimate_power: ClassVar[bool] = False  # whether it takes power="estimate"
    _selects_terms: ClassVar[bool] = False  # whether a fit leaves the labels of the chosen terms in `selected_`
    _fits_thresholds: ClassVar[bool] = False  # otherwise it is given ordered classes under the multinomial family

    @abstractmethod
    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        """Fit to checked rows, whose Task and formula stand in for the estimator's own. Gives the model and any
        findings about it, and may keep further results in attributes that end in an underscore.
        """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model, and give any findings about it as warnings.

        Parameters
        ----------
        X
            A frame, an array, a file, or a folder or pattern of files. Files too large to hold are streamed.
        y
            The target, if the formula names none.
        sample_weight
            A weight for each row, in place of the option `weights`.

        Returns
        -------
        self

        Examples
        --------
        >>> fw.GLM("claims ~ age + region", family="poisson", exposure="years").fit(policies)
        """
        X = tabular(X)
        roles = given_roles(self._shared_options())
        names = [name for name in roles.values() if isinstance(name, str)]
        has_values = y is not None or sample_weight is not None or len(names) < len(roles)
        table = (read_table if has_values else open_table)(with_index(X, names))
        self._fit_table(table, y, sample_weight)
        self._remember(X, table.frame.columns if isinstance(table, ReadResult) else table.schema)
        return self._warned()

    def _fit_table(self, table: Any, y: Any, sample_weight: Any) -> None:
        self._fit_own(self.training(table, y, sample_weight))

    def _fit_own(self, training: Training) -> None:
        """Fit to the user's rows, which unlike those of a fold may be handed back as if they were new."""
        self.model_: Model = self._fit_training(training).model.sketched(training.rows)

    def _warned(self) -> Self:
        """Give the findings of the last fit as warnings."""
        announce(self.findings_)
        return self

    def _fit_training(self, training: Training) -> Self:
        """Fit without a warning; findings are kept in `findings_`."""
        self._forget()
        training = prepared(training, self.preparation)
        if training.task.family.is_ordered and not self._fits_thresholds:
            model, warnings = self.learn(replace(training, task=training.task.unordered))
            warnings = [order_ignored(type(self).__name__, model), *warnings]
        else:
            model, warnings = self.learn(training)
        self.model_ = model.with_smearing(training.rows)
        self.findings_ = [*training.findings, *warnings]
        fit = self._likelihood_fit()
        if fit and isfinite(fit.test_df) and model.test_df is None:
            self.model_ = replace(self.model_, test_df=fit.test_df)
        return self

    def refit(self, training: Training) -> Self:
        """A copy, fitted to other rows."""
        copy: Self = clone(self)
        return copy._fit_training(training)

    def training(self, X: Any, y: Any = None, sample_weight: Any = None) -> Training:
        """The rows of a table that this estimator would learn from."""
        return self._intake(X, y, sample_weight)

    def _intake(self, X: Any, y: Any, sample_weight: Any, trusting: bool = False) -> Training:
        text = "~ ." if self.formula is None else self.formula
        given = given_roles(vars(self))
        if sample_weight is not None:
            if "weights" in given:
                raise FitwellError("Give either `weights` or `sample_weight`, not both.")
            given["weights"] = np.asarray(sample_weight)
        X, roles = with_role_columns(tabular(X), given)
        target = None
        if y is not None:  # which is in memory, so the table is too
            X = read_table(X)
            target = _target_name(text, X.frame.columns)
            X = replace(X, frame=_attach(X.frame, target, y))
        table = open_table(X)
        columns = list(table.schema)
        roles = find_roles(roles, columns)
        formula = self._parsed(text, columns, {*roles.values(), *filter(None, [target])})
        if formula.offsets:  # whose columns `.` must leave out too
            roles = offset_roles(formula, self._chosen_family(), roles)
            formula = self._parsed(text, columns, {*roles.values(), *filter(None, [target])})
        if formula.response is None:
            if target is None:
                raise FitwellError("There is no target. Write a formula such as 'y ~ x', or call fit(X, y).")
            formula = replace(formula, response=Atom.of(target))
        assert formula.response is not None
        carried = self._carried(columns)
        used = {*formula.response.columns, *formula.columns, *roles.values(), *carried, *RESERVED}
        training = intake(
            table.rows([name for name in columns if name in used]),
            formula,
            self._chosen_family(),
            roles,
            positive=self.positive,
            keep_missing=self._keeps_missing(),
            hints=table.options,
            carry=carried,
            trusting=trusting,
        )
        if self.preparation is not None:
            if not isinstance(self.preparation, Preparation):
                raise FitwellError(f"`preparation` must be a fw.Preparation, not {type(self.preparation).__name__}.")
            self.preparation._require_among(columns)
        return prepared(replace(training, findings=table.findings + training.findings), self.preparation, learn=False)

    def _parsed(self, text: str, columns: Sequence[str], reserved: Collection[str]) -> Formula:
        return parse(text, columns, reserved)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False  # a formula may name the target
        return tags

    def _shared_options(self) -> dict[str, Any]:
        """The formula, the Task's options and the preparation."""
        return {option.name: getattr(self, option.name) for option in fields(Estimator)}

    def _chosen_family(self) -> Family:
        power: float | str | None = self.power
        if not (self._can_estimate_power and isinstance(power, str)):
            return family_named(self.family, self.link, self.power)
        if power != "estimate":
            raise FitwellError(f"`power` is a number between 1 and 2, or 'estimate', not {power!r}.")
        return family_named(self.family, self.link, _FIRST_POWER)

    def _keeps_missing(self) -> bool:
        """Whether rows with missing predictors can be learned from."""
        return self.preparation is not None

    def _carried(self, columns: list[str]) -> tuple[str, ...]:
        """Columns that `learn` needs beside the formula's and the Task's."""
        return ()

    def _is_plain_glm(self) -> bool:
        """Whether it fits a GLM of the formula as written, with no search over terms or the size of a penalty."""
        return False

    def _is_maximum_likelihood(self) -> bool:
        """Whether it is a plain GLM with no penalty, of a family that is known, which the engine alone can refit."""
        return False

    def _covariance_options(self) -> CovarianceOptions:
        return CovarianceOptions()

    def _likelihood_fit(self) -> Fit | None:
        """The fit's dispersion, rank and likelihood, if it has those."""
        return None

    def _usual_space(self, features: int) -> dict[str, Any]:
        """The options that are worth tuning, with the range or the choices of each, for so many predictors."""
        return {}

    @property
    def model(self) -> Model:
        """The frozen model."""
        self._require_fitted()
        return self.model_

    @property
    def classes_(self) -> list[str]:
        if not self.model.task.classes:
            raise AttributeError("The target has no classes.")
        classes = self.model.classes_
        return classes if len(classes) > 2 else _sorted(classes)  # scikit-learn's metrics assume this order

    def predict(self, X: Any, *, exposure: ArrayLike | None = None, offset: ArrayLike | None = None) -> Floats:
        """Each row's mean on the scale of the target, with its own exposure and offset.

        Parameters
        ----------
        X
            The rows, in any form that `fit` takes. Columns are found by name.
        exposure, offset
            A value for each row, in place of those columns.

        Returns
        -------
        numpy.ndarray
            For two classes the event's probability, and for more a column for each of `classes_`. A row that cannot be
            scored gets NaN, with a warning.

        Examples
        --------
        >>> model.predict(held_out)
        """
        return self.model.predict(self._with_values(self._new_rows(X), {"exposure": exposure, "offset": offset}))

    def predict_mean(self, data: Any) -> Floats:
        """`predict` on the target's own scale: the mean of y, from a model of log(y) or sqrt(y) too."""
        return self.model.predict_mean(self._new_rows(data))

    def _with_values(self, data: Any, roles: Mapping[str, Any]) -> Any:
        """A table with the values that are given for some roles, under the model's names for those."""
        for role, values in given_roles(roles).items():
            if role not in self.model.task.roles:
                raise FitwellError(f"The model was fitted with no {role}, so it takes none.")
            data = _attach(self.model.inputs.read(data), self.model.task.roles[role], values)
        return data

    def _has_classes(self) -> bool:
        return (self.model.task.family if self.__sklearn_is_fitted__() else self._chosen_family()).has_classes

    @available_if(_has_classes)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """A column of probabilities for each of `classes_`. Only a family of classes has this method."""
        means = self.predict(X)
        if means.ndim == 2:
            return means
        classes = self.model.classes_
        return np.column_stack([1 - means, means])[:, :: 1 if _sorted(classes) == classes else -1]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the deviance that the model explains, which is R² for least squares. It is measured from the
        model that has one mean, with the rows' exposure and offset.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float

        Examples
        --------
        >>> model.score(held_out)
        """
        model = self.model
        frame = self.model.inputs.read(self._new_rows(X))
        if y is not None:
            frame = _attach(frame, _target_name(self._shared_options()["formula"] or "", frame.columns), y)
        if sample_weight is not None or model.task.weights == SAMPLE_WEIGHT:
            frame = _attach(frame, SAMPLE_WEIGHT, np.ones(len(frame)) if sample_weight is None else sample_weight)
            inputs = replace(model.inputs, kinds=model.inputs.kinds | {SAMPLE_WEIGHT: "number"})
            model = replace(model, task=replace(model.task, weights=SAMPLE_WEIGHT), inputs=inputs)
        frame, mean = scored_rows(model, frame)
        rows = Outcomes(model.task, frame)
        deviance = model.task.family.unit_deviance
        if rows.offset.any():
            null = solve_design(frozen_training(model, rows_of(frame)), Design()).deviance
        else:
            flat = np.average(rows.observed, axis=0, weights=rows.weight)
            null = float(rows.weight @ deviance(rows.y, np.broadcast_to(flat, mean.shape)))
        return float(1 - rows.weight @ deviance(rows.y, mean) / null)

    def _is_linear(self) -> bool:
        return not self.__sklearn_is_fitted__() or self.model.predictor.linear is not None

    @available_if(_is_linear)  # type: ignore[untyped-decorator]
    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """The estimates, with tests and intervals where they are valid. Only a linear model has this method."""
        return self.model.coefficients(level)

    @available_if(_is_linear)  # type: ignore[untyped-decorator]
    def covariance(self) -> pl.DataFrame:
        """The covariance matrix of the coefficients; see `Model.covariance`. Only a linear model has this method."""
        return self.model.covariance()

    def summary(self) -> Summary:
        """What was fitted, with its coefficients if it has any, and the fit's findings."""
        return self.model._summary(f"{type(self).__name__} model", self.findings_)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, which `fw.load` reads."""
        self.model.save(path)


def _sorted(labels: list[str]) -> list[str]:
    """Labels that are all numbers sort as numbers do."""
    try:
        return sorted(labels, key=float)
    except ValueError:
        return sorted(labels)


def _target_name(formula: str, columns: list[str]) -> str:
    """Where a separate `y` goes: under the name on the left of the formula, or else under one that X lacks."""
    name = formula.partition("~")[0].strip().strip("`") if isinstance(formula, str) and "~" in formula else ""
    return name or unused_name("y", columns)


def _attach(frame: pl.DataFrame, name: str, values: Any) -> pl.DataFrame:
    values = values if isinstance(values, pl.Series) else np.asarray(values)
    return frame.with_columns(column_of(values, name, len(frame)))
