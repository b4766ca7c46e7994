"""What a table and its lines must add to the fit, and how that rises until a model is within its limits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import inf

from fitwell.fitted.tariff import free_parameters
from fitwell.learn.readable.effects import FineEffect, Key, Simplified
from fitwell.learn.readable.residuals import Residuals

MAX_INTERACTIONS = 8  # that the search adds; a reader cannot hold more in mind

# A line must add the lesser of two shares. Both are judgements, checked on splits of training rows.
_SHARE_OF_EXPLAINED = 1e-4  # of the deviance explained, so that 100 lines cost 1% of the skill
_SHARE_OF_LEFT = 5e-5  # of the deviance left, which is less where the signal is strong and finer lines hold on new rows
_MIN_PENALTY = 0.05  # of a line, in χ², where little is explained and every table is faint
_HALF_AN_ERROR = 0.25  # in χ²: a line must also move its rows by half a standard error
_OWN_SHARE = 0.02  # or, in a faint table, add this share to it; a judgement
_TABLE_LINES = 10  # a table's heading and look-up cost the reader about as much as so many lines
_INTERACTION_LINES = 30  # the same for an interaction, which also makes two other tables harder to read
_RISE = 1.2  # of the penalty at each step towards a limit, which then leaves few lines unused
_MAX_HALVINGS = 30  # of the penalty, after which a forced table has no effect at all to show


@dataclass(frozen=True)
class SizeLimits:
    tables: int
    lines: int
    parameters: int

    def allow(self, tables: Sequence[Simplified], classes: int) -> bool:
        parameters = free_parameters([table.shape for table in tables], classes)
        return sum(map(len, tables)) <= self.lines and parameters <= self.parameters


@dataclass(frozen=True)
class LinePenalty:
    """`line` is the penalty of a line in χ², after any `multiplier` for the limits, at some `dispersion`. `forced`
    tables stay at any penalty.
    """

    forced: Collection[Key]
    line: float = _MIN_PENALTY
    multiplier: float = 1.0
    dispersion: float = inf

    def given(self, residuals: Residuals) -> "LinePenalty":
        """Leaving a table out raises the dispersion, and so lowers every other table's χ². The multiplier falls with
        them, or one table that a limit forces out would take others with it.
        """
        multiplier = max(self.multiplier * min(self.dispersion / residuals.dispersion, 1), 1)
        explained = residuals.null_deviance - residuals.deviance
        at_stake = min(_SHARE_OF_EXPLAINED * explained, _SHARE_OF_LEFT * residuals.deviance) / residuals.dispersion
        return LinePenalty(self.forced, multiplier * max(_MIN_PENALTY, at_stake), multiplier, residuals.dispersion)

    def cost(self, table: Simplified) -> float:
        heading = _INTERACTION_LINES if len(table.shape) > 1 else _TABLE_LINES
        return self.line * (len(table) + heading / self.multiplier)

    def margin(self, table: Simplified, rise: float, evidence: float) -> float:
        """Its evidence beside the others does not count, so that like variables can share an effect."""
        return rise * table.fine.sums.inflation - self.cost(table)

    def simplified_if_worthwhile(self, fine: FineEffect) -> Simplified | None:
        """The lines that are worth their penalty, if they are worth a table. A forced one gets two in any case."""
        table = self._simplified(fine)
        if fine.axes not in self.forced:
            return table if self._is_worthwhile(table) else None
        cheaper = (fine.simplified(self.line / 2**halvings) for halvings in range(1, _MAX_HALVINGS))
        return next((one for one in chain([table], cheaper) if min(one.shape) > 1), None)

    def within(
        self, limits: SizeLimits, tables: list[Simplified], classes: int
    ) -> tuple["LinePenalty", list[Simplified]]:
        """Drop the tables that gain least, and raise the penalty until the rest are within the limits, or forced."""
        line_penalty = self
        tables = line_penalty._leading(tables)[: limits.tables]
        while not limits.allow(tables, classes) and any(table.gain > line_penalty.line for table in tables):
            line_penalty = replace(
                line_penalty, line=line_penalty.line * _RISE, multiplier=line_penalty.multiplier * _RISE
            )
            tables = [smaller for table in tables if (smaller := line_penalty._smaller(table))]
        return line_penalty, tables

    def _simplified(self, fine: FineEffect) -> Simplified:
        own = min(_OWN_SHARE * fine.sums.loss(fine.smoothed.values), _HALF_AN_ERROR)
        return fine.simplified(max(self.line, own))

    def _is_worthwhile(self, table: Simplified) -> bool:
        return table.gain > self.cost(table)

    def _smaller(self, table: Simplified) -> Simplified | None:
        smaller = self._simplified(table.fine)
        if table.fine.axes in self.forced:
            return smaller if min(smaller.shape) > 1 else table
        return smaller if self._is_worthwhile(smaller) else None

    def _leading(self, tables: Sequence[Simplified]) -> list[Simplified]:
        """The forced tables, and then the others by what they gain, without the interactions that are too many."""
        ranked = sorted(tables, key=lambda table: (table.fine.axes not in self.forced, self.cost(table) - table.gain))
        crossed = [table for table in ranked if len(table.shape) > 1][MAX_INTERACTIONS:]
        return [table for table in ranked if table not in crossed or table.fine.axes in self.forced]
