"""Score tests of columns that a GLM lacks, which need no refit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.special import chdtrc

from fitwell.assess.checks.subject import ALPHA, Subject
from fitwell.core.arrays import Floats
from fitwell.learn.inference.information import Information
from fitwell.table.source import rows_of
from fitwell.table.values import numbers

_BATCH = 16  # candidates in one product with the model's columns
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Addition:
    """`gain` is about how far the deviance would fall, beyond what noise gives."""

    columns: tuple[str, ...]
    gain: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Additions:
    """With Z̃ the part of W^½ Z that the model's columns leave, and r the Pearson residuals, the score is U = Z̃'r.

    Its variance is φ Z̃'Z̃ if the family is right, and Σ r² z̃z̃' (summed within groups) if it is not. The first is too
    small where the variance is unequal, and the second where events are few, so a test takes the larger p-value.
    """

    subject: Subject

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """W^½, an orthonormal basis of W^½ X as rows, and the residuals without their part in it."""
        frame = self.subject.sample.frame
        information = Information.of(self.subject.family, self.subject.glm.linear, rows_of(frame))
        x = information.matrix(frame)
        _, score, weight = information.working(x)
        root = np.sqrt(np.maximum(weight, 1e-30 * weight.max()))
        basis = (np.concatenate([q for _, q in information.whitened(x)]) * root[:, None]).T
        residual = score / root
        return root, basis, residual - (basis @ residual) @ basis

    def worthwhile(self, candidates: Iterable[tuple[tuple[str, ...], Floats]]) -> tuple[list[Addition], int]:
        """The candidates whose gain is both large and beyond chance, best first, and how many were tested.

        A candidate is the names behind it and its columns, as rows. P-values are multiplied by the number tested.
        """
        tested = list(self._tested(iter(candidates)))
        found = [Addition(one.columns, one.gain, one.p_value * len(tested)) for one in tested]
        found = [one for one in found if one.p_value < ALPHA and one.gain >= self.subject.least_gain]
        return sorted(found, key=lambda one: -one.gain), len(tested)

    def _tested(self, candidates: Iterator[tuple[tuple[str, ...], Floats]]) -> Iterator[Addition]:
        root, basis, residual = self._parts
        dispersion = float(residual @ residual) / max(len(residual) - len(basis), 1)
        while batch := list(islice(candidates, _BATCH)):
            stacked = np.concatenate([z for _, z in batch]) * root
            ends = np.cumsum([len(z) for _, z in batch])[:-1]
            parts = zip(batch, np.split(stacked, ends), np.split(stacked @ basis.T, ends), strict=True)
            for (names, _), z, shared in parts:
                gram = z @ z.T
                values, vectors = np.linalg.eigh(gram - shared @ shared.T)
                if not (new := values > _ROUNDING * np.trace(gram)).any():
                    continue
                whiten = (vectors[:, new] / np.sqrt(values[new])).T
                score = whiten @ (z @ residual)
                fall, df = float(score @ score), len(score)
                p = float(chdtrc(df, fall / dispersion))
                if p < ALPHA and fall >= self.subject.least_gain:
                    p = max(p, self._robust(score, whiten @ (z - shared @ basis) * residual))
                yield Addition(names, fall - df * dispersion, p)

    def _robust(self, score: Floats, parts: Floats) -> float:
        if (cluster := self.subject.sample.cluster) is not None:
            parts = np.array([np.bincount(cluster, part) for part in parts])
        return float(chdtrc(len(score), score @ np.linalg.pinv(parts @ parts.T, hermitian=True) @ score))

    def standardised(self, name: str) -> Floats:
        """A column of numbers in the sample, about its median, which also stands for what is missing."""
        values = numbers(self.subject.sample.frame[name])
        if np.isnan(values).all():
            return np.zeros(len(values))
        values = np.nan_to_num(values - np.nanmedian(values))
        return values / (values.std() or 1)


def bends(values: Floats) -> Floats:
    """A line that may bend at the quartiles, and at the mean, which lies further out in a skewed column."""
    knots = np.unique([*np.quantile(values, [0.25, 0.5, 0.75]), values.mean()])
    return np.vstack([values, np.maximum(values - knots[:, None], 0)])
