"""The outcomes of new rows, and those that the model does not know."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted, exact, listed
from fitwell.deploy.monitor.data import Sizes, share_test
from fitwell.deploy.monitor.results import AlarmLimits
from fitwell.design.nodes import Lookup, columns_of, evaluate
from fitwell.fitted.model import Model
from fitwell.fitted.profile import Performance, Profile
from fitwell.table.reading.levels import relabelled
from fitwell.table.reading.markers import MARKERS
from fitwell.table.values import level_counts

MIN_MISSED_ROWS = 10  # a class that is expected in so many rows is absent by chance in 1 batch of 22,000


def outcomes_of(model: Model, frame: pl.DataFrame) -> Floats:
    """The target of conformed rows. Text that is one class, but for its case and outer spaces, is that class."""
    response = model.response
    if isinstance(response, Lookup) and response.reads_text:
        (name,) = columns_of(response)
        folded = Counter(_folded(str(key)) for key in response.keys)
        classes = {_folded(str(key)): str(key) for key in response.keys if folded[_folded(str(key))] == 1}
        frame = frame.with_columns(relabelled(frame[name], lambda label: classes.get(_folded(label), label)))
    return evaluate(response, frame)


def unknown_labels(model: Model, given: pl.DataFrame, frame: pl.DataFrame, y: Floats) -> Counter[str | None]:
    """The rows of each outcome that is there but has no `y`. `given` has the target's columns before conforming."""
    response = model.response
    lost = np.isnan(y)
    if isinstance(response, Lookup) and response.reads_text:
        return level_counts(frame[columns_of(response)[0]].filter(lost).drop_nulls())
    labels = Counter[str | None]()
    if isinstance(response, Lookup):
        codes = evaluate(response.argument, frame)[lost]
        labels.update(map(exact, codes[~np.isnan(codes)].tolist()))
    for text in given.select(pl.col(pl.String)):
        words = text.filter(lost).drop_nulls().str.strip_chars()
        labels.update(
            level_counts(words.filter(~words.is_in(["", *MARKERS]) & words.cast(float, strict=False).is_null()))
        )
    return labels


@dataclass(frozen=True)
class UnknownOutcomes:
    """`labels` counts outcomes that the model does not know, `unread` those that reading could not take as numbers,
    and `known` the others: by class, if there are classes.
    """

    model: Model
    labels: Counter[str | None]
    unread: int
    known: list[int]

    @property
    def count(self) -> int:
        return self.labels.total() + self.unread

    def findings(self, profile: Profile, before: Performance, limits: AlarmLimits) -> list[Finding]:
        """A few such rows are left out. More would bias every test, so they are a new class, or else an error."""
        if not self.count:
            return []
        task = self.model.task
        rows = self.count + sum(self.known)
        usual = self._usual_shares(profile, before)
        shown = [label for label, count in self.labels.most_common(3) if count >= MIN_CELL]
        examples = f" (such as {listed(shown)})" if shown else ""
        what = "none of the model's classes" if task.classes else "not a number"
        message = (
            f"`{task.target}` is {what} in {counted(self.count, 'row')}{examples}, {self.count / rows:.1%} of all."
        )
        remedy = f"Write them as in training ({listed(task.classes)})" if task.classes else "Write them as numbers"
        remedy += ", or leave them blank."
        evidence = {"rows": self.count, "share": self.count / rows}
        if self._is_usual(profile, rows, limits):
            message += " Training had about as many in classes too rare to learn."
            return [Finding("outcomes-unknown", "info", message, "", (task.target,), evidence)]
        if self.count < min(limits.share, limits.tolerance * usual.min()) * rows:
            message += " They count only for data drift."
            return [Finding("outcomes-unknown", "warning", message, remedy, (task.target,), evidence)]
        has_lost_a_class = ((np.array(self.known) == 0) & (usual * rows >= MIN_MISSED_ROWS)).any()
        if has_lost_a_class or task.outputs == 1:
            raise FitwellError(f"{message} Without them the other outcomes would mislead. {remedy}")
        remedy = f"If they are a new class, refit with recent rows. If not: {remedy[0].lower()}{remedy[1:]}"
        return [Finding("new-class", "danger", message, remedy, (task.target,), evidence)]

    def _is_usual(self, profile: Profile, rows: int, limits: AlarmLimits) -> bool:
        """Whether the classes that a study left out explain them. As many rows as one more such class could have had
        are allowed for those that training never met.
        """
        if not profile.rare_outcomes:
            return False
        sizes = Sizes(profile.effective_rows, rows)
        usual = (profile.rare_outcomes + MIN_CELL) / (profile.rare_outcomes + profile.effective_rows)
        return share_test(usual, max(self.count / rows, usual), sizes) >= limits.alpha

    def _usual_shares(self, profile: Profile, before: Performance) -> Floats:
        """Each class's share of the reference rows."""
        if self.model.task.outputs > 1:
            return np.asarray(before.overall.actual[0] / before.overall.actual.sum())
        if not self.model.task.classes:
            return np.ones(1)
        rate = min(profile.predicted[0].mean * (profile.exposure if self.model.task.exposure else 1), 1)
        return np.array([1 - rate, rate])


def _folded(label: str) -> str:
    return label.strip().casefold()
