"""What is predicted, and the roles of the other columns."""

from dataclasses import dataclass

from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, Multinomial


@dataclass(frozen=True)
class Task:
    """Declared once, and honoured by every fit, fold, metric and export.

    `target` is the left side of the formula. `classes` holds the labels of a class target; of two, the event is last.

    With `rate_weighted`, an amount is fitted and scored as a rate whose weight is its exposure. That is the variance of
    a sum over the exposure. Without it, the exposure is only an offset, as in R.
    """

    target: str
    family: Family
    exposure: str | None = None
    offset: str | None = None
    weights: str | None = None
    group: str | None = None
    time: str | None = None
    classes: tuple[str, ...] = ()
    rate_weighted: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.family, Multinomial) and (self.exposure or self.offset):
            raise FitwellError("A target of more than two classes takes no exposure or offset. Use weights instead.")
        if self.exposure and self.family.link not in ("log", "cloglog"):
            raise FitwellError(
                f"The exposure `{self.exposure}` multiplies the mean, which needs the log link (or cloglog for a "
                f"yes/no target), not {self.family.link}. Change the link, or model the rate with "
                f"`{self.exposure}` as weights."
            )

    @property
    def weights_count_rows(self) -> bool:
        """Whether a weight is how many rows a row stands for, and so leaves its distribution alone. That is so for
        classes, and in the likelihood from which a negative binomial's θ comes. Other weights are precisions.
        """
        return bool(self.classes) or self.family.name == "negative_binomial"

    @property
    def exposure_power(self) -> float:
        """The power of the exposure e that multiplies a row's weight. For the variance μ^p, a rate's deviance is
        e × d(y / e, μ / e) = e^(p - 1) × d(y, μ).
        """
        return getattr(self.family, "power", 1.0) - 1 if self.rate_weighted and self.exposure else 0.0

    @property
    def roles(self) -> dict[str, str]:
        """The declared columns, by role."""
        names = {role: getattr(self, role) for role in ("exposure", "offset", "weights", "group", "time")}
        return {role: name for role, name in names.items() if name is not None}

    @property
    def is_multiclass(self) -> bool:
        return isinstance(self.family, Multinomial)

    @property
    def loss_name(self) -> str:
        if self.family.has_classes:
            return "log loss"
        return "mean squared error" if self.family.name == "gaussian" else "mean deviance"
