"""The search on one set of rows: as the price of a parameter falls, features enter, change places and leave."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.engine.products import moments
from fitwell.engine.working import Working
from fitwell.learn.readable.effort import Effort
from fitwell.learn.readable.equations import Equation, polished, response
from fitwell.learn.readable.hierarchy import select_whole
from fitwell.learn.readable.pieces import Feature, axes_of, products
from fitwell.learn.readable.prices import PROHIBITIVE, terms_for
from fitwell.learn.readable.screen import Place, Screen
from fitwell.learn.readable.space import Binned, Space
from fitwell.table.source import Local

_DAMPINGS = (1, 2, 4, 16, 64)
_CHANGING = 0.25  # the share of new features at which a price gets another round
_MOST_SPREAD = {"log": 1.0, "probit": 1.0, "cloglog": 1.3, "logit": 1.7, "cauchit": 1.7, "softmax": 1.7}


@dataclass(frozen=True, eq=False)
class Search:
    """What the paths of one fit share. `null` is the model with one mean, and `most` the cap on parameters."""

    space: Space
    family: Family
    null: Sequence[Equation]
    effort: Effort
    most: int
    seed: int


class Path:
    """It starts at the model with one mean. After every round, its `equations` keep all of the analyst's rules."""

    def __init__(self, search: Search, rows: Binned) -> None:
        self.search, self.rows = search, rows
        self.equations = polished(search.space, search.family, Local([rows]), search.null)
        self._etas = [equation.eta(rows) for equation in self.equations]
        self._resting: list[set[Place]] = [set() for _ in self.equations]
        self._random = np.random.default_rng(search.seed % 2**64)
        self._labels = search.family.has_classes and not (rows.y % 1).any()
        deviance, score, weight = self._response(0)
        self._first_dispersion = float(score @ score / weight.sum()) if deviance < inf and weight.any() else 0.0
        # The spread of the target on the scale of the link. For rare events it is vast, though effects are not.
        self._spread = sqrt(self._first_dispersion and self._first_dispersion / weight.mean())
        self._spread = min(self._spread, _MOST_SPREAD.get(search.family.link, inf))

    @property
    def size(self) -> int:
        return sum(len(equation.features) for equation in self.equations)

    def lower(self, price: float, settle: bool = False) -> None:
        """Move to a new price, with further rounds while the model is changing fast, or to `settle` it."""
        space = self.search.space
        if not self._spread or (price == PROHIBITIVE and not space.forced and len(space.required) == 1):
            return
        for _ in range(self.search.effort.rounds):
            entered = sum(self._round(k, price) for k in range(len(self.equations)))
            if entered <= (0 if settle else _CHANGING * self.size):
                break

    def _round(self, k: int, price: float) -> int:
        """Screen for candidates, select among them and the present features, and step. Gives the number that entered.

        Scores and weights are scaled to a dispersion of 1 and a mean weight of 1, so coefficients come in `unit`s.
        """
        space, rows, old, now = self.search.space, self.rows, self.equations[k], self._response(k)
        if not 0 < now.weight.sum() < inf or now.deviance == inf:
            return 0
        dispersion, mean_weight = self.dispersion(now), float(now.weight.mean())
        unit = sqrt(dispersion / mean_weight)
        score, weight, present = now.score / (unit * mean_weight), now.weight / mean_weight, old.beta / unit
        effects = dict(zip(old.features, present.tolist(), strict=True))
        screen = Screen(space, rows, score, weight, effects, price, self.search.effort, self._random, self._resting[k])
        offers = {proposal.place: proposal.features for proposal in screen.proposals()}
        pool = self._pool(old, [feature for features in offers.values() for feature in features])

        sums, padding = moments(products(pool), rows.bins, rows.values, score, weight), (0, len(pool) - len(present))
        beta, precision = np.pad(present, padding), np.pad(old.penalty / mean_weight, padding, constant_values=inf)
        terms = terms_for(space, pool, present, sums, price, self._spread / unit)
        for damping in _DAMPINGS:
            gram = damping * sums.gram
            chosen = select_whole(space, pool, gram, sums.gradient + gram @ beta, precision, terms, self._room(k))
            kept, step = np.flatnonzero(chosen.precision < inf), chosen.beta - beta
            new = Equation(tuple(pool[i] for i in kept), chosen.beta[kept] * unit, chosen.precision[kept] * mean_weight)
            eta = new.eta(rows)
            # The step is trusted if the deviance bends no more than half as much again as the damped quadratic does.
            foreseen = 1.5 * step @ gram @ step - 2 * step @ sums.gradient
            if (self._response(k, eta).deviance - now.deviance) / dispersion <= foreseen + 1:
                self.equations[k], self._etas[k] = new, eta
                break
        entered = set(self.equations[k].features) - set(old.features)
        self._resting[k] = {place for place, features in offers.items() if place[0] and entered.isdisjoint(features)}
        return len(entered)

    def _response(self, k: int, eta: Floats | None = None) -> Working:
        etas = self._etas if eta is None else [*self._etas[:k], eta, *self._etas[k + 1 :]]
        return response(self.search.family, self.rows, etas, k)

    def dispersion(self, now: Working) -> float:
        """The variance of the scores over their information, which also holds for counts that are overdispersed. Each
        feature is charged two degrees of freedom, since it was chosen to fit.
        """
        if self._labels:
            return float(self.rows.weight @ self.rows.weight / self.rows.weight.sum())
        free = max(1 - 2 * self.size / len(self.rows), 0.2)
        return max(float(now.score @ now.score / now.weight.sum()) / free, 1e-9 * self._first_dispersion)

    def _pool(self, old: Equation, offered: list[Feature]) -> list[Feature]:
        space, mains = self.search.space, {feature[0].axis for feature in old.features if len(feature) == 1}
        lacking = [(piece.upright(),) for feature in old.features for piece in feature if piece.axis not in mains]
        pool = dict.fromkeys([*old.features, *space.required, *lacking, *offered])
        return [f for f in pool if space.sign(f) is not None and (len(f) < 2 or space.allows(axes_of(f)))]

    def _room(self, k: int) -> int:
        """The most features that equation k may have. It leaves the later classes their share of what is spare."""
        spare = self.search.most - self.size
        return len(self.equations[k].features) + min(spare, max(1, spare // (len(self.equations) - k)))
