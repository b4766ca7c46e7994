"""Ridge, the lasso and their mixtures."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from math import inf, nan
from textwrap import fill
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.base import clone

from fitwell.core.arrays import Floats, Mask
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.families import Family
from fitwell.core.finding import Finding, Severity
from fitwell.core.one_standard_error import RULES
from fitwell.core.words import counted, figure, listed
from fitwell.design.terms import Design
from fitwell.engine.net.leave_one_out import leave_one_out
from fitwell.engine.net.losses import Losses
from fitwell.engine.net.path import LENGTH, default_lambdas, diverging, fit_path, restricted
from fitwell.engine.net.penalty import ElasticNetPenalty
from fitwell.fitted.coefficients import wald_table
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.summary import Summary
from fitwell.learn.elastic_net_options import descending_values, penalty_of
from fitwell.learn.estimator import Estimator
from fitwell.learn.lambda_search import LambdaSearch, entropy, losses_for, with_parameters
from fitwell.learn.sparse_input import SparseTraining, as_products, compressed_rows
from fitwell.learn.training import Training
from fitwell.table.source import KEY, Source
from fitwell.table.splits.folds import Folds

_FOLDS = 10  # as in cv.glmnet
_THETA_ROUNDS = 6  # of fitting the path and θ in turn; a guard, since each costs a whole path
# The summary's note on why it has fewer columns than a GLM's.
_NO_TESTS = (
    "There are no standard errors or p-values: the penalty pulls the estimates towards 0 and the same rows chose the "
    "terms, so the ordinary ones would be too small. fw.selection_frequency shows how often each term is chosen, "
    "and fw.split_intervals gives valid intervals."
)


@dataclass(eq=False, repr=False)
class ElasticNet(Estimator):
    """Ridge, the lasso and their mixtures, with λ chosen by cross-validation.

    It minimises deviance / 2n + λ Σ f (l1_ratio |b| + (1 - l1_ratio) b² / 2), where n is the sum of the weights, b the
    coefficient of a column scaled to standard deviation 1, and f its term's penalty factor. Without a formula, X may be
    a SciPy sparse matrix, which stays sparse.

    Parameters
    ----------
    l1_ratio
        From 0 for ridge to 1 for the lasso, or a list to choose from.
    lambdas
        A value of λ, or a list to choose from. By default, a path down from where the first term enters. A single
        value is not cross-validated unless `folds` is given.
    path_length
        The number of λ on the default path, from 20 up. It may stop sooner, or go on while the held-out loss falls.
    folds
        A number, by default 10, or "loo" for ridge's exact leave-one-out.
    rule
        "min" for the least loss, or "1se" for the largest λ within a standard error of it.
    penalty_factors
        f for some terms by label or, unless `grouped`, for columns such as "region[T.west]". With 0 there is no
        penalty.
    signs
        Holds some terms or columns to "+" or "-". Each level of a factor is held to that side of the reference level.
    grouped
        The group lasso: a term of k columns has √k ‖b‖ in place of Σ |b|, and is kept or dropped whole.
    relax
        The relaxed lasso: the kept columns are refitted with this share of the penalty lifted, or all if True.
    seed
        Seeds the folds.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.

    Attributes
    ----------
    selected_
        The labels of the terms that were kept. Only their columns are needed to predict.
    lambda_, l1_ratio_
        The chosen penalty.

    Examples
    --------
    >>> fw.ElasticNet("claims ~ age + bonus + region", family="poisson", rule="1se").fit(policies).selected_
    """

    _: KW_ONLY
    l1_ratio: float | Sequence[float] = 1.0
    lambdas: float | Sequence[float] | Floats | None = None
    path_length: int = LENGTH
    folds: int | str | None = None
    rule: str = "min"
    penalty_factors: Mapping[str, float] | None = None
    signs: Mapping[str, str | int] | None = None
    grouped: bool = False
    relax: float = 0.0
    seed: int = 0

    _selects_terms: ClassVar[bool] = True

    def _usual_space(self, features: int) -> dict[str, Any]:
        return {"l1_ratio": (0.0, 1.0), "relax": [0.0, 0.5, 1.0]}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if not issparse(X):
            return super().fit(X, y, sample_weight)
        if self.formula is not None or self.preparation is not None or y is None:
            raise FitwellError("A sparse X is fitted as it stands, by fit(X, y), with no formula or preparation.")
        if self.folds == "loo":
            raise FitwellError("Exact leave-one-out needs a dense X. Use folds=10.")
        matrix = compressed_rows(X)
        rows = clone(self).set_params(formula="~ 1").training({"row": np.arange(X.shape[0])}, y, sample_weight)
        training = SparseTraining(rows.task, rows.formula, rows.inputs, rows.response, rows.rows, rows.findings)
        self._fit_training(replace(training, matrix=matrix))
        self.n_features_in_ = X.shape[1]
        return self._warned()

    def predict(self, X: Any, **roles: Any) -> Floats:
        return Estimator.predict(*self._as_table(X), **roles)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        return Estimator.score(*self._as_table(X), y, sample_weight)

    def _as_table(self, X: Any) -> tuple[Self, Any]:
        """Itself and X or, for a sparse X, an estimator and a table that give the same predictions."""
        if not issparse(X):
            return self, X
        search = self._result
        matrix = self._of_known_width(compressed_rows(X))
        if search.design.names != ["Intercept", *(f"x{place}" for place in range(X.shape[1]))] or self.preparation:
            raise FitwellError("The model was not fitted to the plain columns of a matrix, so X cannot be sparse.")
        stand_in = copy(self)
        stand_in.model_, table = as_products(self.model, search.coefficients[search.step], matrix)
        return stand_in, table

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        require_choice("rule", self.rule, RULES)
        if not isinstance(self.relax, int | float) or not 0 <= self.relax <= 1:
            raise FitwellError(f"`relax` must be True, False or a share from 0 to 1, not {self.relax!r}.")
        design = training.design(self.preparation)
        family = training.task.family
        design.require_coefficients()
        outputs = training.task.linear_predictors
        penalty = penalty_of(design, self.penalty_factors, self.signs, self.grouped, outputs)
        folds = self._folds(training)
        blocks = training.blocks(design, folds)
        if family.estimates_parameter:
            search, losses = self._search_with_parameters(training, design, blocks.cache(), folds, penalty, family)
        else:
            losses = losses_for(design, blocks, family, folds, outputs)
            search = self._search(training, design, losses, penalty)
        self.search_ = search
        beta = search.coefficients[search.step]
        self.lambda_ = float(search.path.lambdas[search.step])
        self.l1_ratio_ = search.path.l1_ratio
        spans = {label: span for label, span in design.groups.items() if beta[span.start : span.stop].any()}
        self.selected_ = list(spans)
        kept = ([0] if design.intercept else []) + [column for span in spans.values() for column in span]
        model = training.model(Linear(design.only(self.selected_), beta[kept]))
        return replace(model, task=replace(model.task, family=search.family)), self._findings(losses, penalty)

    @property
    def _result(self) -> LambdaSearch:
        self._require_fitted()
        return self.search_

    def path(self) -> pl.DataFrame:
        """Every coefficient at every lambda, zeros included, for the chosen l1 ratio."""
        lambdas = self._result.path.lambdas
        labels = self._result.labels()
        table = labels[np.tile(np.arange(len(labels)), len(lambdas))]
        table = table.insert_column(0, pl.Series("lambda", np.repeat(lambdas, len(labels))))
        return table.with_columns(estimate=self._result.coefficients.ravel())

    def cv(self) -> pl.DataFrame:
        """The held-out loss and its standard error at each lambda and l1 ratio, and how many coefficients are not 0."""
        if not self._result.folds:
            raise FitwellError("With one lambda there was nothing to choose. Pass folds=10 to cross-validate it.")
        tables = (
            pl.DataFrame({"lambda": path.lambdas, "loss": path.loss, "se": path.se}, nan_to_null=True).with_columns(
                l1_ratio=path.l1_ratio, nonzero=np.count_nonzero(self._result.standardised(path), axis=1)
            )
            for path in self._result.paths
        )
        return pl.concat(tables)

    def coefficients(self) -> pl.DataFrame:
        """The chosen estimates, zeros included. Their errors, tests and intervals are null; `summary` says why."""
        estimate = self._result.coefficients[self._result.step].ravel()
        table = self._result.labels().hstack(wald_table(estimate, np.full_like(estimate, nan), inf, 0.95))
        if not self._result.classes:
            return table
        order = pl.col("class").cast(pl.Enum(self._result.classes))
        return table.sort(order, maintain_order=True).select("class", pl.exclude("class"))

    def statistics(self) -> dict[str, float]:
        """The figures of the chosen fit, by name."""
        search = self._result
        path = search.path
        step = search.step
        deviance = float(search.path.deviance[search.step]) * search.weight
        values: dict[str, float] = {
            "n": search.rows,
            "lambda": self.lambda_,
            "l1_ratio": self.l1_ratio_,
            "nonzero": int(np.count_nonzero(search.standardised(path)[step])),
            "deviance": deviance,
            "null_deviance": search.null_deviance,
            "r2": 1 - deviance / search.null_deviance if search.null_deviance > 0 else nan,
        }
        if search.folds:
            values |= {"cv_loss": float(path.loss[step]), "cv_se": float(path.se[step])}
            values |= {"lambda_min": float(path.lambdas[path.best]), "lambda_1se": float(path.lambdas[path.simplest])}
        return values | search.family.parameters | {"converged": bool(path.converged[step])}

    def summary(self) -> Summary:
        """The chosen penalty and the coefficients, as text."""
        search = self._result
        task = self.model.task
        values = self.statistics()
        kind = {0.0: "Ridge", 1.0: "Lasso"}.get(self.l1_ratio_, f"Elastic net (l1_ratio {self.l1_ratio_:g})")
        kind += (" by whole terms" if self.grouped else "") + (", relaxed" if self.relax else "")
        roles = [f"{role} `{name}`" for role, name in task.roles.items()]
        lines = [f"{kind}: {task.family.name} family, {task.family.link} link", f"Target: {task.target}"]
        if len(task.classes) == 2:
            lines.append(f"Event: `{task.classes[1]}`, against `{task.classes[0]}`")
        lines.append("; ".join([f"Rows: {search.rows:,}", *roles]))
        total = counted(search.standardised(search.path).shape[1], "coefficient")
        lines.append(f"Lambda: {figure(self.lambda_)}, which keeps {values['nonzero']:,} of {total}")
        if search.folds:
            how = "leave-one-out" if self.folds == "loo" else counted(search.folds, "fold")
            lines.append(
                f"Held-out {task.loss_name} ({how}): {figure(values['cv_loss'], 4)} ± {figure(values['cv_se'], 2)}"
                + (", a little optimistic as it chose lambda" if len(search.path.lambdas) > 1 else "")
            )
        kept = self.coefficients().filter(pl.col("estimate") != 0)
        names = kept.select(pl.concat_str(pl.selectors.by_name("term", "class", require_all=False), separator=" | "))
        cells = [("", "Estimate"), *zip(names.to_series(), (f"{x:.5g}" for x in kept["estimate"]), strict=True)]
        width = max(len(name) for name, _ in cells)
        table = "\n".join(f"{name:<{width}}  {estimate:>11}" for name, estimate in cells)
        dangers = [f"WARNING: {note}" for note in self.findings_ if note.severity == "danger"]
        notes = [_NO_TESTS, *(f"Note: {note}" for note in self.findings_ if note.severity != "danger")]
        head, foot = ("\n".join(fill(line, 100) for line in part) for part in (lines + dangers, notes))
        return Summary(f"{head}\n\n{table}\n\n{foot}")

    def _candidates(self) -> tuple[Floats, Floats | None]:
        require_whole("path_length", self.path_length, 20, 10_000)
        ratios = descending_values("l1_ratio", self.l1_ratio, 1)
        lambdas = None if self.lambdas is None else descending_values("lambdas", self.lambdas)
        return ratios, lambdas

    def _folds(self, training: Training) -> Folds | None:
        ratios, lambdas = self._candidates()
        if isinstance(self.folds, str):
            require_choice("kind of folds", self.folds, ("loo",))
            task = training.task
            if ratios.any() or self.signs or self.relax or not task.family.is_least_squares:
                raise FitwellError(
                    "Exact leave-one-out is for ridge (l1_ratio=0) by least squares, without signs or relaxing. "
                    "Use folds=10."
                )
            if KEY in training.rows.first().columns or task.time:
                raise FitwellError("Leaving out one row would ignore the rows' groups, copies or time. Use folds=10.")
            return None
        if self.folds is not None:
            return training.folds(self.folds, self.seed)
        if lambdas is not None and len(lambdas) == len(ratios) == 1:
            return None
        units = training.count
        if KEY in training.rows.first().columns:
            some = training.rows.reduce(lambda frame: frame[KEY].unique().head(_FOLDS).to_list())
            units = len(set(some))
        return training.folds(_FOLDS if training.task.time else max(2, min(_FOLDS, units)), self.seed)

    def _search(self, training: Training, design: Design, losses: Losses, penalty: ElasticNetPenalty) -> LambdaSearch:
        ratios, lambdas = self._candidates()
        rows = training.count
        family = losses.family
        if self.folds == "loo":
            grid = default_lambdas(losses, 0, 0, rows, self.path_length) if lambdas is None else lambdas
            paths = [leave_one_out(losses, penalty.l2, grid, rows)]
        else:
            paths = [
                fit_path(losses, penalty, float(ratio), lambdas, rows, float(self.relax), self.path_length)
                for ratio in ratios
            ]
        if family.has_classes and losses.folds:
            floor = losses.sorted_blocks.reduce(lambda block: entropy(block, family)) / losses.tested_weight.sum()
            paths = [replace(path, loss=path.loss / 2 + floor, se=path.se / 2) for path in paths]
        path = min(paths, key=lambda path: path.loss[path.best])
        step = path.best if self.rule == "min" else path.simplest
        weight = float(losses.scaling.weight[-1])
        null = 2 * float(losses.at(np.array([losses.folds]), losses.start()[None]).loss[0]) * weight
        classes = training.task.classes if training.task.linear_predictors > 1 else ()
        folds = rows if self.folds == "loo" else losses.folds
        return LambdaSearch(
            design, family, classes, tuple(paths), path, step, losses.raw(path.b), rows, folds, null, weight
        )

    def _search_with_parameters(
        self,
        training: Training,
        design: Design,
        blocks: Source[Block],
        folds: Folds | None,
        penalty: ElasticNetPenalty,
        family: Family,
    ) -> tuple[LambdaSearch, Losses]:
        """One value of a parameter such as θ, the chosen fit's, serves a whole path, so that its losses compare."""
        current = family.pilot
        for turn in range(_THETA_ROUNDS):
            losses = losses_for(design, blocks, current, folds, 1)
            search = self._search(training, design, losses, penalty)
            last = current
            current = with_parameters(losses, search.path.b[search.step], family)
            if turn and current.change_from(last) < (1e-2 if folds else 1e-5):
                break
        return search, losses

    def _findings(self, losses: Losses, penalty: ElasticNetPenalty) -> list[Finding]:
        search = self.search_
        findings = []
        path = search.path
        step = search.step
        family = search.family
        if not path.converged.all():
            missed = path.lambdas[~path.converged]
            message = (
                f"The optimality conditions failed at {counted(len(missed), 'lambda')}, from {figure(missed[0])}, "
                f"{'but not at the chosen one' if path.converged[step] else 'among them the chosen one'}."
            )
            remedy = "The best fit may need means that the link cannot give. Try the usual link, or larger lambdas."
            findings.append(Finding("not-converged", "info" if path.converged[step] else "danger", message, remedy))
        if path.cut_short or path.loss[-1] == inf:
            usable = path.lambdas[: len(np.trim_zeros(np.isfinite(path.loss), "b")) or 1]
            message = (
                f"Below lambda {figure(usable[-1])}, some fit failed, or its {family.link} link gave impossible "
                f"{family.name} means, so smaller lambdas could not be chosen."
            )
            severity: Severity = "warning" if step >= len(usable) - 1 else "info"
            findings.append(Finding("path-cut-short", severity, message, "Try the family's usual link."))
        if (away := self._separated(losses, penalty)).any():
            names = [
                name for name, mark in zip(search.design.names[search.design.intercept :], away, strict=True) if mark
            ]
            message = (
                f"There is separation: some rows' outcomes are predicted perfectly, and no penalty holds back "
                f"{listed(names)}, so the size of each is arbitrary."
            )
            findings.append(Finding("separation", "danger", message, "Penalise these terms, or set `relax` below 1."))
        if self.lambdas is not None and step == len(path.lambdas) - 1 > 0 and self.lambda_ > 0:
            message = f"The held-out loss is least at the smallest lambda given, {figure(self.lambda_)}."
            findings.append(Finding("lambda-at-edge", "info", message, "Give smaller lambdas too, or none."))
        if family.estimates_parameter:
            findings += family.findings()
        return findings

    def _separated(self, losses: Losses, penalty: ElasticNetPenalty) -> Mask:
        """For each column but the intercept, whether it is unpenalised and has no finite estimate."""
        b = self.search_.path.b[self.search_.step]
        strength = self.lambda_ * (1 - self.relax)
        free = (strength * penalty.l2 == 0) & (b != 0)
        free[: losses.outputs] = False
        if free.any() and (losses.family.support.is_proportion or losses.family.link == "log"):
            free &= diverging(losses, restricted(penalty, b, strength, self.l1_ratio_), b)
            return np.asarray(free.reshape(-1, losses.outputs).any(axis=1)[1:])
        return np.zeros(len(b) // losses.outputs - 1, bool)
