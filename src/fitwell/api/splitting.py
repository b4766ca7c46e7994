"""A user's table in parts for training, validation and testing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from fitwell.api.augment import has_index
from fitwell.core.arrays import Ints
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_whole, warn
from fitwell.core.finding import Finding, announce
from fitwell.core.words import counted, listed
from fitwell.learn.roles import find_roles, given_roles, with_role_columns
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.reading.read import read_table
from fitwell.table.samples import sampled
from fitwell.table.schema import find_column, is_usable, kind_of
from fitwell.table.source import KEY, RESERVED, ROW, Rows, collect, rows_of
from fitwell.table.splits.copies import count_copies
from fitwell.table.splits.seal import Seal
from fitwell.table.values import numbers
from fitwell.workflow.audit.duplicates import keyed_columns
from fitwell.workflow.folder import Folder
from fitwell.workflow.options import read_options
from fitwell.workflow.record import Record
from fitwell.workflow.rereading import set_up_under_seal
from fitwell.workflow.sealing import seal_rows
from fitwell.workflow.setup import SAMPLE_ROWS

PARTS = pl.Enum(["training", "validation", "test", "left out"])  # the label of each row


@dataclass(frozen=True, eq=False, repr=False)
class Split(Result):
    """A table's parts, which unpack as `training, test` or, if there are any validation rows, as all three."""

    table: Any
    parts: pl.Series
    scheme: str
    findings: tuple[Finding, ...] = ()

    _internal = ("table", "parts")

    @property
    def training(self) -> Any:
        return self._part("training")

    @property
    def validation(self) -> Any:
        return self._part("validation")

    @property
    def test(self) -> Any:
        return self._part("test")

    def rows(self) -> pl.DataFrame:
        """Each `row` of the table, counted from 1, and its `part`."""
        return pl.DataFrame({"row": np.arange(1, len(self.parts) + 1), "part": self.parts})

    def __iter__(self) -> Iterator[Any]:
        yield self.training
        if "validation" in self.parts:
            yield self.validation
        yield self.test

    def _part(self, name: str) -> Any:
        chosen = (self.parts == name).to_numpy()
        return self.table.loc[chosen] if has_index(self.table) else self.table.filter(chosen)

    def _view(self) -> View:
        counts = self.rows().group_by("part").agg(rows=pl.len()).sort("part")
        shares = counts.with_columns(share=pl.col("rows") / len(self.parts))
        return [f"{counted(len(self.parts), 'row')}, split {self.scheme}", shares, *map(str, self.findings)]


def split(
    data: Any,
    target: str | None = None,
    *,
    test_size: float = 0.2,
    validation_size: float = 0.0,
    group: Any = None,
    time: Any = None,
    seed: int = 0,
) -> Split:
    """Split a table into training, validation and test rows, by the rule that seals a study's test rows.

    The order of the rows and columns makes no difference, and the test rows do not depend on `validation_size`.

    Parameters
    ----------
    data : table or path
    target : str, optional
        The column to stratify by: its classes, or its quintiles. Copies of a row then stay in one part.
    test_size, validation_size : float
        Shares of all the rows.
    group : str or array, optional
        Each of its values stays in one part, and nothing is stratified.
    time : str or array, optional
        The latest rows are the test, and those before them the validation.
    seed : int

    Returns
    -------
    Split
        With `training`, `validation`, `test` and `rows()`. The parts of a pandas frame are pandas frames, with their
        index, and all others are Polars frames.

    Examples
    --------
    >>> training, test = split(data, "default")
    >>> training, validation, test = split(data, time="date", validation_size=0.2)
    """
    _require_shares(test_size, validation_size)
    require_whole("seed", seed, 0)
    table = read_table(data)
    source = data if has_index(data) else table
    with_roles, roles = with_role_columns(source, given_roles({"group": group, "time": time}))
    frame = read_table(read_table(with_roles).frame, parse_text=True).frame
    if clash := RESERVED.intersection(frame.columns):
        raise FitwellError(f"Fitwell uses the name {listed(clash)} itself. Rename that column.")
    roles = find_roles(roles, frame.columns)
    target = None if target is None else find_column(target, frame.columns, "given as the target")
    if "time" in roles:
        _require_times(frame.with_row_index(ROW, 1), roles["time"])
    rows, wanted = _wanted_seal(frame, target, roles, seed)

    # Both seals have the same keys, so the larger holds the smaller.
    sizes = {"validation": test_size + validation_size} if validation_size else {}
    seals = {
        name: seal_rows(rows, replace(wanted, share=share), None, np.zeros(0), None)
        for name, share in (sizes | {"test": test_size}).items()
    }
    parts = _parts(len(frame), "training", {name: sealed.test for name, sealed in seals.items()})
    if empty := [name for name in ("training", *seals) if name not in parts]:
        raise FitwellError(
            f"No row is left for {listed(empty, quote='')}: there are too few rows, groups or times for these shares."
        )
    findings = (*table.findings, *seals["test"].findings)
    announce(findings)
    return Split(data if has_index(data) else table.frame, parts, _scheme(seals["test"].seal), findings)


def study_split(folder: Folder, record: Record, data: Any, losses: Any) -> Split:
    """The table is read, sealed and audited as the run did. Rows that it could not use are left out."""
    options = read_options(folder.options(record.run))
    with_roles, _ = with_role_columns(data, given_roles(dict(options)))
    setup, options = set_up_under_seal(with_roles, options, record, folder.sealed_keys(record), losses)
    table = data if has_index(data) else read_table(data, options.reading).frame
    parts = _parts(len(table), "left out", {"training": setup.training.rows, "test": setup.sealed.test})
    findings = tuple(setup.sealed.findings)
    announce(findings)
    return Split(table, parts, _scheme(setup.sealed.seal), findings)


def _require_shares(test_size: Any, validation_size: Any) -> None:
    are_numbers = isinstance(test_size, Real) and isinstance(validation_size, Real)
    if not (are_numbers and 0 < test_size <= test_size + validation_size < 1):
        raise FitwellError(
            f"`test_size` ({test_size!r}) must be above 0, `validation_size` ({validation_size!r}) must be 0 or more, "
            "and their sum must be below 1."
        )


def _require_times(frame: pl.DataFrame, time: str) -> None:
    if kind_of(time, frame.schema[time]) == "text":
        raise FitwellError(f"The time `{time}` must hold dates or numbers, but it holds text.")
    if missing := OffendingRows.of(frame, ~np.isfinite(numbers(frame[time]))):
        raise FitwellError(f"The time `{time}` is missing in {missing}. Fill it in, or leave those rows out.")


def _wanted_seal(frame: pl.DataFrame, target: str | None, roles: dict[str, str], seed: int) -> tuple[Rows, Seal]:
    """The rows to seal, and a seal that lacks only its share."""
    usable = [name for name, dtype in frame.schema.items() if is_usable(name, dtype)]
    if frame.is_empty() or not usable:
        raise FitwellError("The table has no rows of numbers, text or dates, so there is nothing to split.")
    rows = rows_of(frame)
    group = roles.get("group")
    time = roles.get("time")
    if group or time:
        return rows, Seal(0, seed, target or group or str(time), (group or str(time),), group, time)
    if target:
        return rows, Seal(0, seed, target, keyed_columns(collect(sampled(rows, SAMPLE_ROWS)), usable, [target]))
    # Only outcomes tell copies from cases that look alike, so without them each row is a group of its own.
    if copies := count_copies(rows, usable):
        warn(f"The table has {counted(copies, 'repeated row')}. To keep copies in one part, name the `target`.")
    return Seal(0, seed, KEY, tuple(usable), separate_copies=True).keyed(rows), Seal(0, seed, KEY, (KEY,), KEY)


def _parts(count: int, otherwise: str, by_name: dict[str, Rows]) -> pl.Series:
    """Each row's part. A later name overrides an earlier one."""
    parts = pl.repeat(otherwise, count, eager=True)
    for name, rows in by_name.items():
        parts.scatter(_places(rows), name)
    return parts.cast(PARTS)


def _places(rows: Rows) -> Ints:
    return np.concatenate(list(rows.map(lambda frame: frame[ROW].to_numpy() - 1)))


def _scheme(seal: Seal) -> str:
    if seal.time:
        return f"by `{seal.time}`" + (f", in whole groups of `{seal.group}`" if seal.times_by_group else "")
    if seal.group == KEY:
        return "at random"
    return f"in whole groups of `{seal.group}`" if seal.group else f"at random, in strata of `{seal.target}`"
