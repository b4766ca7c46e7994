"""What estimators that fit other estimators share."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from sklearn.base import clone

from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.design.formula import Formula
from fitwell.learn.estimator import CovarianceOptions, Estimator
from fitwell.learn.roles import is_same
from fitwell.learn.training import Training


@dataclass(eq=False, repr=False)
class Wrapper(Estimator):
    """An estimator whose members do the learning, and decide how a table is taken in.

    The options that all estimators share, such as the formula and the family, may be given to the wrapper or to them.
    """

    _fits_thresholds: ClassVar[bool] = True  # or else its members say so

    @abstractmethod
    def _members(self) -> list[Estimator]:
        """Unfitted copies of the wrapped estimators."""

    def _shared_options(self) -> dict[str, Any]:
        return self._members()[0]._shared_options()

    def training(self, X: Any, y: Any = None, sample_weight: Any = None) -> Training:
        return Estimator.training(replace(self, **self._shared_options()), X, y, sample_weight)

    def _parsed(self, text: str, columns: Sequence[str], reserved: Collection[str]) -> Formula:
        return self._members()[0]._parsed(text, columns, reserved)

    def _chosen_family(self) -> Family:
        return self._members()[0]._chosen_family()

    def _keeps_missing(self) -> bool:
        return all(member._keeps_missing() for member in self._members())

    def _carried(self, columns: list[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for member in self._members() for name in member._carried(columns)))

    def _covariance_options(self) -> CovarianceOptions:
        given = (member._covariance_options() for member in self._members())
        return next((options for options in given if options != CovarianceOptions()), CovarianceOptions())

    def _configured(self, estimator: Estimator) -> Estimator:
        """A copy of a wrapped estimator, with any of the shared options that were set on this one."""
        if not isinstance(estimator, Estimator):
            raise FitwellError(
                f"{type(self).__name__} wraps an estimator such as fw.GLM(...), not a {type(estimator).__name__}."
            )
        own = Estimator._shared_options(self)
        given = {name: value for name, value in own.items() if not is_same(value, getattr(Estimator, name))}
        configured: Estimator = clone(estimator).set_params(**given)
        return configured
