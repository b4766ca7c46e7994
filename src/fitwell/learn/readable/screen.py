"""Proposing features. Score tests on histograms rank every step, ramp, level group and product, without fitting any."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple, TypeVar

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.engine.products import bin_sums, crossed_sums, pursue, ranked_groups
from fitwell.learn.readable.effort import Effort
from fitwell.learn.readable.pieces import Feature, Levels, Piece, axes_of, products
from fitwell.learn.readable.prices import entry, toll
from fitwell.learn.readable.space import Binned, Space

T = TypeVar("T")

_MOST_CROSSED_BINS = 80
_PROMISING = 0.5  # the merit at which a proposal is worth an exact test
_SUPPORT = 4.0  # the rows that a piece must set apart
_A_TERM = 3  # places proposed for one interaction at a time, since its best places are much alike

Place = tuple[Feature, int]  # a parent and an axis: where the products of the parent and a piece of the axis go


class Proposal(NamedTuple):
    """`merit` is the first piece's z² over the z² that it needs."""

    merit: float
    place: Place
    pieces: list[Piece]

    @property
    def features(self) -> list[Feature]:
        """A product is offered in each of its corners, with the parts that it may need beside it."""
        parent = self.place[0]
        if not parent:
            return [(piece,) for piece in self.pieces]
        parents = [parent, (parent[0].flip(),)] if len(parent) == 1 else [parent]
        corners = product(parents, [side for piece in self.pieces for side in (piece, piece.flip())])
        parts = [(piece.upright(),) for piece in (*self.pieces, *parent)] + [parent] * (len(parent) > 1)
        return [tuple(sorted((*rest, piece))) for rest, piece in corners] + parts


@dataclass(frozen=True, eq=False)
class Screen:
    """The residuals of a model with `effects`, scaled so that a row has weight 1 on average and z² is score² / weight.

    The places in `resting` were tried last time in vain, and make way for others.
    """

    space: Space
    rows: Binned
    score: Floats
    weight: Floats
    effects: dict[Feature, float]
    price: float
    effort: Effort
    random: np.random.Generator
    resting: set[Place]

    def proposals(self) -> list[Proposal]:
        sums, starts = bin_sums(self.rows.bins, self.space.starts, self.score, self.weight), self.space.starts
        mains = [self._best(((), i), *sums[starts[i] : starts[i + 1]].T) for i in range(len(self.space.axes))]
        mains.sort(key=lambda proposal: -proposal.merit)
        chosen = self._shortlist(mains, 2 * self.effort.places)
        if self.space.order > 1 and len(mains) > 1:
            chosen += self._shortlist(self._crossed([p.place[1] for p in mains], sums), self.effort.places)
        return chosen

    @cached_property
    def _known(self) -> dict[Place, list[tuple[Piece, float]]]:
        """The pieces that each place has already, with their effects."""
        known = defaultdict(list)
        for feature, effect in self.effects.items():
            for i, piece in enumerate(feature):
                parent, sign = feature[:i] + feature[i + 1 :], -1 if piece.flipped else 1
                if len(parent) == 1 and parent[0].flipped:
                    parent, sign = (parent[0].flip(),), -sign
                known[parent, piece.axis].append((piece, sign * effect))
        return dict(known)

    @cached_property
    def _open(self) -> set[tuple[int, ...]]:
        return set(map(axes_of, self.effects))

    @cached_property
    def _wanted(self) -> set[tuple[int, ...]]:
        """The forced terms that the model lacks."""
        return set(self.space.forced) - self._open

    def _shortlist(self, proposals: list[Proposal], count: int) -> list[Proposal]:
        chosen: list[Proposal] = []
        taken: dict[tuple[int, ...], int] = defaultdict(int)
        for proposal in sorted(proposals, key=lambda proposal: -proposal.merit):
            term = _term(proposal.place)
            promising = len(chosen) < count and proposal.merit > _PROMISING and proposal.place not in self.resting
            if proposal.pieces and taken[term] < _A_TERM and (promising or term in self._wanted):
                chosen.append(proposal)
                taken[term] += 1
        return chosen

    def _best(self, place: Place, score: Floats, weight: Floats) -> Proposal:
        """The best few pieces for a place, given the sums in its axis's bins."""
        parent, axis, term = place[0], self.space.axes[place[1]], _term(place)
        score, weight, had = score.copy(), weight.copy(), self._known.get(place, [])
        known = np.array([piece.shape for piece, _ in had]).reshape(len(had), len(score))
        shapes = axis.shapes
        if isinstance(axis, Levels) and len(score) > 3:
            shapes = ranked_groups(np.array([effect for _, effect in had]) @ known, score, weight)
        due = toll(len(term), axis.choices + sum(piece.choice for piece in parent), term not in self._open)
        needed = entry(self.price, due) + 2 * (axis.chances + sum(piece.chance for piece in parent))
        support = 0.0 if term in self._wanted else min(_SUPPORT, len(self.score) / 200) / (1 + bool(parent))
        picks, merits = pursue(shapes, needed, known, score, weight, support, 2 if parent else 3)
        gates = [0 if term in self._wanted else _PROMISING, _PROMISING, _PROMISING]
        picked = [
            pick for pick, merit, gate in zip(picks.tolist(), merits.tolist(), gates, strict=False) if merit > gate
        ]
        if isinstance(axis, Levels):
            return Proposal(float(merits[0]), place, [axis.group(shapes[pick] > 0) for pick in picked])
        plain = [0] * bool(picked and not parent)  # the straight line is cheap, and often nearly as good
        return Proposal(float(merits[0]), place, [axis.pieces[pick] for pick in picked + plain])

    def _crossed(self, ranked: list[int], margins: Floats) -> list[Proposal]:
        """Products of a parent and a piece. The parent is centred within each bin, so main effects do not count."""
        used = dict.fromkeys(piece.axis for feature in self.effects for piece in feature)
        narrow = [i for i in dict.fromkeys([*used, *ranked]) if len(self.space.axes[i].rows) <= _MOST_CROSSED_BINS]
        forced = [i for term in self.space.forced if len(term) > 1 for i in term]
        axes = sorted({*forced, *self._some(narrow, self.effort.axes)})
        if len(axes) < 2:
            return []
        parents = self._parents(axes)
        starts = np.cumsum([0, *(len(self.space.axes[i].rows) for i in axes)])
        rows = self.rows
        sums = crossed_sums(products(parents), rows.bins, rows.values, np.array(axes), starts, self.score, self.weight)
        margin = np.concatenate([margins[self.space.starts[i] : self.space.starts[i + 1]] for i in axes])
        scores, firsts, seconds = np.hsplit(sums, 3)
        means = firsts / (margin[:, 1:] + 1e-9)
        scores, weights = scores - means * margin[:, :1], np.maximum(seconds - means * firsts, 0)
        merits = np.array(
            [self._rough(i, scores[a:b], weights[a:b]) for i, a, b in zip(axes, starts, starts[1:], strict=False)]
        )
        merits /= [entry(self.price, toll(len(p) + 1, sum(piece.choice for piece in p), False)) for p in parents]
        row_of, column_of = {axis: k for k, axis in enumerate(axes)}, {parent: j for j, parent in enumerate(parents)}
        for parent, j in column_of.items():
            merits[[row_of[piece.axis] for piece in parent if piece.axis in row_of], j] = 0
        # Pieces that a place has already would hide its next one from the rough test, so those places are all tried.
        places = [place for place in self._known if place[0] in column_of and place[1] in row_of]
        places += [(p, i) for term in self._wanted for i in term for p in parents if _term((p, i)) == term]
        for flat in np.argsort(-merits, axis=None)[: 12 * self.effort.places].tolist():
            place = parents[flat % len(parents)], axes[flat // len(parents)]
            if merits.flat[flat] < _PROMISING or len(places) > len(self._known) + 3 * self.effort.places:
                break
            places.append(place)
        proposals = []
        for place in dict.fromkeys(places):
            if self.space.allows(_term(place)) and (place not in self.resting or _term(place) in self._wanted):
                cells = slice(*starts[row_of[place[1]] :][:2]), column_of[place[0]]
                proposals.append(self._best(place, scores[cells], weights[cells]))
        return proposals

    def _parents(self, axes: list[int]) -> list[Feature]:
        """The parts of the model's features, and a broad piece of each axis."""
        singles = [(piece.upright(),) for feature in self.effects for piece in feature]
        pairs = [pair for feature in self.effects for pair in combinations(feature, 2)] * (self.space.order > 2)
        seeds = [(piece,) for i in axes for piece in self.space.axes[i].seeds]
        forced = [
            parent
            for term in self._wanted
            for part in combinations(term, len(term) - 1)
            for parent in product(*(self.space.axes[i].seeds for i in part))
            if parent
        ]
        return list(
            dict.fromkeys([*forced, *self._some(list(dict.fromkeys([*singles, *seeds, *pairs])), self.effort.parents)])
        )

    def _some(self, items: list[T], count: int) -> list[T]:
        """The first few, and a seeded draw from the rest, so that all have their turn over the rounds."""
        if len(items) <= count:
            return items
        head = count // 3
        return items[:head] + [items[head + i] for i in self.random.permutation(len(items) - head)[: count - head]]

    def _rough(self, index: int, scores: Floats, weights: Floats) -> Floats:
        """Each parent's greatest z² on an axis."""
        axis = self.space.axes[index]
        total = weights.sum(axis=0) + 1e-9
        scores = scores - weights * (scores.sum(axis=0) / total)
        shapes = axis.shapes[:: 1 + len(axis.shapes) // 80]
        spread = shapes**2 @ weights - (shapes @ weights) ** 2 / total
        best = ((shapes @ scores) ** 2 / (np.maximum(spread, 0) + 2)).max(axis=0)
        if isinstance(axis, Levels):
            best = np.maximum(best, 0.7 * (scores**2 / (weights + 1)).sum(axis=0) - len(scores))
        return np.asarray(best)


def _term(place: Place) -> tuple[int, ...]:
    return tuple(sorted((*axes_of(place[0]), place[1])))
