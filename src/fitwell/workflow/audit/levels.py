"""Levels with few rows, and factors that lie within others."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.design.preparation import Preparation
from fitwell.workflow.audit.subject import Subject

_MOST_FACTORS, _MOST_PAIRS = 60, 5


def thin_levels(subject: Subject) -> Iterator[Finding]:
    least = min(Preparation().thin, max(2, subject.training.count // 20))
    thin = {f: count for f in subject.features if (count := sum(rows < least for rows in f.levels.values()))}
    if thin:
        counts = listed([f"`{f.name}` ({count:,} of {f.distinct:,})" for f, count in thin.items()], 5, "")
        message = f"Some levels have fewer than {least} rows, too few for an estimate of their own, in {counts}."
        evidence: dict[str, float] = {feature.name: count for feature, count in thin.items()}
        yield Finding("thin-levels", "info", message, "The models pool them.", tuple(evidence), evidence)


def nested_levels(subject: Subject) -> Iterator[Finding]:
    """Each level of the finer factor occurs with one level of the coarser, as a town does with its region."""
    rows = len(subject.sample.frame)
    factors = [f for f in subject.features if f.kind == "text" and 1 < f.distinct <= rows / 3][:_MOST_FACTORS]
    sizes = {factor: np.bincount(factor.bands) for factor in factors}
    # A factor that is nearly all one level lies above any other by luck.
    factors = sorted((f for f in factors if sizes[f].max() <= 0.95 * rows), key=lambda f: np.count_nonzero(sizes[f]))
    pairs = []
    for coarse, fine in combinations(factors, 2):
        parent = np.zeros(len(sizes[fine]), np.int64)
        parent[fine.bands] = coarse.bands
        if (parent[fine.bands] == coarse.bands).all():
            pairs.append((fine, coarse))
    for fine, coarse in pairs[:_MOST_PAIRS]:
        message = (
            f"Each level of `{fine.name}` occurs with a single level of `{coarse.name}`, so a model cannot tell their "
            "effects apart."
        )
        yield Finding("nested-levels", "info", message, "Read them together.", (fine.name, coarse.name))
