"""Selection that keeps the forced terms, and gives every interaction its main effects."""

from math import inf

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.engine.relevance import BARRED, HELD, Selection, Terms, select
from fitwell.learn.readable.pieces import Feature, axes_of
from fitwell.learn.readable.space import Space


def select_whole(
    space: Space, pool: list[Feature], gram: Floats, target: Floats, precision: Floats, terms: Terms, most: int
) -> Selection:
    """Select, and again while a forced term or the main effect of an interaction is lacking. Its best feature is
    then held in; if that fails, the interactions that need it are barred.
    """
    terms, term_of = terms._replace(status=terms.status.copy()), [axes_of(feature) for feature in pool]
    tried: set[tuple[int, ...]] = set()
    while True:
        chosen = select(gram, target, precision, terms, most)
        present = {term for term, alpha in zip(term_of, chosen.precision, strict=True) if alpha < inf}
        needed = {(axis,) for term in present for axis in term} | (set(space.forced) - tried)
        if not (lacking := sorted(needed - present)):
            return chosen
        for term in lacking:
            fit = [i for i, its in enumerate(term_of) if its == term and chosen.evidence[i] * terms.sign[i] >= 0]
            if term in tried or not fit:
                terms.status[[i for i, its in enumerate(term_of) if set(term) < set(its)]] = BARRED
            else:
                terms.status[fit[np.abs(chosen.evidence[fit]).argmax()]] = HELD
            tried.add(term)
        precision = chosen.precision
