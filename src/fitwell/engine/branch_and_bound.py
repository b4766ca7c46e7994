"""The best subsets of terms for least squares, by branch and bound.

A node holds the terms that are in, and the cross-products of the free terms and the target once those are regressed
out. It orders its free terms from the least useful to the most. Its child i takes term i, and leaves free only the
terms before it, so no subset below that child fits better than all of terms 1 to i. The child is cut if that bound
does not beat what is known for the smallest size below it.
"""

from typing import NamedTuple

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.cholesky import ALIASED
from fitwell.engine.kernels import kernel

_TIE = 1e-12  # the share of the target's sum of squares by which a subset must beat another


class BestBySize(NamedTuple):
    """By number of coefficients: the least residual sum of squares of that many or fewer, and the terms that give it.

    `finished` is false if the search ran out of work.
    """

    rss: Floats
    terms: Mask
    finished: bool


def best_subsets(cross: Floats, fixed: Ints, groups: list[Ints], needs: Mask, most: int, work: float) -> BestBySize:
    """`cross` is [X y]'[X y]. The `fixed` columns are in every subset, and do not count towards the `most` that one may
    have. Term t, with the columns `groups[t]`, is allowed only beside each term s for which `needs[t, s]`.
    """
    order = np.concatenate([fixed, *groups, [len(cross) - 1]]).astype(int)
    lengths = np.sqrt(np.diag(cross))[order]
    lengths[lengths == 0] = 1
    scaled = cross[np.ix_(order, order)] / lengths / lengths[:, None]
    _regress_out(scaled, 0, len(fixed), np.arange(len(fixed), len(order)), len(order) - len(fixed))
    ends = np.cumsum([0, *map(len, groups)])
    rest = np.ascontiguousarray(scaled[len(fixed) :, len(fixed) :])
    rss, terms, finished = _search(rest, ends, np.argwhere(needs), most, work)
    return BestBySize(np.maximum(rss, 0) * lengths[-1] ** 2, terms, finished)


@kernel
def _regress_out(cross: Floats, start: int, stop: int, live: Ints, count: int) -> int:
    """Regress columns `start` to `stop` out of each other and of the first `count` of `live`, which ascend. Only the
    upper triangle is kept up. Gives their rank.
    """
    rank = 0
    row = np.empty(count)
    for column in range(start, stop):
        pivot = cross[column, column]
        if pivot <= ALIASED:
            continue
        rank += 1
        for i in range(count):
            row[i] = cross[min(column, live[i]), max(column, live[i])]
        for a in range(column + 1, stop):
            share = cross[column, a] / pivot
            for b in range(a, stop):
                cross[a, b] -= share * cross[column, b]
            for i in range(count):
                cross[min(a, live[i]), max(a, live[i])] -= share * row[i]
        for i in range(count):
            share = row[i] / pivot
            target = cross[live[i]]
            for j in range(i, count):
                target[np.uint64(live[j])] -= share * row[j]
    return rank


@kernel
def _columns(free: Mask, ends: Ints, live: Ints) -> int:
    """Write the columns of the free terms, and then the target's, to `live`. Gives their number."""
    count = 0
    for term in range(len(free)):
        if free[term]:
            for column in range(ends[term], ends[term + 1]):
                live[count] = column
                count = count + 1
    live[count] = ends[-1]
    return count + 1


@kernel
def _copy(source: Floats, target: Floats, live: Ints, count: int) -> None:
    """Copy the upper triangle over the first `count` of the `live` columns."""
    for i in range(count):
        old = source[live[i]]
        new = target[live[i]]
        for j in range(i, count):
            new[np.uint64(live[j])] = old[np.uint64(live[j])]


@kernel
def _arrange(cross: Floats, free: Mask, ends: Ints, live: Ints, order: Ints, bounds: Floats) -> int:
    """Take in the free terms, the least useful first, and note the residual after each. Uses up `cross` and `free`."""
    y = ends[-1]
    count = 0
    while True:
        weakest = -1
        least = np.inf
        for term in range(len(free)):
            if free[term]:
                gain = 0.0
                for column in range(ends[term], ends[term + 1]):
                    gain += cross[column, y] ** 2 / max(cross[column, column], ALIASED)
                if gain <= least:
                    weakest = term
                    least = gain
        if weakest < 0:
            return count
        free[weakest] = False
        _regress_out(cross, ends[weakest], ends[weakest + 1], live, _columns(free, ends, live))
        order[count] = weakest
        bounds[count] = cross[y, y]
        count = count + 1


@kernel
def _search(whole: Floats, ends: Ints, needs: Ints, most: int, work: float) -> tuple[Floats, Mask, bool]:
    """Depth-first branch and bound on the cross-products `whole`, whose last column is the target's.

    Term t has the columns from `ends[t]`, and each row of `needs` is a term and another that it requires. Gives, for
    each number of coefficients up to `most`, the least residual sum of squares and its terms; and whether the search
    finished within the budget of `work`.
    """
    terms = len(ends) - 1
    y = ends[-1]
    levels = min(terms, most + len(needs)) + 2
    cross = np.empty((levels, y + 1, y + 1))
    spare = np.empty((y + 1, y + 1))
    live = np.empty(y + 1, np.int64)
    order = np.empty((levels, terms), np.int64)
    bounds = np.empty((levels, terms))
    left = np.zeros(levels, np.int64)
    sizes = np.zeros(levels, np.int64)
    taken = np.zeros(terms, np.bool_)
    free = np.ones(terms, np.bool_)
    best = np.full(most + 1, whole[y, y])
    winners = np.zeros((most + 1, terms), np.bool_)
    _copy(whole, cross[0], live, _columns(free, ends, live))
    _copy(whole, spare, live, y + 1)
    depth = 0
    left[0] = _arrange(spare, free, ends, live, order[0], bounds[0])
    while depth >= 0 and work > 0:
        if not left[depth]:
            depth -= 1
            if depth >= 0:
                taken[order[depth, left[depth]]] = False
            continue
        left[depth] -= 1
        place = left[depth]
        here = cross[depth]
        below = cross[depth + 1]
        term = order[depth, place]
        bound = bounds[depth, place] + _TIE
        if bound >= best[min(sizes[depth] + (len(needs) == 0), most)]:
            left[depth] = 0  # the bounds of the children before it are higher still
            continue

        start = ends[term]
        stop = ends[term + 1]
        for i in range(stop - start):
            live[i] = start + i
        live[stop - start] = y
        _copy(here, spare, live, stop - start + 1)
        live[0] = y
        size = sizes[depth] + _regress_out(spare, start, stop, live, 1)
        work -= 30 + (stop - start) ** 3 / 6 + len(needs)
        if size > most or (size == sizes[depth] and not len(needs)):
            continue
        taken[term] = True
        whole_model = True
        for pair in range(len(needs)):
            whole_model &= taken[needs[pair, 1]] or not taken[needs[pair, 0]]
        for larger in range(size, most + 1):
            if not whole_model or spare[y, y] + _TIE >= best[larger]:
                break
            best[larger] = spare[y, y]
            for other in range(terms):
                winners[larger, other] = taken[other]
        smallest = size + whole_model
        if not place or smallest > most or bound >= best[smallest] or depth + 2 >= levels:
            taken[term] = False
            continue

        for i in range(place + 1):
            free[order[depth, i]] = True
        _copy(here, below, live, _columns(free, ends, live))
        free[term] = False
        count = _columns(free, ends, live)
        _regress_out(below, start, stop, live, count)
        depth += 1
        sizes[depth] = size
        work -= count**2 * (1 + stop - start)
        if size + 2 > most or bound >= best[size + 2]:  # only single terms can help, so bounds would save nothing
            for i in range(place):
                order[depth, i] = order[depth - 1, i]
                bounds[depth, i] = bound - _TIE
                free[order[depth, i]] = False
            left[depth] = place
        else:
            _copy(below, spare, live, count)
            left[depth] = _arrange(spare, free, ends, live, order[depth], bounds[depth])
            work -= count**3 / 6
    return best, winners, depth < 0
