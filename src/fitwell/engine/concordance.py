"""Harrell's concordance of censored times, in n log n steps by Fenwick's tree."""

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import Estimate, from_influence
from fitwell.engine.kernels import kernel


def concordance(
    time: Floats, event: Floats, risk: Floats, weight: Floats, stratum: Ints | None = None, cluster: Ints | None = None
) -> Estimate:
    """Of the pairs in one stratum in which one row is known to fail first, the share in which it has the higher risk.

    Equal risks count half, and a pair weighs the product of its weights. Two events at one time make no pair, and a row
    that is censored at the time of an event outlasts it. The error is the infinitesimal jackknife's.
    """
    stratum = np.zeros(len(time), np.int64) if stratum is None else stratum.astype(np.int64)
    times, moment = np.unique(time, return_inverse=True)
    key = 2 * (stratum * len(times) + moment) + (event == 0)
    order = np.argsort(key)
    risks, rank = np.unique(risk[order], return_inverse=True)
    key = key[order]
    ends = np.flatnonzero(np.diff(stratum[order], append=-1)) + 1
    everyone = weight[order]
    events = everyone * event[order]
    # As the earlier row of a pair, an event meets those after it. As the later one, any row meets the events before it.
    after = _partners(key[::-1].copy(), rank[::-1].copy(), everyone[::-1].copy(), _mirrored(ends), len(risks))
    before = _partners(key, len(risks) - 1 - rank, events, ends, len(risks))
    agreeing, pairs = events * after[:, ::-1] + everyone * before
    if not pairs.sum():
        return Estimate(np.nan, np.nan)
    value = float(agreeing.sum() / pairs.sum())
    influence = 2 * (agreeing - value * pairs) / pairs.sum()
    return from_influence(value, influence, None if cluster is None else cluster[order])


def _mirrored(ends: Ints) -> Ints:
    """The ends of the strata, once the rows are reversed."""
    return np.cumsum(np.diff(ends, prepend=0)[::-1])


@kernel
def _partners(key: Ints, rank: Ints, weight: Floats, ends: Ints, ranks: int) -> Floats:
    """For each row, the weight of the rows with another key that come before it in its stratum: of those with a lower
    rank, where an equal one counts half, and of them all.
    """
    result = np.zeros((2, len(key)))
    tree = np.zeros(ranks + 1)
    equal = np.zeros(ranks)
    start = 0
    for end in ends:
        total = 0.0
        added = start
        for row in range(start, end):
            while key[added] != key[row]:
                total += weight[added]
                equal[rank[added]] += weight[added]
                node = rank[added] + 1
                while node <= ranks and weight[added]:
                    tree[node] += weight[added]
                    node += node & -node
                added += 1
            result[0, row] = equal[rank[row]] / 2
            result[1, row] = total
            node = rank[row]
            while node:
                result[0, row] += tree[node]
                node -= node & -node
        for row in range(start, added if end < len(key) else start):  # empty the tree for the next stratum
            equal[rank[row]] = 0
            node = rank[row] + 1
            while node <= ranks:
                tree[node] = 0
                node += node & -node
        start = end
    return result
