"""A readable model with the edits made so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.fitted.model import Model, by_class, weights
from fitwell.workflow.record import Revision
from fitwell.workflow.revision.changes import edited, table_named
from fitwell.workflow.revision.edits import MAX_EDITS, Edit
from fitwell.workflow.revision.refits import Refit
from fitwell.workflow.revision.review import WHOLE, Review

_DECIMALS = 10  # of a share; beyond them is the solver's rounding


@dataclass(frozen=True, eq=False)
class State:
    """The `fits` of a review's parts after some `edits`. It came from the state `before`, by the last of them."""

    review: Review
    fits: Mapping[str, Refit]
    before: "State | None" = None
    edits: tuple[Edit, ...] = ()
    revisions: tuple[Revision, ...] = ()

    @classmethod
    def of(cls, review: Review) -> "State":
        return cls(review, review.unrevised)

    @cached_property
    def model(self) -> Model:
        return self.review.model(self.fits)

    def mean(self) -> Floats:
        """Of the rows of the review's sample."""
        return self.model.mean(self.review.rows.frame)

    def out_of_fold(self) -> Floats:
        """The means of the review's tested rows."""
        return self.review.fold_fits(self.fits).mean(self.review.tested.frame)

    def after(self, edit: Edit) -> "State":
        if len(self.edits) == MAX_EDITS:
            raise FitwellError(f"A draft has at most {MAX_EDITS} edits. Undo some.")
        part = self.part_of(edit.table, edit.part)
        refitter = self.review.refitters[part]
        fit = edited(refitter, self.fits[part], edit)
        state = State(self.review, {**self.fits, part: fit}, self, (*self.edits, edit))
        rows = self.review.rows
        weight = weights(rows.task, rows.frame)
        old = by_class(self.mean())
        new = by_class(state.mean())
        if not np.isfinite(new).all():
            raise FitwellError(f"That would give some rows a mean that the {rows.task.family.name} family cannot have.")
        cost = refitter.cost(self.fits[part], fit)
        with np.errstate(all="ignore"):
            moved = (weight @ np.abs(new - old)).sum() / (weight @ np.abs(old)).sum()
            balance = (weight @ new).sum() / (weight @ by_class(rows.observed)).sum()
        table = table_named(fit.plan, edit.table) or table_named(self.fits[part].plan, edit.table)
        assert table is not None
        figures = (cost.value, cost.se, round(float(moved), _DECIMALS), round(float(balance), _DECIMALS))
        revision = Revision(table.name, edit.described, edit.reason, *figures, None if part == WHOLE else part)
        return replace(state, revisions=(*self.revisions, revision))

    def replayed(self, edits: Sequence[Edit]) -> tuple["State", list[Finding]]:
        """After each edit that can be made, with a finding for each that cannot."""
        state = self
        findings = []
        for number, edit in enumerate(edits, 1):
            try:
                state = state.after(edit)
            except FitwellError as error:
                message = f"Edit {number}, of `{edit.table}` ({edit.described}), does not apply. {error}"
                findings.append(Finding("edit-skipped", "warning", message, "", (edit.table,), {"edit": number}))
        return state, findings

    def part_of(self, table: str, part: str | None) -> str:
        """A table of a product is that of the one part that has it, unless the edit names a part."""
        if WHOLE in self.fits:
            if part:
                raise FitwellError(f"This study has no `{part}` model, since it was made without --claims.")
            return WHOLE
        holders = [name for name, fit in self.fits.items() if table_named(fit.plan, table)]
        if part is None and len(holders) != 1:
            which = "Both frequency and severity have" if holders else "Neither frequency nor severity has"
            raise FitwellError(f'{which} a table `{table}`. Say which is meant, as in part="frequency".')
        return part or holders[0]

    def cost(self) -> Estimate:
        """The rise in the study's cross-validated loss that all the edits make together.

        A part's optimism counts in the product by the ratio of their Fisher informations. A part's is the number of
        claims, and the product's is Σ w μ² / V(μ).
        """
        review = self.review
        if WHOLE in self.fits:
            return review.refitters[WHOLE].cost(review.unrevised[WHOLE], self.fits[WHOLE])
        gap = review.tested.gap(self.out_of_fold(), State.of(review).out_of_fold())
        optimism = sum(fit.optimism - review.unrevised[name].optimism for name, fit in self.fits.items())
        rows = review.rows
        mean = self.mean()
        information = rows.fitting_weight @ (mean**2 / rows.task.family.variance(mean)) / rows.weight.sum()
        claims = review.refitters["severity"].rows.weight.sum() * review.training.count / review.sample.count
        return Estimate(float(gap.value + optimism * information / claims), gap.se)
