"""Columns that seem to mix two units."""

from collections.abc import Iterator

import numpy as np

from fitwell.core.finding import Finding
from fitwell.core.words import figure
from fitwell.design.nodes import Column
from fitwell.table.source import Y
from fitwell.table.value_counts import ValueCounts
from fitwell.workflow.audit.audited_table import AuditedTable
from fitwell.workflow.audit.names import TIME, vocabulary, words
from fitwell.workflow.audit.strength import cell_errors, spread, views

# The ratios of units that are commonly mixed.
_FACTORS = {
    2.2046: "kilograms and pounds",
    2.54: "inches and centimetres",
    3.2808: "metres and feet",
    10.764: "square metres and square feet",
    12: "years and months",
    60: "hours and minutes",
    100: "fractions and percentages, or metres and centimetres",
    1000: "units and thousands",
    1_000_000: "units and millions",
}
# Honest columns have modes a small factor apart too, so for these the name must be of something with those units.
_MEASURES = {
    2.2046: vocabulary("kg lb lbs mass weight wgt wt"),
    2.54: vocabulary("cm height hgt ht inches length waist width"),
    3.2808: vocabulary("altitude depth elevation feet ft height length width"),
    10.764: vocabulary("area floor size sqft sqm surface"),
    12: TIME | vocabulary("income pay rent salary tenure term"),
    60: TIME,
}
_APART = 4.2  # between the two modes, in the wider one's standard deviations; a judgement of when they are distinct
_PLAINLY_APART = 8  # the same, for modes that do not touch at all
_MIN_ROWS = 10  # in each mode; a judgement: fewer are outliers, and no second unit
_MIN_VALUES = 30  # distinct ones; a judgement of how many it takes to see two modes


def mixed_units(audited: AuditedTable) -> Iterator[Finding]:
    """Two real kinds of case also make two modes. But those differ in the target, as two units of measure do not."""
    view = next(views(audited))
    for feature in audited.features:
        if feature.kind == "number" and (finding := _two_units(feature.name, feature.value_counts)):
            hump = (feature.x >= finding.evidence["from"]).astype(np.int64)
            if cell_errors(hump, view.y, audited.fold).sum() > 0.95 * spread(view.y).sum():
                yield finding
    finding = _two_units(audited.target, audited.training.column_stats.value_counts(Column(Y)))
    if finding and finding.severity == "warning":
        yield finding


def _two_units(name: str, value_counts: ValueCounts) -> Finding | None:
    """A change of unit shifts the logs and leaves their spread. So look for two like modes, a known factor apart."""
    values = value_counts.values[value_counts.values > 0]
    counts = value_counts.counts[value_counts.values > 0]
    if len(values) < _MIN_VALUES or value_counts.values[0] < 0:
        return None
    logs = np.log(values) - np.average(np.log(values), weights=counts)
    below = np.cumsum(counts)[:-1].astype(float)
    cut = 1 + int(np.argmax(np.cumsum(counts * logs)[:-1] ** 2 / (below * (counts.sum() - below))))  # Otsu's
    modes = [(logs[side], counts[side]) for side in (slice(cut), slice(cut, None))]
    if any(len(x) < 5 or n.sum() < _MIN_ROWS for x, n in modes):
        return None
    means = [np.average(x, weights=n) for x, n in modes]
    narrow, wide = sorted(np.sqrt(np.cov(x, fweights=n)) for x, n in modes)
    shift = means[1] - means[0]
    rows = int(min(n.sum() for _, n in modes))
    factor = min(_FACTORS, key=lambda factor: abs(np.log(factor) - shift))
    if factor in _MEASURES and not words(name) & _MEASURES[factor]:
        return None
    if shift < _APART * wide or wide > 1.3 * narrow * (1 + 2 / np.sqrt(rows)):
        return None
    if abs(np.log(factor) - shift) > 0.02 * shift + 3 * wide / np.sqrt(rows):
        return None
    message = (
        f"`{name}` may mix two units, such as {_FACTORS[factor]}: its values form two like groups, one "
        f"{figure(np.exp(shift))} times the other, and the smaller group has {rows:,} rows. Nothing was changed."
    )
    plain = shift >= _PLAINLY_APART * wide and factor >= 100
    evidence = {"ratio": float(np.exp(shift)), "rows": rows, "from": float(values[cut])}
    return Finding("mixed-units", "warning" if plain else "info", message, "If so, convert one.", (name,), evidence)
