"""Score tests of columns that a regression lacks, which need no refit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import chdtrc

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel
from fitwell.core.arrays import Floats
from fitwell.engine.working import working
from fitwell.learn.inference.information import Information
from fitwell.learn.penalised.gam import GAM
from fitwell.table.source import rows_of
from fitwell.table.values import numbers

_BATCH = 16  # candidates in one product with the model's columns
_ROUNDING = 1e-9  # of the added columns' sum of squares; a direction with less is already in the model


@dataclass(frozen=True)
class ScoreTest:
    """`gain` is about how far the deviance would fall, beyond what noise gives."""

    columns: tuple[str, ...]
    gain: float
    p_value: float


@dataclass(frozen=True, eq=False)
class ScoreTests:
    """With Z̃ the part of W^½ Z that the model's columns leave, and r the Pearson residuals, the score is U = Z̃'r.

    Its variance is φ Z̃'Z̃ if the family is right, and Σ r² z̃z̃' (summed within groups) if it is not. The first is too
    small where the variance is unequal, and the second where events are few, so a test takes the larger p-value.
    """

    checked: CheckedModel
    root: Floats  # W^½
    residual: Floats
    dispersion: float
    projected: Callable[[Floats], Floats]  # the part of each row of a matrix that the model's columns would fit

    @staticmethod
    def of(checked: CheckedModel) -> "ScoreTests":
        return _of_gam(checked) if isinstance(checked.estimator, GAM) else _of_glm(checked)

    def worthwhile(self, candidates: Iterable[tuple[tuple[str, ...], Floats]]) -> tuple[list[ScoreTest], int]:
        """The candidates whose gain is both large and beyond chance, best first, and how many were tested.

        A candidate is the names behind it and its columns, as rows. P-values are multiplied by the number tested.
        """
        tested = list(self._tested(iter(candidates)))
        found = [ScoreTest(one.columns, one.gain, one.p_value * len(tested)) for one in tested]
        found = [one for one in found if one.p_value < ALPHA and one.gain >= self.checked.least_gain]
        return sorted(found, key=lambda one: -one.gain), len(tested)

    def _tested(self, candidates: Iterator[tuple[tuple[str, ...], Floats]]) -> Iterator[ScoreTest]:
        residual = self.residual
        dispersion = self.dispersion
        while batch := list(islice(candidates, _BATCH)):
            stacked = np.concatenate([z for _, z in batch]) * self.root
            ends = np.cumsum([len(z) for _, z in batch])[:-1]
            parts = zip(batch, np.split(stacked, ends), np.split(stacked - self.projected(stacked), ends), strict=True)
            for (names, _), z, left in parts:
                values, vectors = np.linalg.eigh(z @ left.T)
                if not (new := values > _ROUNDING * np.vdot(z, z)).any():
                    continue
                whiten = (vectors[:, new] / np.sqrt(values[new])).T
                score = whiten @ (z @ residual)
                fall = float(score @ score)
                df = len(score)
                p = float(chdtrc(df, fall / dispersion))
                if p < ALPHA and fall >= self.checked.least_gain:
                    p = max(p, self._robust(score, whiten @ left * residual))
                yield ScoreTest(names, fall - df * dispersion, p)

    def _robust(self, score: Floats, parts: Floats) -> float:
        if (cluster := self.checked.sample.cluster) is not None:
            parts = np.array([np.bincount(cluster, part) for part in parts])
        return float(chdtrc(len(score), score @ np.linalg.pinv(parts @ parts.T, hermitian=True) @ score))

    def standardised(self, name: str) -> Floats:
        """A column of numbers in the sample, about its median, which also stands for what is missing."""
        values = numbers(self.checked.sample.frame[name])
        if np.isnan(values).all():
            return np.zeros(len(values))
        values = np.nan_to_num(values - np.nanmedian(values))
        return values / (values.std() or 1)


def _of_glm(checked: CheckedModel) -> ScoreTests:
    frame = checked.sample.frame
    information = Information.of(checked.family, checked.glm.linear, rows_of(frame))
    x = information.matrix(frame)
    _, score, weight = information.working(x)
    root = np.sqrt(np.maximum(weight, 1e-30 * weight.max()))
    basis = (np.concatenate([q for _, q in information.whitened(x)]) * root[:, None]).T  # orthonormal, of W^½ X
    residual = score / root
    residual -= (basis @ residual) @ basis
    dispersion = float(residual @ residual) / max(len(residual) - len(basis), 1)
    return ScoreTests(checked, root, residual, dispersion, lambda z: z @ basis.T @ basis)


def _of_gam(checked: CheckedModel) -> ScoreTests:
    """The penalised fit takes the projection's place, which makes these the score tests of a mixed model.

    The residuals are those without any constraint, whose cost is no sign of a missing column.
    """
    fitted = checked.sample_gam.fitted_
    x = fitted.design.encode(checked.sample.frame, fitted.shift)
    _, score, weight = working(fitted.family, x.y, x.weight, x.times(fitted.fit.beta) + x.offset)
    root = np.sqrt(np.maximum(weight, 1e-30 * weight.max()))
    residual = score / root - root * x.times(fitted.posterior.beta - fitted.fit.beta)

    def projected(z: Floats) -> Floats:
        return np.array([root * x.times(fitted.posterior.factors.solve(x.transposed_times(root * row))) for row in z])

    # Small groups take more from Pearson's χ² than their degrees of freedom say.
    pearson = float(residual @ residual) / max(len(root) - fitted.posterior.freedom.sum(), 1)
    return ScoreTests(checked, root, residual, max(pearson, fitted.posterior.dispersion), projected)


def hinge_basis(values: Floats) -> Floats:
    """A line that may bend at the quartiles, and at the mean, which lies further out in a skewed column."""
    knots = np.unique([*np.quantile(values, [0.25, 0.5, 0.75]), values.mean()])
    return np.vstack([values, np.maximum(values - knots[:, None], 0)])
