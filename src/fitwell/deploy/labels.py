"""Values, ranges and the bins of a profile, in words."""

from math import floor

from fitwell.core.words import exact, figure
from fitwell.design.band_labels import band_labels
from fitwell.design.rounding import shortened, value_text
from fitwell.fitted.profile import TrainingDistribution
from fitwell.table.schema import Kind


def value_label(value: float, kind: Kind = "number") -> str:
    if kind == "date":
        return value_text(float(floor(value)), True)
    return exact(value) if float(value).is_integer() else figure(value, 4)


def range_labels(edges: tuple[float, ...], kind: Kind = "number") -> list[str]:
    dates = kind == "date"
    return list(band_labels(shortened(edges, dates), dates))


def bin_labels(seen: TrainingDistribution, kind: Kind) -> tuple[str, ...]:
    if seen.levels is None:
        return (*range_labels(seen.edges, kind), "(rare)", "(out of range)", "(missing)")
    unlisted = "(rare or new levels)" if seen.withholds_levels else "(new levels)"
    return (*seen.common, "(other levels)", unlisted, "(missing)")


def outside(seen: TrainingDistribution, kind: Kind) -> str:
    return f"values outside the training range, {value_label(seen.least, kind)} to {value_label(seen.most, kind)}"
