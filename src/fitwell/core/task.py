"""What is predicted, and the roles of the other columns."""

from dataclasses import dataclass

from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, Multinomial


@dataclass(frozen=True)
class Task:
    """Declared once, and honoured by every fit, fold, metric and export.

    `target` is the left side of the formula. `classes` holds the labels of a class target; of two, the event is last.
    """

    target: str
    family: Family
    exposure: str | None = None
    offset: str | None = None
    weights: str | None = None
    group: str | None = None
    time: str | None = None
    classes: tuple[str, ...] = ()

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
