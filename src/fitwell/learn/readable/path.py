"""The search on one set of rows: as the price of a parameter falls, features enter, change places and leave."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.families import Family, NegativeBinomial
from fitwell.engine.products import moments
from fitwell.engine.relevance import BARRED, FIXED, HELD, Selection, Terms, select
from fitwell.engine.working import Working
from fitwell.learn.readable.equations import Equation, polished, response
from fitwell.learn.readable.pieces import Feature, axes_of, products
from fitwell.learn.readable.prices import Effort, opening, toll
from fitwell.learn.readable.screen import Place, Screen
from fitwell.learn.readable.space import Binned, Space
from fitwell.learn.readable.tune import T
from fitwell.table.source import Local

_DAMPINGS = (1, 2, 4, 16, 64)
_UNITLESS_LINKS = ("log", "logit", "probit", "cloglog", "cauchit", "softmax")


@dataclass(frozen=True, eq=False)
class Search:
    """What the paths of one fit share. `null` is the model with one mean, and `most` the cap on parameters."""

    space: Space
    family: Family
    null: Sequence[Equation]
    effort: Effort
    most: int
    seed: int


@dataclass(eq=False)
class Path:
    search: Search
    rows: Binned
    resting: dict[int, set[Place]] = field(default_factory=lambda: defaultdict(set))

    def __post_init__(self) -> None:
        search = self.search
        self.equations = polished(search.space, search.family, Local([self.rows]), search.null)
        self.etas = [equation.eta(self.rows) for equation in self.equations]
        self.random = np.random.default_rng(search.seed % 2**64)
        _, score, weight = self._response(0)
        self.first_dispersion = float(score @ score / weight.sum())
        # No effect is expected to be much larger than the spread of the target, or than 1 on a log or logit scale.
        self.spread = self.first_dispersion / float(weight.mean())
        if search.family.link in _UNITLESS_LINKS:
            self.spread = min(self.spread, 1.0) if len(self.equations) == 1 else 1.0

    @property
    def size(self) -> int:
        return sum(len(equation.features) for equation in self.equations)

    def lower(self, price: float, settle: bool = False) -> None:
        """Move to a new price, with further rounds while the model is changing fast, or to `settle` it."""
        for _ in range(self.search.effort.rounds if self.spread > 0 else 0):
            entered = sum(self._round(k, price) for k in range(len(self.equations)))
            if entered <= (0 if settle else T.again * self.size):
                break

    def _response(self, k: int, eta: Floats | None = None) -> Working:
        etas = self.etas if eta is None else [*self.etas[:k], eta, *self.etas[k + 1 :]]
        return response(self.search.family, self.rows, etas, k)

    def _dispersion(self, now: Working) -> float:
        """The variance of the scores over their information, which also holds for counts that are overdispersed."""
        family, count = self.search.family, len(self.rows)
        ratio = (
            float(now.score @ now.score / now.weight.sum())
            * count
            / max(count - 2 * self.size / len(self.etas), 0.2 * count)
        )
        if family.has_classes and set(self.rows.y[:1000] % 1) == {0}:
            return float(self.rows.weight @ self.rows.weight / self.rows.weight.sum())
        return max(ratio, 1e-9 * self.first_dispersion)

    def _round(self, k: int, price: float) -> int:
        """Screen for candidates, select among them and the present features, and step. Gives the number that entered."""
        space, rows, old, now = self.search.space, self.rows, self.equations[k], self._response(k)
        if not 0 < now.weight.sum() < inf or now.deviance == inf:
            return 0
        dispersion, mean_weight = self._dispersion(now), float(now.weight.mean())
        unit = np.sqrt(dispersion / mean_weight)
        effects = dict(zip(old.features, (old.beta / unit).tolist(), strict=True))
        score, weight = now.score / (unit * mean_weight), now.weight / mean_weight
        proposals = Screen(
            space, rows, score, weight, effects, price, self.search.effort, self.random, self.resting[k]
        ).proposals()
        offers = {proposal.place: proposal.features for proposal in proposals}
        mains = [(piece.upright(),) for feature in old.features if len(feature) > 1 for piece in feature]
        alone = {feature[0].axis for feature in old.features if len(feature) == 1}
        extra = [
            *space.required,
            *(f for f in mains if f[0].axis not in alone),
            *(f for fs in offers.values() for f in fs),
        ]
        pool = [f for f in dict.fromkeys([*old.features, *extra]) if space.sign(f) is not None]

        gram, gradient, scatter = moments(products(pool), rows.bins, rows.values, score, weight)
        padding = (0, len(pool) - len(old.features))
        beta, precision = (
            np.pad(old.beta / unit, padding),
            np.pad(old.penalty / mean_weight, padding, constant_values=inf),
        )
        terms = self._terms(pool, old, price, unit)
        noise = np.maximum(scatter / np.maximum(np.diag(gram) - gram[0] ** 2 / gram[0, 0], 1e-6), T.calm) ** T.robust
        terms = terms._replace(price=terms.price * noise, toll=terms.toll * noise)
        most = self.search.most - self.size + len(old.features)
        most = min(most, len(old.features) + max(1, (most - len(old.features)) // (len(self.etas) - k)))
        for damping in _DAMPINGS:
            chosen = self._select(pool, damping * gram, gradient + damping * gram @ beta, precision, terms, most)
            kept = np.flatnonzero(chosen.precision < inf)
            new = Equation(tuple(pool[i] for i in kept), chosen.beta[kept] * unit, chosen.precision[kept] * mean_weight)
            step, eta = chosen.beta - beta, new.eta(rows)
            # The step is trusted if the deviance bends no more than half as much again as the damped quadratic does.
            foreseen = 1.5 * damping * step @ gram @ step - 2 * step @ gradient
            if (self._response(k, eta).deviance - now.deviance) / dispersion <= foreseen + 1:
                self.equations[k], self.etas[k] = new, eta
                break
        entered = set(self.equations[k].features) - set(old.features)
        self.resting[k] = {place for place, features in offers.items() if place[0] and entered.isdisjoint(features)}
        return len(entered)

    def _terms(self, pool: list[Feature], old: Equation, price: float, unit: float) -> Terms:
        space, members, required = (
            self.search.space,
            Counter(map(axes_of, old.features)),
            set(self.search.space.required),
        )
        opens = [opening(len(f)) * (members[axes_of(f)] <= (i < len(old.features))) for i, f in enumerate(pool)]
        order, choice = np.array([len(f) for f in pool]), np.array([sum(piece.choice for piece in f) for f in pool])
        gentle = np.array([any(piece.is_ramp for piece in f) or f in required for f in pool])
        typical = T.tau * np.sqrt(self.spread / np.where(gentle, T.ramp, 1) / np.array(T.tight)[order])
        size = np.pad(np.abs(old.beta), (0, len(pool) - len(old.beta)))
        least = unit**2 / (typical * np.maximum(typical, T.huber * size)) * (order > 0)
        due = toll(np.maximum(order, 1), choice, np.array(opens))
        return Terms(
            price * (1 + T.mult * due) + np.array([sum(piece.chance for piece in f) for f in pool]),
            price * due * (1 - T.mult),
            least,
            np.array([space.sign(f) for f in pool], float),
            np.array([FIXED * (f in required) for f in pool]),
        )

    def _select(
        self, pool: list[Feature], gram: Floats, target: Floats, precision: Floats, terms: Terms, most: int
    ) -> Selection:
        """Select, and again while a forced term or the main effect of an interaction is lacking. Its best feature is
        then held in; if that fails, the interactions that need it are barred.
        """
        terms, tried = terms._replace(status=terms.status.copy()), set()
        term_of = [axes_of(feature) for feature in pool]
        while True:
            chosen = select(gram, target, precision, terms, most)
            present = {term for term, alpha in zip(term_of, chosen.precision, strict=True) if alpha < inf}
            needed = {(axis,) for term in present for axis in term} | (set(self.search.space.forced) - tried)
            if not (lacking := sorted(needed - present)):
                return chosen
            for term in lacking:
                fit = [i for i, its in enumerate(term_of) if its == term and chosen.evidence[i] * terms.sign[i] >= 0]
                if term in tried or not fit:
                    terms.status[[i for i, its in enumerate(term_of) if set(term) < set(its)]] = BARRED
                else:
                    terms.status[max(fit, key=lambda i: abs(chosen.evidence[i]))] = HELD
                tried.add(term)
            precision = chosen.precision
