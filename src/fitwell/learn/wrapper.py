"""What estimators that fit other estimators share."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any

from sklearn.base import clone

from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.learn.estimator import CovarianceOptions, Estimator
from fitwell.learn.training import Training


@dataclass(eq=False, repr=False)
class Wrapper(Estimator):
    """An estimator whose `members` do the learning, and decide how a table is taken in.

    The options that all estimators share, such as the formula and the family, may be given to the wrapper or to them.
    """

    @abstractmethod
    def members(self) -> list[Estimator]:
        """Unfitted copies of the wrapped estimators."""

    def shared_options(self) -> dict[str, Any]:
        return self.members()[0].shared_options()

    def training(self, X: Any, y: Any = None, sample_weight: Any = None) -> Training:
        return Estimator.training(replace(self, **self.shared_options()), X, y, sample_weight)

    def chosen_family(self) -> Family:
        return self.members()[0].chosen_family()

    def keeps_missing(self) -> bool:
        return all(member.keeps_missing() for member in self.members())

    def carried(self, columns: list[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for member in self.members() for name in member.carried(columns)))

    def covariance_options(self) -> CovarianceOptions:
        given = (member.covariance_options() for member in self.members())
        return next((options for options in given if options != CovarianceOptions()), CovarianceOptions())

    def _configured(self, estimator: Estimator) -> Estimator:
        """A copy of a wrapped estimator, with any of the shared options that were set on this one."""
        if not isinstance(estimator, Estimator):
            raise FitwellError(
                f"{type(self).__name__} wraps an estimator such as fw.GLM(...), not a {type(estimator).__name__}."
            )
        own = Estimator.shared_options(self)
        given = {option.name: own[option.name] for option in fields(Estimator) if own[option.name] != option.default}
        configured: Estimator = clone(estimator).set_params(**given)
        return configured
