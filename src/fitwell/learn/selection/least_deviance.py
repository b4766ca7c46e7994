"""The subsets of least deviance for each size, in any family, by branch and bound.

Dropping terms cannot lower the deviance. So a model whose deviance is no less than that of a smaller one, found
earlier, rules out all of its own subsets down to that size (Furnival and Wilson, 1974).
"""

from dataclasses import dataclass, field
from math import inf

from fitwell.core.errors import FitwellError
from fitwell.engine.submodels import FullDerivatives, Submodel, Submodels
from fitwell.learn.selection.candidates import Candidates

MAX_FITS = 20_000  # under a minute for a few thousand rows, and enough for every subset of 14 terms
TIE = 1e-9  # of the null deviance: fits converge no further than this

Terms = frozenset[int]


def least_deviance(models: Submodels, candidates: Candidates, max_size: int) -> dict[Terms, Submodel]:
    """From the smallest up. A size is left out if a smaller subset fits as well. θ is that of the full model."""
    every = frozenset(range(len(candidates.columns)))
    search = _Search(models, candidates, max_size)
    full = models.afresh(candidates.columns_of(every))
    search.note(every, full)
    search.visit(every, full, candidates.fixed)
    ranks = [rank for rank in sorted(search.best) if search.best[rank][1].deviance < search.least(rank - 1)]
    return dict(search.best[rank] for rank in ranks)


@dataclass
class _Search:
    """`best` has the terms and the fit of least deviance so far, by rank."""

    models: Submodels
    candidates: Candidates
    max_size: int
    best: dict[int, tuple[Terms, Submodel]] = field(default_factory=dict)
    fits: int = 0

    def least(self, rank: int) -> float:
        """What a model must get below, to beat all those of up to that rank."""
        deviances = (fit.deviance for own, (_, fit) in self.best.items() if own <= rank)
        return min(deviances, default=inf) - TIE * self.models.null.deviance

    def note(self, terms: Terms, fit: Submodel) -> None:
        if fit.rank - self.models.null.rank > self.max_size and terms != self.candidates.fixed:
            return
        has_idle_terms = fit.rank in self.best and terms < self.best[fit.rank][0]
        if has_idle_terms or fit.deviance < self.least(fit.rank):
            self.best[fit.rank] = (terms, fit)

    def visit(self, terms: Terms, fit: Submodel, held: Terms) -> None:
        """Search the subsets of a fit's terms that have the `held` ones.

        The term that is missed most leads the largest branch, which is searched last, when the bounds are tightest.
        """
        near = self.models.slopes(fit)
        branches = {term: self._without(terms, term, near) for term in sorted(terms - held)}
        ordered = sorted(branches, key=lambda term: -branches[term][1].deviance)
        for place, term in reversed(list(enumerate(ordered))):
            rest, smaller = branches[term]
            kept = held.union(ordered[:place], *(self.candidates.margins[other] for other in ordered[:place]))
            if not kept < rest:
                continue
            rank = self.models.rank(self.candidates.columns_of(kept))
            is_small_enough = rank - self.models.null.rank <= self.max_size or kept == self.candidates.fixed
            if is_small_enough and (smaller.deviance < self.least(rank) or smaller.rank == fit.rank):
                self.visit(rest, smaller, kept)

    def _without(self, terms: Terms, term: int, near: FullDerivatives) -> tuple[Terms, Submodel]:
        """The interactions that contain the term go with it."""
        self.fits += 1
        if self.fits > MAX_FITS:
            raise FitwellError(
                f"The search was given up after {MAX_FITS:,} fits, as too many subsets fit about equally well. Offer "
                "fewer terms, lower `max_size`, or use fw.Stepwise or fw.ElasticNet."
            )
        rest = frozenset(other for other in terms if other != term and term not in self.candidates.margins[other])
        fit = self.models.refit(near, self.candidates.columns_of(rest))
        self.note(rest, fit)
        return rest, fit
