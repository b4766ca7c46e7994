"""The search for a plan: each table in turn is found in fine cells and simplified, and then all are fitted together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb, log

from fitwell.fitted.plan import Plan
from fitwell.learn.readable.axes import Axis, Side
from fitwell.learn.readable.backfit import Backfit
from fitwell.learn.readable.constraints import without_false_turns
from fitwell.learn.readable.crossing import Crossing
from fitwell.learn.readable.effects import FineEffect, Key
from fitwell.learn.readable.line_penalty import LinePenalty, SizeLimits
from fitwell.learn.readable.numbers import Number
from fitwell.learn.readable.rules import Rules
from fitwell.learn.readable.screening import pairs, triples

# A variable gets a table at odds of 1 to 10, since a shrunk table of noise costs less than a true one that is left out.
_ODDS_AGAINST = 10
# Among more variables the odds fall towards even, or each table of noise would let in another, up to dozens.
_MAX_LENIENT = 50
_CHOSEN_ENTRY = 2.0  # evidence beyond Bonferroni's share, which noise then has about one time in twenty
MAX_TRIED = 12  # new interactions in a sweep: half as many again as a model keeps, since their screen ranks roughly
_MAX_CROSSED = 80  # variables, whose pairs take half a second to rank however few the rows
SIDE_CELLS = {2: 24, 3: 7}  # of each side, by their number: enough for the hours of a day, or the days of a week
# The least ratios of prior to noise.
_FORCED_RATIO = 30.0  # for a table that was asked for: its best known effect is then within 3% of a GLM's
GIVEN_RATIO = 300.0  # for one whose lines were given too: within 0.3%
_NOISE_EVIDENCE = 0.4  # that a variable of pure noise gets on average, since its variance is chosen to suit it
_UNEVEN = 1.2  # the ratio of a table's own noise to the usual, under which a second fit would change little


@dataclass(frozen=True)
class Effort:
    """The search makes so many `sweeps` of at most so many `rows`, and crosses its `crossed` leading variables.

    A sweep tries at most so many `new` variables.
    """

    sweeps: int
    rows: int
    crossed: int
    new: int


# Judgements that trade time for accuracy.
EFFORTS = {
    "quick": Effort(4, 200_000, 15, 40),
    "normal": Effort(5, 400_000, 30, 100),
    "thorough": Effort(8, 1_000_000, 60, 300),
}


class PlanSearch:
    """A table's key has its axes in the order of `axes`. `jumps` are the cells at which interactions have stepped."""

    def __init__(self, fit: Backfit, axes: Sequence[Axis], rules: Rules, effort: Effort):
        self.fit = fit
        self.axes = axes
        self.rules = rules
        self.effort = effort
        self.line_penalty = LinePenalty(self._forced())
        self.jumps: dict[Axis, tuple[int, ...]] = {}

    def plan(self, limits: SizeLimits) -> Plan:
        self.fit.begin(self.axes)
        for sweep in range(self.effort.sweeps):
            self.line_penalty = self.line_penalty.given(self.fit.residuals)
            self._sweep_variables()
            if sweep and self.rules.order > 1:
                self._sweep_interactions(adds=sweep < self.effort.sweeps - 1)
            self.settle(limits)
        if not self._is_beyond_noise():
            self.settle(replace(limits, tables=len(self.line_penalty.forced)))
        plan = Plan(tuple(effect.planned() for effect in self.fit.effects.values()), self.fit.residuals.dispersion)
        tables = dict(zip(self.fit.effects, without_false_turns(plan, *self.fit.last).tables, strict=True))
        controls = [tables.pop(key) for key in list(tables) if self._is_control(key[0])]
        return Plan(tuple(tables.values()), plan.dispersion, tuple(replace(one, directions=(0,)) for one in controls))

    def _is_control(self, axis: Axis) -> bool:
        return not axis.sources.isdisjoint(self.rules.controls)

    def settle(self, limits: SizeLimits) -> None:
        """Bring the tables within some limits, and fit them together."""
        tables = [effect.table for effect in self.fit.effects.values()]
        self.line_penalty, tables = self.line_penalty.within(limits, tables, len(self.fit.base))
        self.fit.hold(tables)
        self.fit.fit(self.line_penalty.margin, self.line_penalty.forced)

    def _is_beyond_noise(self) -> bool:
        """Whether the tables together are. Each one alone needs little evidence once there are others.

        A control says nothing of the tables, and a forced table that the rows do not support counts against no other.
        """
        tables = [effect.table for key, effect in self.fit.effects.items() if not self._is_control(key[0])]
        evidence = sum(max(table.fine.smoothed.evidence, 0) for table in tables)
        return evidence > _NOISE_EVIDENCE * len(self.axes) + _CHOSEN_ENTRY + 2 * log(max(len(self.axes), 1))

    def _forced(self) -> list[Key]:
        """The terms that were asked for, and each of their variables alone. A date stands for its trend."""
        first = {source: axis for axis in reversed(self.axes) for source in axis.sources}
        terms = [
            {first[name] for name in term}
            for term in (*self.rules.forced, *({name} for name in self.rules.controls))
            if term <= first.keys()
        ]
        alone = [(axis,) for axis in self.axes if axis.given or any(axis in term for term in terms)]
        return list(dict.fromkeys([*alone, *(tuple(filter(term.__contains__, self.axes)) for term in terms)]))

    def _sweep_variables(self) -> None:
        """The more of the variables have tables, the less evidence another needs (Scott and Berger, 2010)."""
        against = max(_ODDS_AGAINST * (_MAX_LENIENT / max(len(self.axes), _MAX_LENIENT)) ** 2, 1)
        for axis in self.fit.by_importance(self._promising()):
            self.fit.release((axis,))
            others = sum(len(key) == 1 for key in self.fit.effects)
            odds = (len(self.axes) - others) / (others + 1)
            cells = replace(axis, jumps=self.jumps[axis]) if isinstance(axis, Number) and axis in self.jumps else axis
            if fine := self.believed((axis,), cells, 2 * log(max(odds / against, 1))):
                self._offer(fine)

    def _promising(self) -> list[Axis]:
        """The variables that have a table or must, and the new ones that the residuals follow most. This is iterated
        sure independence screening (Fan and Lv, 2008).
        """
        new = [
            axis for axis in self.axes if (axis,) not in self.fit.effects and (axis,) not in self.line_penalty.forced
        ]
        if len(new) <= self.effort.new:
            return list(self.axes)
        promises = {axis: promise for axis in new if (promise := self.fit.promise(axis)) is not None}
        passed_over = set(sorted(promises, key=promises.__getitem__, reverse=True)[self.effort.new :])
        return [axis for axis in self.axes if axis not in passed_over]

    def _sweep_interactions(self, adds: bool) -> None:
        """An interaction must outweigh the number that could have been chosen, as in Bonferroni's rule."""
        sides = {order: self._sides(cells) for order, cells in SIDE_CELLS.items() if order <= self.rules.order}
        mains = {key[0] for key in self.fit.effects if len(key) == 1}

        def needed(key: Key) -> float:
            count = comb(len(mains) if mains.issuperset(key) else len(sides[2]), len(key))
            others = sum(len(other) > 1 for other in self.fit.effects)
            return _CHOSEN_ENTRY + 2 * log(max(count / (others + 1), 1))

        present = [key for key in dict.fromkeys([*self.fit.effects, *self.line_penalty.forced]) if len(key) > 1]

        def update(key: Key) -> None:
            self.fit.release(key)
            if all(axis in sides[len(key)] for axis in key):
                crossing = Crossing(tuple(sides[len(key)][axis] for axis in key))
                if fine := self.believed(key, crossing, needed(key)):
                    self._offer(self.with_jumps(fine, crossing))

        def is_new(key: Key) -> bool:
            sources = frozenset().union(*(axis.sources for axis in key))
            return key not in present and not any(banned <= sources for banned in self.rules.forbidden)

        for key in present:
            update(key)
        if not adds:
            return
        evidence = dict(pairs(sides[2], self.fit.residuals, is_new))
        evidence.update(triples(sides.get(3, {}), self.fit.effects, self.fit.residuals, is_new))
        for key in sorted(evidence, key=lambda key: needed(key) - evidence[key])[:MAX_TRIED]:
            if evidence[key] > needed(key) / 2:  # a screen is rough
                update(key)

    def _sides(self, cells: int) -> dict[Axis, Side]:
        """The leading variables, and any that are crossed already, as sides."""
        crossed = {axis for key in [*self.fit.effects, *self.line_penalty.forced] if len(key) > 1 for axis in key}
        count = int(
            min(
                self.effort.crossed * (self.effort.rows / len(self.fit.rows.frame)) ** 0.5,
                self.effort.new,
                _MAX_CROSSED,
            )
        )
        leading = crossed.union(self.fit.by_importance(self.axes)[:count])
        sides = {}
        for axis in (axis for axis in self.axes if axis in leading and not self._is_control(axis)):
            fine = effect.table.fine if (effect := self.fit.effects.get((axis,))) else None
            side = axis.side(fine.smoothed, fine.weights, cells) if fine else axis.side(None, None, cells)
            if side is not None:
                sides[axis] = side
        return sides

    def believed(self, key: Key, cells: Axis | Crossing, needed: float) -> FineEffect | None:
        """A table's effect in what the others leave, if it has the evidence `needed`."""
        is_forced = key in self.line_penalty.forced
        least = (GIVEN_RATIO if all(axis.given for axis in key) else _FORCED_RATIO) if is_forced else 0.0
        sums = self.fit.residuals.sums(cells.code, cells.size)
        smoothed = cells.smoothed(sums, least)
        is_free = not self.fit.rows.task.classes  # a class's variance follows from its chance
        if is_free and smoothed.evidence > needed and (ratio := sums.scatter(smoothed.values)) > _UNEVEN:
            sums = sums.noisier(ratio)
            smoothed = cells.smoothed(sums, least)
        is_found = smoothed.evidence > needed and sums.loss(smoothed.values) > self.line_penalty.line
        return FineEffect(key, cells, sums, smoothed) if is_found or is_forced else None

    def _offer(self, fine: FineEffect) -> None:
        if table := self.line_penalty.simplified_if_worthwhile(fine):
            self.fit.take(table)

    def with_jumps(self, fine: FineEffect, crossing: Crossing) -> FineEffect:
        """An interaction can step where neither variable's own table does, and within one of its coarse cells."""
        sides = list(crossing.sides)
        for place, axis in enumerate(fine.axes):
            if isinstance(axis, Number) and not axis.given:
                multipliers = crossing.along(place, fine.smoothed, fine.sums)
                sums = self.fit.residuals.times(multipliers).sums(axis.code, axis.size)
                if jumps := replace(axis, direction=0).smoothed(sums, 0.0).jumps:
                    self.jumps[axis] = tuple({*self.jumps.get(axis, ()), *jumps})
                    sides[place] = axis.coarse(jumps, SIDE_CELLS[len(sides)])
        if sides == list(crossing.sides):
            return fine
        stepped = self.believed(fine.axes, Crossing(tuple(sides)), 0.0)
        return stepped if stepped and stepped.smoothed.evidence > fine.smoothed.evidence else fine
