"""The time by which rows are split."""

import numpy as np
import polars as pl

from fitwell.table.keys import keys
from fitwell.table.source import WHEN, Rows
from fitwell.table.value_counts import value_counts_of
from fitwell.table.values import numbers

# If groups that last into the final fifth of the time hold more of the rows than this, the table is a panel and each
# row goes by its own time. A judgement: twice the share that short-lived groups would hold.
_MAX_AT_THE_END = 0.4


def with_times(rows: Rows, time: str, group: str | None, by_group: bool | None = None) -> tuple[Rows, bool]:
    """Add WHEN: a row's time or, with groups, the last time of its group, so that a cut in time splits no group.

    In a panel, most groups run to the end and no such cut exists. Each row then keeps its own time. The second result
    says whether groups were kept whole; `by_group` repeats an earlier decision.
    """

    def own(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(pl.Series(WHEN, numbers(frame[time])))

    if group is None or by_group is False:
        return rows.map(own), False

    def keyed(frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({"key": keys([frame[group]], 0), WHEN: numbers(frame[time]), "rows": 1}, nan_to_null=True)

    def latest(*parts: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(parts).group_by("key").agg(pl.col(WHEN).max(), pl.col("rows").cast(pl.Int64).sum())

    ends = rows.reduce(lambda frame: latest(keyed(frame)), latest).sort("key")
    if by_group is None and len(times := value_counts_of(rows, lambda frame: numbers(frame[time])).values):
        late = ends.filter(pl.col(WHEN) >= np.quantile(times, 0.8, method="higher"))
        if late["rows"].sum() > _MAX_AT_THE_END * int(ends["rows"].sum()):
            return rows.map(own), False

    def of_group(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(ends[WHEN].gather(ends["key"].search_sorted(keyed(frame)["key"])))

    return rows.map(of_group), True
