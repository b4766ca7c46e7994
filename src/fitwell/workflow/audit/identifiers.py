"""Columns that label rows instead of describing them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding
from fitwell.table.schema import kind_of
from fitwell.workflow.audit.audited_table import AuditedTable, set_aside
from fitwell.workflow.audit.names import CATEGORY, TIME, names_an_identifier, words
from fitwell.workflow.audit.numbering import are_years, whole_numbers

_MIN_DISTINCT = 10  # values; a judgement: fewer may all differ by chance
_NEARLY_ALL = 0.9  # the share of distinct values; a judgement that allows for some repeated rows
_EXPECTED_TIES = 12  # if chance would give so many, having none has a probability of about 6 in a million
_LONG_NUMBER = 1e8  # nine digits; measurements are seldom so long and all of one length


def identifiers(audited: AuditedTable) -> Iterator[Finding]:
    for feature in audited.features:
        # A table whose only predictor counts 1, 2, 3 is a designed series.
        alone = len(audited.features) == 1 and feature.kind == "number" and not names_an_identifier(feature.name)
        if not alone and is_identifier(feature.sample, feature.distinct / max(feature.known, 1)):
            reason = "it labels rows and does not describe them, so it says nothing about a new row"
            yield set_aside("identifier", "info", feature.name, reason, "If it is a measurement or a category, give")


def is_identifier(sample: pl.Series, distinct_share: float = 1.0) -> bool:
    """`distinct_share` is the whole column's: in a sample of a large table, even postcodes seldom repeat."""
    kind = kind_of(sample.name, sample.dtype)
    found = words(sample.name)
    if kind == "date":
        return False
    if kind == "text":
        known = len(sample) - sample.null_count()
        distinct = sample.drop_nulls().n_unique()
    elif (x := whole_numbers(sample)) is None:
        return False
    else:
        known = len(x)
        distinct = len(np.unique(x))
    if distinct < _MIN_DISTINCT:
        return False
    if names_an_identifier(sample.name) and distinct >= (_NEARLY_ALL if found & CATEGORY else 0.2) * known:
        return True
    if distinct_share < 0.1:
        return False
    if kind == "text":
        return distinct >= _NEARLY_ALL * known
    return x is not None and distinct == known and not found & TIME and not are_years(x) and _was_handed_out(x)


def _was_handed_out(x: Floats) -> bool:
    """Whole numbers without a tie were handed out if measured ones would have tied, or if all are equally long.

    The m values in the middle half, spread over r whole numbers, should tie in about m² / 2r pairs.
    """
    low, high = np.quantile(x, [0.25, 0.75])
    if (len(x) / 2) ** 2 >= 2 * _EXPECTED_TIES * (high - low):
        return True
    return bool(len(x) >= 100 and x.min() >= _LONG_NUMBER and np.ptp(np.floor(np.log10(x))) == 0)
