"""Recognising a study's sealed rows in a table that is scored later.

A sealed row is known by a hash of its predictors, or of those and its outcome. Only rows that had no twin in the study
are used, and even those can be met again by chance. By Good and Turing's estimate, a new row equals some row that
occurred once with the probability 2N₂ / N, for N rows of which N₂ pairs occurred twice.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import bdtrc

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.fitted.model import Model
from fitwell.table.keys import keys
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.schema import match_column
from fitwell.table.source import Rows
from fitwell.workflow.folder import ROW_HASHES, Folder
from fitwell.workflow.record import Record
from fitwell.workflow.sealing import Sealed

_MAX_ROWS = 500_000  # of a larger table only the least hashes are kept, which makes a file of under 2 MB
_ALPHA = 1e-4  # a false alarm would count a look, so it must be rare
_MARGIN = 1.5  # on the estimated chance of a match, since new rows may be more concentrated than the study's


@dataclass(frozen=True)
class SealedRows:
    """About how many of a run's sealed rows a table holds, and whether it has their outcomes."""

    count: int
    total: int
    with_outcomes: bool

    def finding(self, consequence: str = "") -> Finding:
        share = "all" if self.count == self.total else f"about {self.count:,}"
        message = f"The table holds {share} of the study's {counted(self.total, 'sealed test row')}. {consequence}"
        remedy = "Comparing their outcomes with predictions spends the test, so leave that to `fitwell finalize`."
        return Finding("sealed-rows", "warning", message.strip(), remedy, evidence={"rows": self.count})


def row_hashes(sealed: Sealed, model: Model, record: Record) -> pl.DataFrame:
    """The `hash` of each sealed row that has no twin, `with_outcome` and without, and a new row's `chance` of it."""
    rows = sealed.training.length + sealed.test.length
    below = 1 + _MAX_ROWS / rows
    tables = []
    for with_outcome in (False, True):
        located = {name: name for name in _columns(record, with_outcome)}
        test = _hashes(sealed.test, model, located, below)
        training = _hashes(sealed.training, model, located, below) if len(test) else test
        distinct, counts = np.unique(np.r_[test, training], return_counts=True)
        single = distinct[counts == 1]
        chance = 2 * (np.count_nonzero(counts == 2) + 1) / (rows * max(len(single), 1))
        table = pl.DataFrame({"hash": np.intersect1d(single, test)})
        tables.append(table.with_columns(with_outcome=with_outcome, chance=chance))
    return pl.concat(tables)


def sealed_rows_in(table: OpenedTable, model: Model, folder: Folder, record: Record) -> SealedRows | None:
    """None if the table has no more rows like the sealed ones than chance explains, or lacks the columns to tell."""
    if not (folder.run(record.run) / ROW_HASHES).exists():
        return None
    stored = folder.table(record, ROW_HASHES)
    for with_outcome in (True, False):
        names = _columns(record, with_outcome)
        located = {name: found for name in names if (found := match_column(name, table.schema))}
        known = stored.filter(with_outcome=with_outcome)
        if len(located) < len(names) or known.is_empty():
            continue
        sought = known["hash"].to_numpy()
        hashes = _hashes(table.rows(list(located.values())), model, located, np.nextafter(sought[-1], 2))
        matches = int(np.isin(sought, hashes).sum())
        by_chance = -np.expm1(-_MARGIN * known["chance"][0] * table.count)
        if matches and bdtrc(matches - 1, len(sought), by_chance) < _ALPHA:
            return SealedRows(round(record.test.rows * matches / len(sought)), record.test.rows, with_outcome)
        return None
    return None


def _columns(record: Record, with_outcome: bool) -> list[str]:
    task = record.task
    exposure = None if task.survival and not with_outcome else task.exposure  # a duration is part of the outcome
    names = [*record.features, exposure, task.offset, task.target if with_outcome else None]
    return list(dict.fromkeys(filter(None, names)))


def _hashes(rows: Rows, model: Model, located: dict[str, str], below: float) -> Floats:
    def least(frame: pl.DataFrame) -> Floats:
        hashes = keys(model.inputs.conform(frame, located), 0)
        return np.asarray(hashes[hashes < below])

    return np.concatenate(list(rows.map(least)))
