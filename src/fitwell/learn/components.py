"""Least squares on a few components of the predictors."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding
from fitwell.core.one_standard_error import RULES
from fitwell.core.words import counted, figure
from fitwell.design.terms import Design
from fitwell.engine.directions import least_squares_directions, principal_directions
from fitwell.engine.problem import Problem, require_squarable
from fitwell.fitted.coefficients import coefficient_table
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.summary import Summary
from fitwell.learn.estimator import Estimator
from fitwell.learn.inference.rows import linear_of
from fitwell.learn.selection.selected import require_least_squares
from fitwell.learn.sizes import LossCurve, ModelSequence
from fitwell.learn.training import Training

MAX_SIDE = 5000  # of the square that is decomposed, which then takes 200 MB
MAX_CELLS = 10**8  # of a wide table, which is held whole: 800 MB


@dataclass(frozen=True)
class _Standard:
    """Centred, scaled and weighted columns Z and target y. `matrix` is Z'Z or, if Z is `wide`, Z itself."""

    matrix: Floats
    wide: bool
    cross: Floats
    squares: float
    centre: Floats
    scale: Floats
    level: float

    @classmethod
    def of(cls, training: Training, design: Design, scaled: bool) -> "_Standard":
        rows = training.count
        width = design.layout.width
        wide = width > rows
        if min(rows, width) > MAX_SIDE or (wide and rows * width > MAX_CELLS):
            raise FitwellError(
                f"{counted(width - 1, 'column')} on {counted(rows, 'row')} are too many: the smaller number may be "
                f"{MAX_SIDE:,}, and a wide table may have {MAX_CELLS:,} cells. Use fw.ElasticNet."
            )
        if wide:
            return cls._from_rows(design.encode(training.frame()), scaled)
        problem = Problem.of(training.blocks(design), keep=False)
        head = problem.blocks.first()
        guess = float(np.median(head.y - head.offset))
        sums = problem.sums(training.task.family, np.eye(1, width)[0] * guess)
        require_squarable(sums.gram)
        mean = sums.gram[0, 1:] / sums.gram[0, 0]
        rise = sums.gradient[0] / sums.gram[0, 0]
        gram = sums.gram[1:, 1:] - np.outer(mean, sums.gram[0, 1:])
        scale = _scale(np.diag(gram), np.diag(sums.gram)[1:], scaled)
        cross = (sums.gradient[1:] - mean * sums.gradient[0]) * scale
        squares = sums.deviance - rise * sums.gradient[0]
        return cls(gram * scale * scale[:, None], False, cross, squares, mean + problem.shift[1:], scale, guess + rise)

    @classmethod
    def _from_rows(cls, block: Block, scaled: bool) -> "_Standard":
        x = block.dense()[:, 1:]
        y = block.y - block.offset
        root = np.sqrt(block.weight)
        first = x[0].copy()
        level = float(np.average(y, weights=block.weight))
        x -= first  # so that a constant column is exactly 0
        mean = block.weight @ x / block.weight.sum()
        y = (y - level) * root
        x -= mean
        x *= root[:, None]
        squares = np.einsum("ij,ij->j", x, x)
        x *= (scale := _scale(squares, squares, scaled))
        return cls(x, True, y @ x, float(y @ y), first + mean, scale, level)

    @property
    def trace(self) -> float:
        return float(np.einsum("ij,ij->", self.matrix, self.matrix) if self.wide else np.trace(self.matrix))

    def times(self, vectors: Floats) -> Floats:
        """Z'Z times."""
        return self.matrix.T @ (self.matrix @ vectors) if self.wide else self.matrix @ vectors

    def coefficients(self, directions: Floats) -> Floats:
        """On the design's own columns, a row for each number of directions from 0. Their scores are orthonormal."""
        slopes = np.cumsum(np.c_[np.zeros(len(self.cross)), directions * (self.cross @ directions)], axis=1).T
        slopes *= self.scale
        return np.asarray(np.c_[self.level - slopes @ self.centre, slopes])


def _scale(squares: Floats, uncentred: Floats, scaled: bool) -> Floats:
    """What each centred column is multiplied by, which is 0 if it is constant."""
    varies = squares > 1e-12 * uncentred
    return np.asarray(varies / np.sqrt(np.where(varies & scaled, squares, 1)))


@dataclass(eq=False, repr=False)
class _ComponentRegression(Estimator):
    """Without `components`, cross-validation chooses up to `max_components`, and learns them again in each fold.

    Columns, dummies included, are centred and, if `scale`, given one variance.
    """

    _: KW_ONLY
    components: int | None = None
    max_components: int = 50
    scale: bool = True
    folds: int = 10
    rule: str = "min"
    seed: int = 0

    @abstractmethod
    def _directions(self, standard: _Standard, most: int) -> Floats:
        """R, with a column for each component, such that the scores ZR are orthonormal."""

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        most = self._most(training)
        design, standard, directions = self._fit(training, most)
        count = directions.shape[1]
        findings = []
        self.cv_ = None
        if self.components is None:

            def build(train: Training) -> ModelSequence:
                own, scaled, found = self._fit(train, count)
                return ModelSequence(own, scaled.coefficients(found))

            curve = LossCurve.of(build, training, training.task.family, count + 1, self.folds, self.seed)
            self.cv_ = pl.DataFrame({"components": range(count + 1), **curve.columns})
            count = curve.choose(self.rule)
            if count == most < min(len(standard.cross), training.count - 1):
                message = f"Cross-validation chose {counted(most, 'component')}, the most that it tried."
                findings.append(Finding("size-capped", "warning", message, "Raise `max_components`."))
        elif count < most:
            message = f"{counted(most, 'component')} were asked for, but {count:,} give the full least-squares fit."
            findings.append(Finding("fewer-components", "warning", message, f"Only {count:,} are used."))
        self.components_ = count
        self.rows_ = training.count
        self.explained_ = pl.DataFrame(
            {
                "components": np.arange(1, directions.shape[1] + 1),
                "predictors": np.cumsum(np.square(standard.times(directions)).sum(axis=0)) / (standard.trace or 1),
                "target": np.cumsum(np.square(standard.cross @ directions)) / (standard.squares or 1),
            }
        )
        return training.model(Linear(design, standard.coefficients(directions)[count])), findings

    def coefficients(self) -> pl.DataFrame:
        """On the predictors' own scales. They are shrunk, so they have no standard errors or p-values."""
        return coefficient_table(linear_of(self.model))

    def statistics(self) -> dict[str, float]:
        """`r2` is that of the rows fitted. `cv_loss` was the best of a search, and so is a little optimistic."""
        shares = [0.0, *self.explained()["target"]]
        values = {"n": self.rows_, "components": self.components_, "r2": shares[self.components_]}
        if self.cv_ is not None:
            values |= {f"cv_{name}": self.cv_[name][self.components_] for name in ("loss", "se")}
        return values

    def summary(self) -> Summary:
        """The number of components and the fit, as text."""
        values = self.statistics()
        table = self.coefficients()
        width = max(map(len, table["term"]))
        lines = [
            f"{type(self).__name__} for {self.model.task.target}: {counted(self.components_, 'component')} on "
            f"{counted(self.rows_, 'row')}, with R-squared {values['r2']:.4f}",
            "",
            *(f"{term:<{width}}  {figure(value, 5):>14}" for term, value in table.select("term", "estimate").rows()),
            "",
            "The estimates are shrunk, so they have no valid standard errors or p-values.",
            *map(str, self.findings_),
        ]
        return Summary("\n".join(lines))

    def explained(self) -> pl.DataFrame:
        """The share of the variance of the `predictors` and of the `target` that so many `components` hold."""
        self._require_fitted()
        return self.explained_

    def cv(self) -> pl.DataFrame:
        """The cross-validated `loss`, with its `se`, for each number of `components`, and which was `chosen`."""
        self._require_fitted()
        if self.cv_ is None:
            raise FitwellError("`components` was given, so nothing was cross-validated. Leave it out to get a curve.")
        return self.cv_.with_columns(chosen=pl.col("components") == self.components_)

    def _most(self, training: Training) -> int:
        require_least_squares(type(self).__name__, training, "fw.ElasticNet")
        require_choice("rule", self.rule, RULES)
        if not training.formula.intercept:
            raise FitwellError(f"{type(self).__name__} centres its columns, so it needs an intercept. Add one.")
        name = "max_components" if self.components is None else "components"
        require_whole(name, getattr(self, name), 0)
        return int(getattr(self, name))

    def _fit(self, training: Training, most: int) -> tuple[Design, _Standard, Floats]:
        design = training.design(self.preparation)
        standard = _Standard.of(training, design, self.scale)
        return design, standard, self._directions(standard, min(most, len(standard.cross), training.count - 1))


class PCR(_ComponentRegression):
    """Principal components regression: least squares on the directions in which the predictors vary most.

    Parameters
    ----------
    components
        How many. By default cross-validation chooses, and learns them again in each fold.
    max_components
        The most that it tries.
    scale
        Whether to give the columns, dummies included, one variance. They are always centred.
    folds, rule, seed
        Of that cross-validation. The rule is "min", or "1se" for the fewest within a standard error of the best.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`, but only for least squares.

    Examples
    --------
    >>> fw.PCR("premium ~ age + bonus + power + region").fit(policies).cv()
    """

    def _directions(self, standard: _Standard, most: int) -> Floats:
        z = standard.matrix
        values, vectors = principal_directions(z @ z.T if standard.wide else z, most)
        return z.T @ vectors / values if standard.wide else vectors / np.sqrt(values)


class PLS(_ComponentRegression):
    """Partial least squares: least squares on the directions that have the most covariance with the target.

    Parameters
    ----------
    components, max_components, scale, folds, rule, seed
        As for `PCR`.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`, but only for least squares.

    Examples
    --------
    >>> fw.PLS("premium ~ age + bonus + power + region", components=3).fit(policies).predict(held_out)
    """

    def _directions(self, standard: _Standard, most: int) -> Floats:
        return least_squares_directions(standard.times, standard.cross, standard.trace, most)
