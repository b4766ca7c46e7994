"""The best subset of terms of each size."""

from dataclasses import KW_ONLY, dataclass
from math import comb

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.engine.branch_and_bound import best_subsets
from fitwell.engine.submodels import Submodel, Submodels
from fitwell.learn.selection.candidates import Candidates
from fitwell.learn.selection.criteria import SelectionCriterion, cp_variance, no_cp, require_suitable
from fitwell.learn.selection.least_deviance import least_deviance
from fitwell.learn.selection.selected import SelectedGLM
from fitwell.learn.sizes import LossCurve, ModelSequence
from fitwell.learn.training import Training

CRITERIA = ("bic", "aic", "cp", "adj_r2", "cv")  # the values of `criterion`
MAX_TERMS = 40  # a judgement of how many branch and bound can still search, if it has rows to spare
MAX_SUBSETS = 10**8  # so many can be searched even if the bounds prune nothing
MAX_COLUMNS = 500  # a guard on time and memory, since factors make several for each term
_MAX_WORK = 5e10  # multiplications
_INSTEAD = "fw.Stepwise or fw.ElasticNet"  # what the refusals offer


@dataclass(eq=False, repr=False)
class BestSubset(SelectedGLM):
    """Best-subset selection.

    Finds, exactly, the terms with the least deviance for each number of coefficients, and chooses among
    those by the criterion. Factors and splines stay whole, and an interaction comes with its main effects.

    Parameters
    ----------
    criterion
        "bic", "aic", "cv" or, for least squares, "cp" (Mallows') or "adj_r2".
    keep
        Terms that always stay, with their main effects.
    max_size
        The most coefficients, beside the intercept and any that are aliased. Of several classes, one's are counted.
    folds, rule, seed
        For `criterion="cv"`. The rule is "min", or "1se" for the smallest model within a standard error of the best.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.
    cov, cluster, lags, ridge, firth
        As for `GLM`. They apply to the fit of the chosen terms.

    Attributes
    ----------
    selected_
        The labels of the chosen terms.

    Examples
    --------
    >>> fw.BestSubset("premium ~ age + bonus + power + region", criterion="bic").fit(policies).subsets()
    """

    _: KW_ONLY
    criterion: str = "bic"

    def _select(self, training: Training, candidates: Candidates) -> tuple[frozenset[int], list[Finding]]:
        require_choice("criterion", self.criterion, CRITERIA)
        require_suitable(self.criterion, training)
        found = _Subsets.of(training, candidates, self.max_size)
        table = found.table(training, candidates)
        if self.criterion == "cv":

            def build(train: Training) -> ModelSequence:
                own = Candidates.of(train, self.preparation, self.keep)
                fold = _Subsets.of(train, own, self.max_size)
                places = np.maximum(np.searchsorted(fold.sizes, found.sizes, side="right") - 1, 0)
                return ModelSequence(own.design, fold.coefficients[places])

            curve = LossCurve.of(build, training, found.fits[-1].family, len(table), self.folds, self.seed)
            chosen = curve.choose(self.rule)
            table = table.with_columns(**curve.columns)
        else:
            values = table[self.criterion if training.task.family.has_likelihood else f"q{self.criterion}"]
            if values.has_nulls():
                raise no_cp(training.count)
            chosen = int(np.argmin(values.to_numpy() * (-1 if self.criterion == "adj_r2" else 1)))
        self.subsets_ = table.with_columns(chosen=pl.int_range(len(table)) == chosen)
        return found.terms[chosen], []

    def subsets(self) -> pl.DataFrame:
        """The best `terms` of each `size`, in coefficients beside the intercept, with their `rss` or `deviance` and
        their criteria, and whether they are the `chosen` ones. A size has no row if a smaller subset fits as well.
        """
        self._require_fitted()
        return self.subsets_


@dataclass(frozen=True)
class _Subsets:
    models: Submodels
    terms: list[frozenset[int]]
    fits: list[Submodel]

    @classmethod
    def of(cls, training: Training, candidates: Candidates, max_size: int | None) -> "_Subsets":
        width = candidates.design.layout.width
        room = training.count - 2 - candidates.design.intercept
        most = max(min(width, room, width if max_size is None else max_size), 0)
        candidates.design.require_coefficients()
        _require_feasible(len(candidates.columns) - len(candidates.fixed), most, width, training.count)
        if training.task.family.is_least_squares:
            return cls._of_least_squares(candidates.submodels(training), candidates, most)
        if width >= training.count:
            raise FitwellError(
                f"Outside least squares, the search starts from all {width:,} coefficients, and there are only "
                f"{counted(training.count, 'row')}. Use {_INSTEAD}."
            )
        models = candidates.submodels(training)
        found = least_deviance(models, candidates, most)
        return cls(models, list(found), list(found.values()))

    @classmethod
    def _of_least_squares(cls, models: Submodels, candidates: Candidates, most: int) -> "_Subsets":
        free = [t for t in range(len(candidates.columns)) if t not in candidates.fixed]
        fixed = candidates.columns_of(candidates.fixed)
        null = models.slopes(models.null)
        cross = np.block([[null.gram, null.gradient[:, None]], [null.gradient, models.null.deviance]])
        most = max(most + models.null.rank - models.rank(fixed), 0)
        needs = np.array([[s in candidates.margins[t] for s in free] for t in free], bool).reshape(len(free), len(free))
        front = best_subsets(cross, fixed, [candidates.columns[t] for t in free], needs, most, _MAX_WORK)
        if not front.finished:
            raise FitwellError(
                f"The search over {counted(len(free), 'term')} was given up, as too many subsets fit about equally "
                f"well. Lower `max_size`, or use {_INSTEAD}."
            )
        terms = list(dict.fromkeys(candidates.fixed | {free[t] for t in np.flatnonzero(row)} for row in front.terms))
        return cls(models, terms, [models.refit(null, candidates.columns_of(some)) for some in terms])

    @property
    def sizes(self) -> Ints:
        return np.array([fit.rank - self.models.null.rank for fit in self.fits])

    @property
    def coefficients(self) -> Floats:
        return np.array([self.models.coefficients(fit) for fit in self.fits])

    def table(self, training: Training, candidates: Candidates) -> pl.DataFrame:
        null = self.models.null
        family = self.fits[-1].family
        rows = training.count
        full = self.models.refit(self.models.slopes(null), np.arange(len(null.beta)))
        deviances = [max(float(fit.deviance), 0.0) for fit in self.fits]

        def values(name: str, dispersion: float | None) -> pl.Series:
            if dispersion is None:
                return pl.repeat(None, len(deviances), dtype=pl.Float64, eager=True)
            criterion = SelectionCriterion.of(name, training, family, null.deviance, dispersion)
            return pl.Series(map(criterion.shown, deviances, (fit.rank for fit in self.fits)))

        if family.is_least_squares:
            columns = {"rss": deviances, "cp": values("cp", cp_variance(full, null, rows))}
            columns |= {name: values(name, 1) for name in ("aic", "bic", "adj_r2")}
        elif family.has_likelihood:
            columns = {"deviance": deviances, "aic": values("aic", 1), "bic": values("bic", 1)}
        else:
            dispersion = self.models.pearson(full) / (rows - full.rank) or 1.0
            columns = {"deviance": deviances, "qaic": values("aic", dispersion), "qbic": values("bic", dispersion)}
        terms = pl.Series([candidates.labels(terms) for terms in self.terms], dtype=pl.List(pl.String))
        return pl.DataFrame({"size": self.sizes, "terms": terms, **columns})


def _require_feasible(terms: int, most: int, width: int, rows: int) -> None:
    """Bounds tame up to 2⁴⁰ subsets, unless the rows are so few that most subsets fit well."""
    if width > MAX_COLUMNS + 1:
        raise FitwellError(
            f"The terms make {width - 1:,} columns, and BestSubset takes at most {MAX_COLUMNS}. Use {_INSTEAD}."
        )
    totals = np.cumsum([float(comb(terms, size)) for size in range(min(terms, most) + 1)])
    if totals[-1] > MAX_SUBSETS and (terms > MAX_TERMS or rows < width + 10):
        raise FitwellError(
            f"{counted(terms, 'term')} on {counted(rows, 'row')} have {totals[-1]:.1e} subsets, too many to search. "
            f"Set max_size={np.count_nonzero(totals <= MAX_SUBSETS) - 1} or less, or use {_INSTEAD}."
        )
