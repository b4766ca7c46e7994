"""Moving a book from today's premiums to a model's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, isfinite
from pathlib import Path
from typing import Any

import polars as pl

from fitwell.api.given import loaded, table_for
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError
from fitwell.core.outputs import write_text
from fitwell.deploy.whatif.population import Population
from fitwell.deploy.whatif.rate_change import MoveLimits, Proposal, propose
from fitwell.report.rate_change_text import rate_change_text
from fitwell.table.reading.read import ReadOptions
from fitwell.table.reading.scan import open_table
from fitwell.table.schema import find_columns

Share = float | str


@dataclass(frozen=True, eq=False, repr=False)
class RateChange(Proposal, Result):
    """The result of `rate_change`: the `base` that multiplies each prediction, `findings`, and tables."""

    def rows(self) -> pl.DataFrame:
        """Each row's `current`, `indicated` and `proposed` premium, its `change`, and which way a limit `held` it."""
        return self.policies

    def moves(self) -> pl.DataFrame:
        """The policies, by how far they move."""
        return self.bands

    def movers(self) -> pl.DataFrame:
        """The totals and their changes, for all the policies and by segment."""
        return self.segments

    def cost(self) -> pl.DataFrame:
        """The same for the policies that the limit holds down, for those that it holds up, and for the others."""
        return self.limited

    def report(self, path: str | Path) -> None:
        """Write the result as one HTML page."""
        from fitwell.report.rate_change import rate_change_report

        write_text(path, rate_change_report(self))

    def _view(self) -> View:
        return [rate_change_text(self)]


def rate_change(
    model: Any,
    data: Any,
    current: str,
    *,
    limit: Share | tuple[Share | None, Share | None] | None = None,
    total: Share = 0.0,
    by: str | Sequence[str] | None = None,
    reading: ReadOptions | None = None,
) -> RateChange:
    """Premiums in proportion to a model's predictions, as far as a limit on each policy's move allows.

    Parameters
    ----------
    model
        A study or its folder, a model or its file, or a fitted estimator.
    data
        The policies. They need no target.
    current
        The column of today's premiums.
    limit
        The most that a premium may move, as 0.15 or "15%", or the most that it may fall and the most that it may rise.
        None is no limit. A share over 1 must be written as a percentage.
    total
        The change in the total premium, as 0.03 or "3%". Rows count by their weights. A total that the limit cannot
        reach is refused.
    by
        Columns by whose segments to show the moves. By default, the three that tell the moves apart best.
    reading
        How to read a file of rows.

    Returns
    -------
    RateChange
        With `rows()`, `moves()`, `movers()`, `cost()` and `report(path)`.

    Examples
    --------
    >>> fw.rate_change("motor", book, current="premium", limit=0.15, total=0.03).rows()
    """
    limits = _limits(limit)
    change = _share(total, "total")
    frozen = loaded(model)
    table = table_for(frozen, data, reading)
    columns = find_columns([by] if isinstance(by, str) else by or (), table.frame.columns, "given to segment by")
    proposal = propose(Population.of(frozen, table.frame), current, limits, change, columns)
    findings = (*proposal.findings, *table.findings, *frozen.sealed_rows(open_table(table)))
    return RateChange(**vars(replace(proposal, findings=findings)))


def _limits(limit: Any) -> MoveLimits:
    pair = tuple(limit) if isinstance(limit, tuple | list) else (limit, limit)
    if len(pair) != 2:
        raise FitwellError(f"The limit is one share, or two: the most to fall and the most to rise. {limit!r} is not.")
    fall, rise = (inf if one is None else _share(one, "limit") for one in pair)
    if min(fall, rise) < 0:
        raise FitwellError("A limit is the size of a move, so it has no sign. For 5% down and 15% up, give 0.05,0.15.")
    return MoveLimits(min(fall, 1.0), rise)


def _share(given: Any, name: str) -> float:
    """A number over 1 is far likelier to be a percentage that lacks its sign than a move of over 100%."""
    text = str(given).strip()
    try:
        share = float(text.removesuffix("%"))
    except ValueError:
        share = inf
    if not isfinite(share) or (abs(share) > 1 and not text.endswith("%")):
        raise FitwellError(f"The {name} must be a share, as 0.15, or a percentage, as 15%. `{text}` is neither.")
    return share / 100 if text.endswith("%") else share
