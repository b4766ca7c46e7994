"""What an analyst looks at in a draft: its scores, its lift, each factor's actual against expected, and who moves."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtr

from fitwell.assess.calibration import Band, calibration
from fitwell.assess.consistency import periods_of
from fitwell.assess.pricing import FactorExperience, experience_of
from fitwell.core.arrays import Floats
from fitwell.core.errors import require_choice
from fitwell.core.metrics import Estimate, Skill
from fitwell.core.privacy import MIN_CELL
from fitwell.deploy.whatif.movement import Movement, movement
from fitwell.deploy.whatif.population import Population
from fitwell.deploy.whatif.rate_change import MoveLimits, Proposal, propose
from fitwell.design.band_labels import band_labels, whole_range
from fitwell.design.binning import Bands, quantile_bands
from fitwell.design.nodes import evaluate
from fitwell.design.preparation import MISSING
from fitwell.design.rounding import round_breaks
from fitwell.fitted.actual_expected import ActualExpectedRows
from fitwell.fitted.premiums import Premiums, rebased
from fitwell.fitted.rating import Rating
from fitwell.fitted.tabulation import rating_tables
from fitwell.learn.readable.axes import Axis
from fitwell.learn.readable.levels import Category
from fitwell.learn.readable.numbers import Number
from fitwell.learn.readable.places import Place
from fitwell.workflow.revision.draft import State
from fitwell.workflow.revision.refits import Refit, Refitter

MAX_BANDS = 40  # of a number; they fit a chart's width with their error bars
MAX_SPLIT_BANDS = 12  # of a number whose rows are also split by another variable
MAX_LEVELS = 40  # whose labels fit it
MAX_CURVES = 5  # into which a chart is split; more cannot be told apart
MAX_BAND_SHARE = 0.4  # of the rows; past it, bands of equal width would hide the shape among most of them
REGIONS = ("south-west", "south", "south-east", "west", "centre", "east", "north-west", "north", "north-east")
TAIL = 0.005  # of the rows at each end, which join the outer band if they would double the range


@dataclass(frozen=True, eq=False)
class FineBands:
    """A variable cut more finely than its table. A number's bands lie between `edges`, and any missing rows follow.

    If it is `whole`, the last edge is one past its greatest value.
    """

    bands: Bands
    edges: tuple[float, ...] = ()
    dates: bool = False
    whole: bool = False

    @classmethod
    def of_numbers(cls, x: Floats, dates: bool, count: int) -> "FineBands":
        """Round bands of equal width or, if the values are too skewed for those, of about equally many rows."""
        is_known = ~np.isnan(x)
        known = np.sort(x[is_known])
        if not len(known):
            return cls(Bands(np.zeros(len(x), int), (MISSING,)))
        whole = whole_range(known)
        breaks = _equal_breaks(known, count, dates or whole is not None)
        if np.bincount(np.searchsorted(breaks, known, "right")).max() > MAX_BAND_SHARE * len(known):
            starts = np.flatnonzero(np.diff(quantile_bands(known, count, min_rows=MIN_CELL))) + 1
            breaks = [round_breaks(known[start - 1 : start + 1], dates)[0] for start in starts]
        labels = band_labels(breaks, dates, whole)
        index = np.where(is_known, np.searchsorted(breaks, x, "right"), len(labels))
        edges = (float(known[0]), *breaks, float(known[-1] + (1 if whole else 0)))
        return cls(Bands(index, labels if is_known.all() else (*labels, MISSING)), edges, dates, whole is not None)


def _equal_breaks(known: Floats, count: int, is_whole: bool) -> list[float]:
    low, high = np.quantile(known, [TAIL, 1 - TAIL], method="nearest")
    if known[-1] - known[0] < 2 * (high - low):
        low, high = known[[0, -1]]
    if low == high:
        return []
    width = (high - low) / count
    steps = 10 ** np.floor(np.log10(width)) * np.array([1, 2, 5, 10])
    step = max(steps[steps >= width][0], 1 if is_whole else 0)
    return [float(f"{multiple * step:.12g}") for multiple in np.arange(low // step + 1, high // step + 1)]


@dataclass(frozen=True, eq=False)
class Variables:
    """Those that one part of a model may use. No edit changes them, so the drafts of a review can share their bands.

    The `periods` are the study's time and its controls.
    """

    refitter: Refitter
    periods: tuple[str, ...]
    _fine: dict[tuple[str, int], FineBands] = field(default_factory=dict)

    @cached_property
    def axes(self) -> dict[str, Axis]:
        controls = self.refitter.rules.controls
        return {axis.name: axis for axis in self.refitter.axes if axis.sources.isdisjoint(controls)}

    @property
    def splitters(self) -> list[str]:
        """What a factor's experience can be split by: a period, or any other factor."""
        return list(dict.fromkeys([*self.periods, *self.axes]))

    def fine(self, name: str, is_split: bool = False) -> FineBands:
        count = MAX_SPLIT_BANDS if is_split else MAX_BANDS
        require_choice("factor", name, self.axes)
        if (name, count) not in self._fine:
            rows = self.refitter.rows
            axis = self.axes[name]
            if isinstance(axis, Number):
                self._fine[name, count] = FineBands.of_numbers(evaluate(axis.node, rows.frame), axis.dates, count)
            else:
                self._fine[name, count] = FineBands(Bands.of(self._levels(axis), rows.volume, max_levels=MAX_LEVELS))
        return self._fine[name, count]

    def coarse(self, name: str) -> Bands:
        require_choice("factor", name, self.splitters)
        rows = self.refitter.rows
        axis = self.axes.get(name)
        if axis is None or name in self.periods or (isinstance(axis, Number) and axis.dates):
            return periods_of(rows.frame[name])
        column = pl.Series(evaluate(axis.node, rows.frame)) if isinstance(axis, Number) else self._levels(axis)
        return Bands.of(column, rows.volume, MAX_CURVES - 2, MAX_CURVES, max_values=MAX_CURVES)

    def _levels(self, axis: Axis) -> pl.Series:
        """Of a category in their order, or else the regions of a place, by thirds of the rows each way."""
        if isinstance(axis, Category):
            order = pl.Enum(list(dict.fromkeys(axis.labels[level] for level in np.argsort(axis.cell, stable=True))))
            return pl.Series(axis.labels, dtype=order).gather(evaluate(axis.node, self.refitter.rows.frame).astype(int))
        assert isinstance(axis, Place)
        centres = np.vstack([axis.centres, [np.nan, np.nan]])  # the last area is that of rows that lie nowhere
        east, north = (quantile_bands(values, 3) for values in centres[axis.code].T)
        regions = pl.Series([*REGIONS, MISSING], dtype=pl.Enum([*REGIONS, MISSING]))
        return regions.gather(np.where(np.minimum(east, north) < 0, len(REGIONS), 3 * north + east))


@dataclass(frozen=True, eq=False)
class FitInspection:
    """One part of a draft, on the rows that it was fitted to. `outcome` is the place of a class."""

    variables: Variables
    fit: Refit

    @cached_property
    def rating(self) -> Rating:
        return rating_tables(self.fit.model, self.variables.refitter.training.rows)

    @cached_property
    def _compared(self) -> list[ActualExpectedRows]:
        rows = self.variables.refitter.rows
        compared = ActualExpectedRows.of(rows, self.fit.model.mean(rows.frame))
        if rows.task.outputs == 1:
            return [compared]
        columns = zip(compared.weight.T, compared.actual.T, compared.expected.T, compared.variance.T, strict=True)
        return [ActualExpectedRows(compared.support, *own, compared.cluster) for own in columns]

    def column(self, outcome: str | None) -> int:
        """The place of a class, by default the first."""
        task = self.fit.model.task
        if not outcome or task.outputs == 1:
            return 0
        require_choice("class", outcome, task.classes)
        return task.classes.index(outcome)

    def additions(self) -> pl.DataFrame:
        return self.variables.refitter.additions(self.fit.controlled).ranked()

    def experience(self, name: str, bands: Bands, outcome: int = 0) -> FactorExperience:
        return experience_of(name, bands, self.variables.refitter.rows.volume, self._compared[outcome])

    def split(self, bands: Bands, by: str, outcome: int = 0) -> list[tuple[Bands, FactorExperience]]:
        """The same bands and their experience among the rows of each part of another variable, which names it."""
        volume = self.variables.refitter.rows.volume
        parts = self.variables.coarse(by)
        found = []
        for part in parts.shown:
            rows = parts.index == part
            own = replace(bands, index=bands.index[rows])
            found.append(
                (own, experience_of(parts.labels[part], own, volume[rows], self._compared[outcome].take(rows)))
            )
        return found

    def misfit(self) -> pl.DataFrame:
        """For each variable, the largest normal score `z` of a gap in its fine bands. `differs` marks those beyond
        noise at 5%, by Bonferroni's rule over all bands of all variables.
        """
        outcomes = range(len(self._compared))
        scores = {
            name: np.concatenate([self.experience(name, self.variables.fine(name).bands, k).z for k in outcomes])
            for name in self.variables.axes
        }
        largest = np.array([np.abs(z).max(initial=0) for z in scores.values()])
        differs = 2 * ndtr(-largest) * sum(map(len, scores.values())) < 0.05
        return pl.DataFrame({"factor": pl.Series(list(scores), dtype=pl.String), "z": largest, "differs": differs})


@dataclass(frozen=True, eq=False)
class Inspection:
    """A whole draft. `variables` has those of each of its parts."""

    state: State
    variables: dict[str, Variables]

    @classmethod
    def of(cls, state: State) -> "Inspection":
        review = state.review
        periods = tuple(filter(None, [review.training.task.time, *review.setup.controls]))
        return cls(state, {name: Variables(refitter, periods) for name, refitter in review.refitters.items()})

    @cached_property
    def parts(self) -> dict[str, FitInspection]:
        return {name: FitInspection(self.variables[name], fit) for name, fit in self.state.fits.items()}

    @cached_property
    def rating(self) -> Rating:
        first, *others = self.parts.values()
        return rating_tables(self.state.model, self.state.review.training.rows) if others else first.rating

    @cached_property
    def cost(self) -> Estimate:
        return self.state.cost() if self.state.edits else Estimate(0.0, 0.0)

    def baseline_loss(self, part: str | None = None) -> float:
        """The loss of which skill is a share, for the model or one of its parts."""
        scores = self.state.review.searched.model(part or "readable").cv
        return scores.loss.value / (1 - scores.skill.value) if scores.skill.value < 1 else np.inf

    def skill_lost(self, cost: Estimate, part: str | None = None) -> Estimate:
        return Estimate(cost.value / self.baseline_loss(part), cost.se / self.baseline_loss(part))

    @property
    def skill(self) -> Skill:
        """That of `readable` in cross-validation, less what the edits cost."""
        readable = self.state.review.searched.model("readable").cv.skill
        return Skill(readable.value - self.skill_lost(self.cost).value, readable.se)

    def skills(self) -> dict[str, Skill]:
        """The draft's beside its rivals'. Today's premiums are scaled to the baseline's total."""
        review = self.state.review
        skills = {"draft": self.skill} | {name: review.searched.model(name).cv.skill for name in ("readable", "best")}
        if review.setup.current:
            rows = review.tested
            premiums = Premiums.of(rows.frame[review.setup.current], rows).means
            baseline = review.folder.model(review.searched, "baseline").mean(rows.frame)
            known = (premiums > 0) & (baseline > 0)
            if known.sum() >= MIN_CELL:
                rows = rows.where(known)
                skills["current"] = rows.skill(rebased(rows, premiums[known], baseline[known]), baseline[known])
        return skills

    def balance(self) -> float:
        """The training rows' predicted total over their actual one."""
        rows = self.state.review.rows
        with np.errstate(all="ignore"):
            return float((rows.weight @ self.state.mean()).sum() / (rows.weight @ rows.observed).sum())

    def lift(self) -> tuple[Band, ...]:
        """Out of fold."""
        return calibration(self.state.review.tested, self.state.out_of_fold())

    def movement(self) -> Movement:
        """From `readable` to the draft."""
        review = self.state.review
        first, second = (Population(state.model, review.rows.frame) for state in (State.of(review), self.state))
        return movement(first, second, ())

    def rate_change(self, column: str) -> Proposal:
        """From today's premiums to the draft's, with the same total and no limit."""
        return propose(Population(self.state.model, self.state.review.rows.frame), column, MoveLimits(), 0.0)
