"""Revising a study's readable model by hand."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from fitwell.api.saved import Study
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, announce
from fitwell.core.outputs import written_whole
from fitwell.core.words import counted
from fitwell.fitted.model import Model
from fitwell.fitted.rating import Rating
from fitwell.fitted.survival import at_horizon
from fitwell.workflow.folder import EDITS, Folder
from fitwell.workflow.record import Revision
from fitwell.workflow.revision.draft import State
from fitwell.workflow.revision.edits import as_toml, edit_of, read_edits
from fitwell.workflow.revision.inspection import FitInspection, Inspection
from fitwell.workflow.revision.review import WHOLE, Review
from fitwell.workflow.revision.saving import save_revision


@dataclass(frozen=True, eq=False, repr=False)
class Draft(Result):
    """A study's readable model with some edits, fitted to the training rows. Each edit gives a new draft.

    `fw.revise` gives the first, and `edit` lists the possible changes.

    Attributes
    ----------
    findings
        They name any replayed edits that did not apply.

    Examples
    --------
    >>> draft = fw.revise("motor", "policies.csv")
    >>> draft.edit("age", bands=[25, 30, 50, 70], reason="As filed").history()
    """

    state: State
    findings: tuple[Finding, ...] = ()

    _internal = ("state",)

    def edit(self, table: str, *, reason: str = "", **changes: Any) -> "Draft":
        """Change one table, keep the bands and groups of the others, and estimate all their effects again.

        Parameters
        ----------
        table : str
            Its name, such as "age" or "age:sex".
        reason : str
            Why, for the record. It must be given.
        **changes
            Any of these, which are made in this order. With frequency and severity, `part` says whose table it is,
            unless only one of them has it.

            - `add=True` gives a table to a variable or an interaction.
            - `bands=[25, 30]` sets the breaks between bands, and `points=[18, 30, 70]` the points of a curve: up to
              500 numbers or dates. In an interaction of two numbers, name them, as in `bands={"age": [25]}`.
            - `groups=[["A", "B"], ["C"]]` makes these groups, and one of all other levels. Or `merge=[["A", "B"]]`
              joins levels or lines, or `split=["C"]` gives levels their own. A place takes zones and postcodes.
            - `monotone` is "increasing", "decreasing" or "none". It holds in the variable's interactions too.
            - `smooth=0.5` takes away that share of a curve's degrees of freedom beyond a straight line, and
              `straight=True` all of them.
            - `base="30 to 49"` names the line whose relativity is 1. No prediction changes.
            - `set={"diesel": 1.05}` holds a line at that relativity, odds ratio or effect, until the table gets new
              lines. A level gets a line of its own. A cell of an interaction is named as "diesel; 80+".
            - `round=2` holds the whole table to so many decimals, and `freeze=True` as it stands.
            - `drop=True` removes the table, and goes with no other change.

            An interaction takes no `groups`, `merge`, `split`, `monotone` or `base`, and a model of more than two
            unordered classes no `set` or `monotone`. A draft takes 500 edits.

        Returns
        -------
        Draft
            The new draft. This one is unchanged.

        Examples
        --------
        >>> draft.edit("fuel", set={"diesel": 1.05}, reason="Diesel cars now drive less")
        """
        return Draft(self.state.after(edit_of({"table": table, "reason": reason, **changes})), self.findings)

    def undo(self) -> "Draft":
        """The draft before the last edit."""
        if self.state.before is None:
            raise FitwellError("The draft has no edit to undo.")
        return Draft(self.state.before, self.findings)

    def replay(self, path: str | PathLike[str]) -> "Draft":
        """The draft after the edits of a TOML file. One that does not apply is left out, with a warning."""
        state, findings = self.state.replayed(read_edits(Path(path)))
        announce(findings)
        return Draft(state, (*self.findings, *findings))

    def write(self, path: str | PathLike[str]) -> None:
        """Write the edits as TOML, which `replay` and `fitwell revise` read."""
        with written_whole(Path(path)) as file:
            file.write(as_toml(self.state.edits).encode())

    def history(self) -> pl.DataFrame:
        """A row for each edit: its `table`, `change` and `reason`, its `cost` in cross-validated loss with a paired
        `std_error`, the mean share by which predictions `moved`, and the `balance` of predicted over actual.
        """
        schema = {field.name: pl.Float64 if field.type is float else pl.String for field in fields(Revision)}
        history = pl.DataFrame([asdict(revision) for revision in self.state.revisions], schema)
        return history if self._has_parts else history.drop("part")

    def suggestions(self, part: str | None = None) -> pl.DataFrame:
        """The variables that have no table and the likeliest interactions, by the `gain` in loss that each would give.

        `evidence` is twice the log of the Bayes factor, before any allowance for the number of candidates. With
        frequency and severity, `part` names one; by default "frequency".
        """
        return self._part(part).additions()

    def misfit(self, part: str | None = None) -> pl.DataFrame:
        """For each `factor`, used or not, the largest gap between actual and expected in its fine bands, as a normal
        score `z`. `differs` marks those that are beyond noise. The worst comes first.
        """
        return self._part(part).misfit().sort("z", descending=True)

    def actual_expected(
        self, factor: str, *, by: str | None = None, part: str | None = None, outcome: str | None = None
    ) -> pl.DataFrame:
        """The training rows' actual and expected rates along one factor, in bands that are finer than its table's.

        Parameters
        ----------
        factor : str
            A variable that the model may use, with or without a table.
        by : str, optional
            The study's period or another factor, whose parts are then given apart, in the column `by`.
        part : {"frequency", "severity"}, optional
            If the model is their product; by default "frequency".
        outcome : str, optional
            With more than two classes, the one whose share is meant; by default the first.

        Returns
        -------
        polars.DataFrame
            A row for each band, with the columns of `fw.actual_expected`.

        Examples
        --------
        ``draft.actual_expected("age", by="year")``
        """
        inspected = self._part(part)
        bands = inspected.variables.fine(factor, is_split=by is not None).bands
        column = inspected.column(outcome)
        if by is None:
            return inspected.experience(factor, bands, column).table()
        parts = pl.concat(own.table() for _, own in inspected.split(bands, by, column))
        return parts.with_columns(by=pl.col("factor"), factor=pl.lit(factor))

    def moves(self) -> pl.DataFrame:
        """The training rows, counted by how far their predictions have moved from those of `readable`."""
        return self._inspection.movement().bands

    @cached_property
    def _inspection(self) -> Inspection:
        return Inspection.of(self.state)

    def _part(self, part: str | None) -> FitInspection:
        default = "frequency" if self._has_parts else None
        name = self.state.part_of("", part or default)
        if name not in self.state.fits:
            raise FitwellError(f'`part` is "frequency" or "severity", not {part!r}.')
        return self._inspection.parts[name]

    @property
    def model(self) -> Model:
        """The draft as a frozen model, which scores and exports like any other."""
        return at_horizon(self.state.model)

    @property
    def rating(self) -> Rating:
        """Its rating tables."""
        return self._inspection.rating

    def save(self, progress: Callable[[str], None] | None = None) -> Study:
        """Add a run to the study, in which this draft is the chosen model, `revised`, beside the last run's models.

        `progress` is called with each step as it begins.
        """
        from fitwell.report.study import study_report

        if not self.state.edits:
            raise FitwellError("The draft has no edit, so it is the study's `readable` as it stands.")
        record = save_revision(self.state, self.findings, study_report, progress or (lambda step: None))
        return Study(self.state.review.folder.path, record)

    @property
    def _has_parts(self) -> bool:
        """Whether the model is frequency times severity, rather than one set of tables."""
        return WHOLE not in self.state.fits

    def _view(self) -> View:
        review = self.state.review
        edits = counted(len(self.state.edits), "edit")
        title = f"Draft of `readable` in {review.folder.path}, run {review.record.run}, with {edits}"
        return [title, self.history()] if self.state.edits else [title]


def revise(study: str | PathLike[str] | Study, data: Any, *, losses: Any = None, fresh: bool = False) -> Draft:
    """Open a study's readable model to be changed by hand. Only the training rows are used.

    Parameters
    ----------
    study : Study or path
        A study, or its folder.
    data : table or path
        The table that was studied, whole.
    losses : table or path, optional
        The claims, if the study had them in a table of their own.
    fresh : bool, default=False
        Start from `readable`, without the edits of the latest run.

    Returns
    -------
    Draft

    Examples
    --------
    >>> fw.revise("motor", "policies.csv").edit("age", bands=[25, 30, 50, 70], reason="As filed").save()
    """
    folder = Folder(study.path if isinstance(study, Study) else Path(study))
    review = Review.of(folder, data, losses)
    draft = Draft(State.of(review))
    if fresh or not review.record.revisions:
        return draft
    return draft.replay(folder.run(review.record.run) / EDITS)
