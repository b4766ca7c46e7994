"""The parts of a date that a model can learn from."""

from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Node, call

# The days that dates must span for a part to come round often enough to be told from a trend.
_MIN_SPANS = {"month": 500, "day": 90, "weekday": 21, "hour": 3}


def recurring_parts(column_stats: ColumnStatistics, dates: Node) -> list[str]:
    """The names of the parts that vary among these dates, and recur."""
    moments = column_stats.moments(dates)
    recurring = [part for part, days in _MIN_SPANS.items() if moments.most - moments.least >= days]
    return [part for part in recurring if column_stats.moments(call(part, dates)).squares > 0]
