"""Levels with few rows, and factors that lie within others."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted, listed
from fitwell.design.preparation import Preparation
from fitwell.learn.trees.estimator import MAX_LEVELS
from fitwell.workflow.audit.audited_table import AuditedTable

MAX_FACTORS = 60  # that are compared, each with every other
MAX_PAIRS = 5  # that are worth reading about


def thin_levels(audited: AuditedTable) -> Iterator[Finding]:
    least = _least_rows(audited)
    thin = {f: count for f in audited.features if (count := sum(rows < least for rows in f.levels.values()))}
    if thin:
        counts = listed([f"`{f.name}` ({count:,} of {f.distinct:,})" for f, count in thin.items()], 5, "")
        message = f"Some levels have fewer than {least} rows, too few for an estimate of their own, in {counts}."
        evidence: dict[str, float] = {feature.name: count for feature, count in thin.items()}
        yield Finding("thin-levels", "info", message, "The models pool them.", tuple(evidence), evidence)


def capped_levels(audited: AuditedTable) -> Iterator[Finding]:
    """Levels with rows enough for an estimate, which a model pools all the same because there are so many."""
    least = _least_rows(audited)
    chosen = audited.preparation.most_levels
    cap = MAX_LEVELS if chosen == Preparation.most_levels else chosen
    models = "the trees" if chosen == Preparation.most_levels else "the GLMs and the trees"
    for feature in audited.features:
        sizes = sorted((rows for rows in [*feature.levels.values(), feature.missing] if rows >= least), reverse=True)
        if len(sizes) > cap:
            message = (
                f"`{feature.name}` has {counted(len(sizes), 'level')} of {least} rows or more, but {models} keep the "
                f"largest {cap:,}, with {sum(sizes[:cap]) / audited.training.count:.0%} of the rows. The other levels "
                "are pooled."
            )
            remedy = "To keep more, raise `most_levels` under `[preparation]`."
            yield Finding("levels-capped", "info", message, remedy, (feature.name,), {"levels": len(sizes)})


def _least_rows(audited: AuditedTable) -> int:
    return max(MIN_CELL, min(audited.preparation.thin, audited.training.count // 20))


def nested_levels(audited: AuditedTable) -> Iterator[Finding]:
    """Each level of the finer factor occurs with one level of the coarser, as a town does with its region."""
    rows = len(audited.sample.frame)
    factors = [f for f in audited.features if f.kind == "text" and 1 < f.distinct <= rows / 3][:MAX_FACTORS]
    sizes = {factor: np.bincount(factor.bands) for factor in factors}
    # A factor that is nearly all one level lies above any other by luck.
    factors = sorted((f for f in factors if sizes[f].max() <= 0.95 * rows), key=lambda f: np.count_nonzero(sizes[f]))
    pairs = []
    for coarse, fine in combinations(factors, 2):
        parent = np.zeros(len(sizes[fine]), np.int64)
        parent[fine.bands] = coarse.bands
        if (parent[fine.bands] == coarse.bands).all():
            pairs.append((fine, coarse))
    for fine, coarse in pairs[:MAX_PAIRS]:
        message = (
            f"Each level of `{fine.name}` occurs with a single level of `{coarse.name}`, so a model cannot tell their "
            "effects apart."
        )
        yield Finding("nested-levels", "info", message, "Read them together.", (fine.name, coarse.name))
