"""What the estimators that choose terms share."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding
from fitwell.core.one_standard_error import RULES
from fitwell.fitted.model import Model
from fitwell.learn.glm import GLM
from fitwell.learn.selection.candidates import Candidates
from fitwell.learn.training import Training


@dataclass(eq=False, repr=False)
class SelectedGLM(GLM):
    """A GLM of some of the formula's terms, whose labels are in `selected_`.

    The terms in `keep` always stay. `max_size` limits the coefficients beside the intercept. `folds`, `rule` and `seed`
    serve `criterion="cv"`.
    """

    _: KW_ONLY
    keep: tuple[str, ...] | list[str] | str = ()
    max_size: int | None = None
    folds: int = 10
    rule: str = "min"
    seed: int = 0

    _selects_terms: ClassVar[bool] = True
    _fits_thresholds: ClassVar[bool] = False

    @abstractmethod
    def _select(self, training: Training, candidates: Candidates) -> tuple[frozenset[int], list[Finding]]:
        """The places in the formula of the chosen terms, and any findings about the search."""

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        require_choice("rule", self.rule, RULES)
        if self.max_size is not None:
            require_whole("max_size", self.max_size, 0)
        candidates = Candidates.of(training, self.preparation, self.keep)
        terms, warnings = self._select(training, candidates)
        self.selected_ = candidates.labels(terms)
        model, more = super().learn(replace(training, formula=candidates.formula_of(terms)))
        return replace(model, caveat=self.caveat()), [*warnings, *more]

    def caveat(self) -> str:
        """Why the standard errors of a selected model cannot be taken at face value."""
        return (
            "The terms were selected on these same rows, so the p-values are too small, the intervals too narrow and "
            "the effects too large. fw.split_intervals gives valid ones."
        )


def require_least_squares(name: str, training: Training, alternative: str) -> None:
    family = training.task.family
    if not family.is_least_squares:
        raise FitwellError(
            f"{name} is for least squares, not the {family.name} family with the {family.link} link. Use {alternative}."
        )
