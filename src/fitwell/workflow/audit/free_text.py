"""Sentences, which are not levels and may say anything about anyone."""

from collections.abc import Iterator

import numpy as np

from fitwell.core.finding import Finding
from fitwell.workflow.audit.audited_table import AuditedTable, set_aside

_WORDS = 4  # a judgement: labels seldom have so many
_LETTERS = 40  # likewise, and for scripts that put no spaces between words
_DISTINCT = 0.3  # the share of distinct values; a judgement, since levels repeat and sentences do not


def free_text(audited: AuditedTable) -> Iterator[Finding]:
    for feature in audited.features:
        if feature.kind != "text":
            continue
        values = feature.sample.drop_nulls().cast(str)
        if len(distinct := values.unique()) < max(10, _DISTINCT * len(values)):
            continue
        count = float(np.mean(distinct.str.count_matches(r"\S+").to_numpy()))
        if count >= _WORDS or np.mean(distinct.str.len_chars().to_numpy()) >= _LETTERS:
            reason = f"it is free text, with {feature.distinct:,} different values in {feature.known:,} rows"
            yield set_aside("free-text", "info", feature.name, reason, "To use its values as levels, give", words=count)
