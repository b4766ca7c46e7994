"""What is predicted, and the roles of the other columns."""

from dataclasses import dataclass, replace

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.claims import Claims
from fitwell.core.errors import FitwellError
from fitwell.core.families import StoredFamily
from fitwell.core.families.family import WeightKind
from fitwell.core.survival import Survival


@dataclass(frozen=True)
class Task:
    """Declared once, and honoured by every fit, fold, metric and export.

    `target` is the left side of the formula. `classes` holds the labels of a class target; of two, the event is last.

    With `rate_weighted`, an amount is fitted and scored as a rate whose weight is its exposure. That is the variance of
    a sum over the exposure. Without it, the exposure is only an offset, as in R.

    `weight_kind` says what a weight means. A precision divides the variance of the row's target, as the trials of a
    proportion and the units of a rate do. A frequency is how many rows the row stands for, and leaves its distribution
    alone. The coefficients are the same under both. Classes have frequencies, and numbers one of the family's
    `weight_kinds`: any other is replaced by the first of those.
    """

    target: str
    family: StoredFamily
    exposure: str | None = None
    offset: str | None = None
    weights: str | None = None
    group: str | None = None
    time: str | None = None
    classes: tuple[str, ...] = ()
    rate_weighted: bool = False
    weight_kind: WeightKind = "precision"
    claims: Claims | None = None  # if the target is the total of some claims
    survival: Survival | None = None  # if the target says whether a duration ended in an event

    def __post_init__(self) -> None:
        if not self.family.takes_offset and (self.exposure or self.offset):
            raise FitwellError("A target of more than two classes takes no exposure or offset. Use weights instead.")
        if self.exposure and not self.family.link_function.takes_exposure:
            raise FitwellError(
                f"The exposure `{self.exposure}` multiplies the mean, which needs the log link (or cloglog for a "
                f"yes/no target), not {self.family.link}. Change the link, or model the rate with "
                f"`{self.exposure}` as weights."
            )
        if self.weight_kind not in self.weight_kinds:
            object.__setattr__(self, "weight_kind", self.weight_kinds[0])

    @property
    def weight_kinds(self) -> tuple[WeightKind, ...]:
        """What the weights could mean."""
        return ("frequency",) if self.classes else self.family.weight_kinds

    @property
    def weights_count_rows(self) -> bool:
        return self.weight_kind == "frequency"

    @property
    def exposure_power(self) -> float:
        """The power of the exposure e that multiplies a row's weight. For the variance μ^p, a rate's deviance is
        e × d(y / e, μ / e) = e^(p - 1) × d(y, μ).
        """
        power = self.family.variance_power
        return power - 1 if self.rate_weighted and self.exposure and power is not None else 0.0

    def precision(self, weight: Floats, exposure: Floats) -> Floats:
        """The w in the variance φ V(μ) / w of each row's own target."""
        precision = np.ones_like(weight) if self.weights_count_rows else weight
        with np.errstate(divide="ignore", invalid="ignore"):
            return precision * exposure**self.exposure_power if self.exposure_power else precision

    def variance_weight(self, weight: Floats, exposure: Floats) -> Floats:
        """The variance of each row's weight times its target, over φ V(μ). It is 0 for a row that adds nothing."""
        precision = self.precision(weight, exposure)
        return np.asarray(np.divide(weight**2, precision, out=np.zeros(len(weight)), where=precision > 0))

    @property
    def outcome(self) -> str:
        """The target as the user named it, which for a time to an event is the duration."""
        return self.survival.duration if self.survival else self.target

    @property
    def roles(self) -> dict[str, str]:
        """The declared columns, by role."""
        names = {role: getattr(self, role) for role in ("exposure", "offset", "weights", "group", "time")}
        return {role: name for role, name in names.items() if name is not None}

    @property
    def linear_predictors(self) -> int:
        """How many values of η a row has. If more than one, they are columns."""
        return self.family.linear_predictors(len(self.classes))

    @property
    def free_predictors(self) -> int:
        """How many of those have coefficients to estimate."""
        return self.family.free_predictors(len(self.classes))

    def coefficient_count(self, columns: int) -> int:
        """How many coefficients a linear model of so many columns estimates."""
        return self.family.coefficient_count(columns, len(self.classes))

    @property
    def outputs(self) -> int:
        """How many means a row has. If more than one, they are columns, with the probability of each class."""
        return self.family.outputs(len(self.classes))

    @property
    def unordered(self) -> "Task":
        """With any order of its classes ignored."""
        return replace(self, family=self.family.unordered)

    @property
    def loss_name(self) -> str:
        return self.family.loss_name
