"""Pooling neighbouring cells that are too small to stand alone."""

import numpy as np

from fitwell.core.arrays import Floats, Ints


def pools(sizes: Floats | Ints, least: float) -> Ints:
    """Each cell's pool, from 0. Cells join in order until they hold `least`, and any left over join the last pool."""
    found = np.zeros(len(sizes), int)
    pool = 0
    held = 0.0
    for cell, size in enumerate(sizes):
        found[cell] = pool
        held += size
        if held >= least:
            pool += 1
            held = 0.0
    return np.minimum(found, max(pool - 1, 0))
