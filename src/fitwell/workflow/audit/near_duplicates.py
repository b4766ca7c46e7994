"""Numeric columns that say nearly the same."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components

from fitwell.core.finding import Finding, Option
from fitwell.core.words import listed
from fitwell.workflow.audit.audited_table import AuditedTable
from fitwell.workflow.audit.strength import ranks

_CORRELATION = 0.98  # a judgement: it inflates each one's variance about 25 times
_MAX_COLUMNS = 2000  # their correlation matrix then takes 32 MB
_MAX_SETS = 5  # that are reported, so that a wide table does not flood the findings


def near_duplicates(audited: AuditedTable) -> Iterator[Finding]:
    features = [f for f in audited.features if f.kind != "text" and f.distinct > 1][:_MAX_COLUMNS]
    if len(features) < 2:
        return
    centred = np.nan_to_num(np.array([ranks(feature.x) for feature in features]) - 0.5)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    _, labels = connected_components(np.abs(centred @ centred.T) >= _CORRELATION, directed=False)
    for label in np.flatnonzero(np.bincount(labels) > 1)[:_MAX_SETS]:
        names = tuple(features[place].name for place in np.flatnonzero(labels == label))
        message = f"{listed(names)} say nearly the same: their rank correlation is {_CORRELATION} or more in size."
        remedy = "Predictions do not suffer, but their separate effects are uncertain. `--drop` leaves one out."
        options = tuple(Option("drop", name) for name in names)
        yield Finding("near-duplicate-columns", "info", message, remedy, names, options=options)
