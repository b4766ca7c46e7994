"""The edits of a draft, with undo and redo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fitwell.core.errors import FitwellError
from fitwell.workflow.revision.draft import State
from fitwell.workflow.revision.edits import Edit, edit_of

NO_REASON = "(no reason yet)"  # an edit is tried first and explained afterwards, but must be before it is saved


@dataclass(frozen=True, eq=False)
class HistoryEntry:
    """An edit, and the state after it. One that has a `problem`, as after a new study, left the state as it was."""

    edit: Edit
    state: State
    problem: str = ""


@dataclass(frozen=True, eq=False)
class History:
    """The last of the edits that were `undone` is the next to be redone."""

    start: State
    entries: tuple[HistoryEntry, ...] = ()
    undone: tuple[Edit, ...] = ()

    @property
    def state(self) -> State:
        return self.entries[-1].state if self.entries else self.start

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(entry.edit for entry in self.entries)

    def after(self, edit: Edit) -> "History":
        return History(self.start, (*self.entries, HistoryEntry(edit, self.state.after(edit))))

    def replayed(self, edits: Sequence[Edit]) -> "History":
        """An edit that does not apply is kept, with its problem."""
        history = self
        for edit in edits:
            try:
                history = history.after(edit)
            except FitwellError as error:
                history = History(self.start, (*history.entries, HistoryEntry(edit, history.state, str(error))))
        return history

    def without(self, place: int) -> "History":
        """The later edits are made again. Redo brings this one back, as the last."""
        removed = self._entry(place).edit
        history = History(self.start, self.entries[:place]).replayed(self.edits[place + 1 :])
        return replace(history, undone=(*self.undone, removed))

    def undo(self) -> "History":
        if not self.entries:
            raise FitwellError("The draft has no edit to undo.")
        return self.without(len(self.entries) - 1)

    def redo(self) -> "History":
        if not self.undone:
            raise FitwellError("No edit has been undone.")
        return replace(self.replayed(self.undone[-1:]), undone=self.undone[:-1])

    def with_reason(self, place: int, reason: str) -> "History":
        entry = self._entry(place)
        edit = edit_of(entry.edit.model_dump() | {"reason": reason.strip() or NO_REASON})
        return replace(self, entries=(*self.entries[:place], replace(entry, edit=edit), *self.entries[place + 1 :]))

    def finished(self) -> State:
        """The state to save, with the reasons as they now stand."""
        for number, entry in enumerate(self.entries, 1):
            if entry.problem:
                raise FitwellError(f"Edit {number}, of `{entry.edit.table}`, does not apply. Remove it in the history.")
            if entry.edit.reason == NO_REASON:
                raise FitwellError(f"Edit {number}, of `{entry.edit.table}`, needs a reason. Give one, and save again.")
        pairs = zip(self.state.revisions, self.edits, strict=True)
        revisions = tuple(replace(revision, reason=edit.reason) for revision, edit in pairs)
        return replace(self.state, edits=self.edits, revisions=revisions)

    def _entry(self, place: int) -> HistoryEntry:
        if not 0 <= place < len(self.entries):
            raise FitwellError(f"The draft has no edit {place + 1}.")
        return self.entries[place]
