"""Saying so when the rows are too few, or too noisy, to show a change that matters."""

from dataclasses import dataclass
from math import exp, log

from fitwell.core.finding import Finding
from fitwell.core.words import figure, listed
from fitwell.deploy.monitor.results import AlarmLimits, Batch
from fitwell.deploy.monitor.sums import ErrorScale

MAX_FACTOR = 100  # rows that could not show so large a change can show none


@dataclass(frozen=True)
class Power:
    error_scale: ErrorScale
    limits: AlarmLimits
    batch: Batch

    def caveat(self) -> str:
        """For advice that rests on the lack of an alarm: the first kind of change that could have been missed."""
        blind = self._blind_spots()
        return f"But these rows could show only {next(iter(blind.values()))[1]}." if blind else ""

    def findings(self) -> list[Finding]:
        if not (blind := self._blind_spots()):
            return []
        least = listed([words for _, words in blind.values()], quote="")
        message = f"These rows cannot show every change that matters. The tests would find, 4 times in 5, only {least}."
        remedy = "Gather more rows, or take several periods together. The noise of the training rows sets a limit too."
        evidence = {name: size for name, (size, _) in blind.items()}
        return [Finding("low-power", "info", message, remedy, (), evidence)]

    def _blind_spots(self) -> dict[str, tuple[float, str]]:
        """The least changes that the rows could show, where those are more than what matters."""
        found = {}
        concept = self.batch.concept
        if concept and concept.least_level > self.limits.tolerance and "(level)" not in concept.alarms:
            words = f"a change in the level of {self._level(concept.least_level)}"
            found["least_level"] = (concept.least_level, words)
        if concept and concept.relations and concept.least_relation > self.limits.tolerance:
            words = f"a change along a column of {self._spread(concept.least_relation)}"
            found["least_relation"] = (concept.least_relation, words)
        if self.batch.columns and self.batch.least_psi > self.limits.psi:
            words = f"a column's shift with a PSI of {figure(self.batch.least_psi, 2)} or more"
            found["least_psi"] = (self.batch.least_psi, words)
        return found

    def _level(self, error: float) -> str:
        """The noise grows with the level, so a rise is taken on the log scale."""
        if self.error_scale.is_additive:
            return self._spread(error)
        return self._spread(exp(min(error, log(MAX_FACTOR + 1))) - 1)

    def _spread(self, error: float) -> str:
        if self.error_scale.is_additive:
            return f"{figure(error * self.error_scale.step, 2)} or more"
        return f"{error:,.0%} or more{' in the odds' if self.error_scale.support == 'share' else ''}"
