"""Changes of level: one shift of every prediction, on the scale of some link."""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.links import LINKS
from fitwell.core.task import Task
from fitwell.core.words import figure, listed
from fitwell.fitted.actual_expected import MIN_MEAN, support_of

MAX_SHIFT = 14.0  # but for the identity: a factor of a million, as for new units; a bin with no events needs a bound
MAX_STEP = 1.0  # of Newton's method on those scales, which overshoots where a mean is near its bound


@dataclass(frozen=True)
class ShiftScale:
    """The link on whose scale a shift is made. With the identity, it is for one unit of exposure."""

    task: Task
    link: str

    def shifted(self, mean: Floats, exposure: Floats, shift: Floats) -> Floats:
        """`mean` has a column for each class, and `shift` too, for all the rows or for each."""
        if self.link == "identity":
            moved = mean + exposure[:, None] * shift
        elif self.link == "log":
            moved = mean * np.exp(shift)
        else:
            moved = LINKS[self.link].mean(LINKS[self.link].eta(self._possible(mean)) + shift)
        return self._possible(moved)

    def slope(self, mean: Floats, exposure: Floats) -> Floats:
        """How fast the means move with the shift."""
        if self.link == "identity":
            return exposure[:, None]
        if self.link == "log":
            return mean
        if self.link == "softmax":
            return 2 * mean * (1 - mean)  # every class steps at once, and each gains what the others lose
        return LINKS[self.link].slope(LINKS[self.link].eta(self._possible(mean)))

    def stepped(self, shift: Floats, step: Floats) -> Floats:
        if self.link == "identity":
            return shift + step
        return np.asarray(np.clip(shift + step.clip(-MAX_STEP, MAX_STEP), -MAX_SHIFT, MAX_SHIFT))

    def in_words(self, shift: Floats) -> str:
        """`shift` has a value for each class."""
        factors = [figure(factor) for factor in np.exp(shift.clip(max=MAX_SHIFT))]
        match self.link:
            case "identity":
                each = f", for each unit of `{self.task.exposure}`" if self.task.exposure else ""
                return f"add {figure(shift[0])} to every prediction{each}"
            case "log":
                return f"multiply every {'hazard' if self.task.survival else 'prediction'} by {factors[0]}"
            case "logit":
                return f"multiply the odds of every prediction by {factors[0]}"
            case "softmax":
                pairs = [f"`{name}` by {factor}" for name, factor in zip(self.task.classes, factors, strict=True)]
                return f"multiply the probability of {listed(pairs, 12, '')}, and scale each row's to add up to 1"
        return f"add {figure(shift[0])} to every prediction on the {self.link} scale"

    def _possible(self, mean: Floats) -> Floats:
        support = support_of(self.task)
        return mean if support == "real" else mean.clip(MIN_MEAN, 1 - MIN_MEAN if support == "share" else None)


def scales(task: Task) -> list[ShiftScale]:
    """The usual one first: the model's own link, where any shift on it is possible. The others are how the world may
    move whatever the model, as when prices rise, a fee is added, or a share of the events goes unreported.
    """
    if task.outputs > 1:
        return [ShiftScale(task, "softmax")]
    if task.survival:
        return [ShiftScale(task, "log")]
    own = task.family.link
    if task.family.support.is_proportion:
        links = ["logit" if own == "identity" else own, "logit", "log"]
    else:
        links = ["identity" if own == "identity" else "log", "log", "identity"]
    return [ShiftScale(task, link) for link in dict.fromkeys(links)]
