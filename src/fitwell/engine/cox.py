"""Cox's partial likelihood, with Efron's or Breslow's treatment of ties.

The formulas are those of Therneau and Grambsch, *Modeling Survival Data*. The rows are never sorted. Those that enter
and leave the same risk sets share a cell, so a pass over the blocks adds up risks by cell, and the risk sets are
running sums of the cells.
"""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.cholesky import ALIASED, Cholesky, null_space
from fitwell.engine.kernels import kernel
from fitwell.engine.matrix import Matrix
from fitwell.engine.minimise import Minimum, minimise
from fitwell.engine.problem import Sums, require_squarable
from fitwell.engine.quadratic import independent
from fitwell.table.source import Source

CHUNK_VALUES = 500_000  # of a matrix by cell that are copied at once, which then stay in the cache


def cell_keys(event_times: Floats, time: Floats, event: Floats, stratum: Ints) -> Ints:
    """Numbers that order rows by stratum, then by the event times that they reach, and then with the events first."""
    order = np.argsort(time)  # a search for sorted values stays in the cache
    reached = np.empty(len(time), np.int64)
    reached[order] = np.searchsorted(event_times, time[order], side="right")
    return np.asarray(2 * (stratum.astype(np.int64) * (len(event_times) + 1) + reached) + (event == 0))


@dataclass(frozen=True, eq=False)
class RiskCells:
    """The distinct `cell_keys` in order, with the number of `rows` and the `weight` of each.

    The risk set of a cell of events is that cell, and all the later ones of its stratum.
    """

    event_times: Floats
    keys: Ints
    rows: Floats
    weight: Floats

    @cached_property
    def is_event(self) -> Mask:
        return np.asarray(self.keys % 2 == 0)

    @cached_property
    def stratum(self) -> Ints:
        return self.keys // 2 // (len(self.event_times) + 1)

    @cached_property
    def reached(self) -> Ints:
        """How many of the event times are at or before the cell's."""
        return self.keys // 2 % (len(self.event_times) + 1)

    @cached_property
    def events(self) -> Floats:
        return self.rows * self.is_event

    def running(self, values: Floats) -> Floats:
        """Sums over each cell and the earlier ones of its stratum, in the place of the `values`."""
        _accumulate(values.reshape(len(values), -1), self.stratum, False)
        return values


@dataclass(frozen=True, eq=False)
class CoxBlock:
    """A matrix with an intercept, whose `y` marks the events. Row i is in the cell `cells[place[i]]`."""

    x: Matrix
    cells: Ints
    place: Ints

    @cached_property
    def cell(self) -> Ints:
        return self.cells[self.place]

    def eta(self, beta: Floats) -> Floats:
        return self.x.times(np.r_[0.0, beta]) + self.x.offset

    def risk(self, beta: Floats) -> Floats:
        """w exp(η)."""
        with np.errstate(over="ignore"):
            return np.asarray(self.x.weight * np.exp(self.eta(beta)))

    def sums_by_cell(self, values: Floats) -> Floats:
        """X' values within each of the block's cells."""
        x = self.x
        sums = np.zeros((len(self.cells), x.layout.width + 1))
        _add_rows(sums, self.place, values, x.numbers, x.columns, x.joined, x.joining.starts, x.joining.members)
        return sums[:, :-1]


class _Steps(NamedTuple):
    """Efron's method takes the d events of a cell in d steps, at each of which the share f = 0, 1/d, ... of their risk
    has gone. These are sums over the steps, each times the events' mean weight. `left` is what remains of the risk set,
    as a share of it.
    """

    logs: Floats  # log(left)
    first: Floats  # 1 / left
    first_f: Floats  # f / left
    second: Floats  # 1 / left²
    second_f: Floats  # f / left²
    second_ff: Floats  # f² / left²


@dataclass(frozen=True, eq=False)
class RiskSets:
    """At some β, for each cell: the `total` risk of its risk set, and the `means` of x there, weighted by risk.

    The cells that are `tied` also have `tied_means`: their own sums of risk × x, over the same total.
    """

    cells: RiskCells
    beta: Floats
    total: Floats
    means: Floats
    tied: Ints
    tied_means: Floats
    steps: _Steps
    event_eta: float

    @property
    def log_likelihood(self) -> float:
        cells = self.cells
        with np.errstate(all="ignore"):
            logs = np.log(self.total[cells.is_event])
        return float(self.event_eta - cells.weight[cells.is_event] @ logs - self.steps.logs.sum())

    def cumulative_hazard(self) -> Floats:
        """The baseline's, up to and including each cell, where η is 0."""
        return self.cells.running(self.steps.first / self.total)

    def hazard_variance(self) -> Floats:
        """The variance of `cumulative_hazard` if β were known."""
        return self.cells.running(self.steps.second / self.total**2)

    def hazard_moments(self) -> Floats:
        """The integral of the mean of x against `cumulative_hazard`, which is minus its derivative in β."""
        return self.cells.running(self.mixed(self.steps.second / self.total, self.steps.second_f / self.total))

    def exposure(self, multiplier: Floats | float = 1.0) -> Floats:
        """The hazard that a cell's rows have met. Tied events leave one by one, and so miss some of their own."""
        met = self.cells.running(multiplier * self.steps.first / self.total)
        return met - multiplier * self.steps.first_f / self.total

    def mixed(self, of_means: Floats, of_tied: Floats) -> Floats:
        result = self.means * of_means[:, None]
        result[self.tied] -= self.tied_means * of_tied[self.tied, None]
        return result

    def squared_means(self, multiplier: Floats) -> Floats:
        """Σ over all the steps of x̄ x̄', times a multiplier that is not negative."""
        steps = self.steps
        roots = np.sqrt(multiplier * steps.second)
        events = np.flatnonzero(self.cells.is_event)
        total = np.zeros((len(self.beta),) * 2)
        for part in np.array_split(events, 1 + len(events) * len(self.beta) // CHUNK_VALUES):
            scaled = self.means[part] * roots[part, None]
            total += scaled.T @ scaled
        cross = (self.means[self.tied].T * (multiplier * steps.second_f)[self.tied]) @ self.tied_means
        own = (self.tied_means.T * (multiplier * steps.second_ff)[self.tied]) @ self.tied_means
        return np.asarray(total - cross - cross.T + own)


class CoxDerivatives(NamedTuple):
    """The score, and the information. `squares` is the part of its diagonal that does not cancel."""

    score: Floats
    information: Floats
    squares: Floats


@dataclass(frozen=True)
class CoxSolution:
    """Aliased columns have the coefficient 0, and the columns of `null_space` are constant within every risk set."""

    minimum: Minimum
    null_log_likelihood: float
    aliased: Mask
    null_space: Floats


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """Of coefficients for all the columns of the `blocks` but the intercept."""

    blocks: Source[CoxBlock]
    cells: RiskCells
    width: int
    efron: bool = True

    def solve(self) -> CoxSolution:
        start = np.zeros(self.width)
        null = self.risk_sets(start)
        first = self.derivatives(null)
        require_squarable(first.squares)
        null_sums = Sums(-2 * null.log_likelihood, first.score, first.information, 0.0)
        varying = np.flatnonzero(np.diag(first.information) > ALIASED * first.squares)
        kept = np.isin(np.arange(self.width), independent(first.information, varying))

        def objective(beta: Floats) -> Sums:
            return self._sums(beta) if beta.any() else null_sums

        best = minimise(objective, start, np.eye(self.width)[:, kept], self._moves)
        information = np.zeros_like(first.information)  # without the rounding in the columns that do not vary
        information[np.ix_(varying, varying)] = first.information[np.ix_(varying, varying)]
        upper = np.asarray(np.linalg.cholesky(information[np.ix_(kept, kept)], upper=True))
        factor = Cholesky(upper, kept, inf)
        return CoxSolution(best, -null_sums.deviance / 2, ~kept, null_space(information, factor))

    def risk_sets(self, beta: Floats) -> RiskSets:
        cells = self.cells

        def one(block: CoxBlock) -> tuple[Ints, Floats, float]:
            event_eta = float((block.x.weight * block.x.y) @ block.eta(beta))
            return block.cells, block.sums_by_cell(block.risk(beta)), event_eta

        sums = np.zeros((len(cells.keys), self.width + 1))
        event_eta = 0.0
        for places, part, eta in self.blocks.map(one):
            _add_at(sums, places, part)
            event_eta += eta
        tied = np.flatnonzero((cells.events > 1) & self.efron)
        own = sums[tied]
        _accumulate(sums, cells.stratum, True)
        total = np.maximum(sums[:, 0], np.finfo(float).tiny)
        share = np.zeros(len(total))
        with np.errstate(all="ignore"):
            sums /= total[:, None]
            own /= total[tied, None]
        share[tied] = own[:, 0]
        steps = _Steps(*_steps(cells.events, cells.weight, share, self.efron))
        return RiskSets(cells, beta, total, sums[:, 1:], tied, own[:, 1:], steps, event_eta)

    def derivatives(self, sets: RiskSets, multiplier: Floats | None = None) -> CoxDerivatives:
        """With each cell's part times a `multiplier`: a function of time, for a test of proportional hazards."""
        by_cell = np.ones(len(sets.total)) if multiplier is None else multiplier
        exposure = sets.exposure(by_cell)
        beta = sets.beta

        def one(block: CoxBlock) -> Floats:
            expected = block.risk(beta) * exposure[block.cell]
            observed = block.x.weight * block.x.y * by_cell[block.cell]
            return np.vstack(block.x.products(observed - expected, expected))

        products = self.blocks.reduce(one)
        squares = products[2:, 1:]
        return CoxDerivatives(products[0, 1:], squares - sets.squared_means(by_cell), np.diag(squares))

    def _sums(self, beta: Floats) -> Sums:
        sets = self.risk_sets(beta)
        if not np.isfinite(log_likelihood := sets.log_likelihood):
            return Sums(inf, np.zeros(1), np.zeros(1), inf)
        with np.errstate(all="ignore"):  # at a trial step that will be halved
            score, information, _ = self.derivatives(sets)
        return Sums(-2 * log_likelihood, score, information, 0.0)

    def _moves(self, step: Floats) -> Floats:
        """No single row shows that the likelihood is monotone, so a long step can raise only the suspicion."""
        longest = self.blocks.reduce(lambda block: np.abs(block.x.times(np.r_[0.0, step])).max(initial=0), max)
        return np.array([longest, longest])


@dataclass(frozen=True, eq=False)
class ScoreResiduals:
    """Each row's part in the score: δ (x - x̄) at its event, less ∫ (x - x̄) exp(η) dH₀ over its time at risk."""

    beta: Floats
    exposure: Floats
    event_means: Floats
    moments: Floats

    @classmethod
    def of(cls, sets: RiskSets) -> "ScoreResiduals":
        steps = sets.steps
        event_means = sets.mixed(steps.first / sets.cells.weight, steps.first_f / sets.cells.weight)
        missed = sets.mixed(steps.second_f / sets.total, steps.second_ff / sets.total)
        return cls(sets.beta, sets.exposure(), event_means, sets.hazard_moments() - missed)

    def __call__(self, block: CoxBlock) -> Floats:
        """Times the rows' weights."""
        x = block.x.dense()[:, 1:]
        cell = block.cell
        observed = (block.x.weight * block.x.y)[:, None] * (x - self.event_means[cell])
        expected = block.risk(self.beta)[:, None] * (x * self.exposure[cell, None] - self.moments[cell])
        return np.asarray(observed - expected)


@kernel
def _add_rows(
    sums: Floats, place: Ints, values: Floats, numbers: Floats, columns: Ints, joined: Ints, starts: Ints, members: Ints
) -> None:
    """X'v by cell: sums[place[i]] += values[i] × row i of X, whose factors are joined codes as in `kernels`."""
    for i in range(len(place)):
        cell = place[i]
        for j in range(len(columns)):
            sums[cell, columns[j]] += values[i] * numbers[j, i]
        for j in range(len(joined)):
            for k in range(members.shape[1]):
                sums[cell, members[starts[j] + joined[j, i], k]] += values[i]


@kernel
def _add_at(sums: Floats, places: Ints, part: Floats) -> None:
    """sums[places[i]] += part[i], as `np.add.at` does."""
    for i in range(len(places)):
        for j in range(sums.shape[1]):
            sums[places[i], j] += part[i, j]


@kernel
def _accumulate(values: Floats, stratum: Ints, backward: bool) -> None:
    """Running sums within each stratum, in place: from its last row if `backward`, as over risk sets."""
    for step in range(1, len(values)):
        here = len(values) - 1 - step if backward else step
        before = here + 1 if backward else here - 1
        if stratum[here] == stratum[before]:
            for j in range(values.shape[1]):
                values[here, j] += values[before, j]


@kernel
def _steps(events: Floats, weight: Floats, share: Floats, efron: bool) -> Floats:
    """The fields of `_Steps`. `share` is the events' own part of the risk."""
    sums = np.zeros((6, len(events)))
    for cell in range(len(events)):
        count = int(events[cell] if efron else min(events[cell], 1))
        for step in range(count):
            f = step / count
            left = 1 - f * share[cell]
            first = weight[cell] / count / left
            if step:
                sums[0, cell] += weight[cell] / count * np.log(left)
            sums[1, cell] += first
            sums[2, cell] += first * f
            sums[3, cell] += first / left
            sums[4, cell] += first / left * f
            sums[5, cell] += first / left * f * f
    return sums
