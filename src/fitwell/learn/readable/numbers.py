"""A number as the search sees it: fine cells, a smooth curve with any sharp steps, and then points or bands."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from fitwell.core.arrays import Floats, Ints
from fitwell.core.privacy import MIN_CELL
from fitwell.design.nodes import Node
from fitwell.design.rounding import round_breaks, rounding_units
from fitwell.engine.penalised.kernels import cells_of
from fitwell.fitted.dimensions import Dimension, interpolation, number_dimension
from fitwell.learn.readable.axes import Lines
from fitwell.learn.readable.segments import best_bands, best_points, chord_errors
from fitwell.learn.readable.smoothing import STRONG, CellSums, Smoothed, Spectrum, averaged

_CELLS = 240  # a step then lies within 0.2% of the rows of its true place
_KNOTS = 40  # of the smooth curve, which is more than any table has needed for its points
_MAX_JUMPS = 12  # a curve with more is rough, which its prior allows for
# The lengths, as shares of the range, over which a curve's slope persists: from a random walk to a straight line.
_LENGTHS = np.array([0, 0.05, 0.25, 1, 30])
_FIRST_POINTS = 3  # a line with one bend
TURN = 4.0  # the χ² by which a curve must differ from the nearest monotone one for its turns to be believed
_AIC = 2.0  # the evidence that a jump needs where its place is known, as for missing values
_ROUNDNESS = 0.25  # of a line's penalty, for each further digit that a point or a break takes to write
# Least squares comes closer to a curve than its chords do: by a factor of 6 for a parabola, and of 1 at a kink.
_CHORD_SLACK = (1.5, 5.0)


@dataclass(frozen=True, eq=False)
class Number:
    """Cell j holds the values from `cuts[j - 1]` to below `cuts[j]`, and has the mean `x[j]`. One more holds the
    missing.

    `units` says how round each cut is, and `lasts` has the last value before it. `seen` has the distinct values, if
    they are few enough to be named. `given` marks bands that are the analyst's own, and `direction` any sign that the
    slope must have. As the side of an interaction, it has the `jumps` of its own table.
    """

    name: str
    sources: frozenset[str]
    node: Node
    code: Ints
    cuts: Floats
    units: Floats
    lasts: Floats
    x: Floats
    rows: Ints
    seen: Floats | None
    median: float
    dates: bool = False
    curves: bool = True
    given: bool = False
    direction: int = 0
    jumps: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, name: str, source: str, node: Node, values: Floats, dates: bool = False, breaks: Floats | None = None
    ) -> "Number":
        missing = np.isnan(values)
        known = np.sort(values[~missing]) if not missing.all() else np.zeros(1)
        distinct = known[np.r_[True, known[1:] > known[:-1]]]
        is_discrete = len(distinct) * MIN_CELL <= len(known) or len(distinct) <= 2
        cuts = _cuts(known, distinct, is_discrete, dates) if breaks is None else breaks
        code = cells_of(np.array(values), cuts)
        code[missing] = len(cuts) + 1
        rows = np.bincount(code, minlength=len(cuts) + 2)
        edges = np.r_[known[0], cuts, known[-1]]
        totals = np.bincount(code, np.where(missing, 0, values), len(rows))[:-1]
        x = np.where(rows[:-1] > 0, totals / np.maximum(rows[:-1], 1), edges[:-1])
        x = np.clip(x, np.r_[-np.inf, cuts], np.nextafter(np.r_[cuts, np.inf], -np.inf))
        seen = distinct if is_discrete else None
        median = float(known[len(known) // 2])
        if not is_discrete and len(cuts):  # a round value, which is no one row's
            median = float(cuts[np.abs(cuts - median).argmin()])
        units = rounding_units(cuts, dates)
        if is_discrete:
            lasts = distinct[np.maximum(np.searchsorted(distinct, cuts) - 1, 0)]
        else:  # to as many digits as leave few rows between it and the cut
            gaps = 10 ** np.floor(np.log10(cuts - x[:-1]))
            lasts = np.array([float(f"{last:.12g}") for last in cuts - (np.maximum(gaps, 1) if dates else gaps)])
        return cls(
            name,
            frozenset({source}),
            node,
            code,
            cuts,
            units,
            lasts,
            x,
            rows,
            seen,
            median,
            dates,
            given=breaks is not None,
        )

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def _blank(self) -> int:
        """The cell of the missing values."""
        return len(self.x)

    @cached_property
    def _filled(self) -> Ints:
        """Each cell, with the median's in place of the missing values'."""
        return np.append(np.arange(len(self.x)), np.searchsorted(self.cuts, self.median, "right"))

    def _roundest(self, count: int) -> Ints:
        """The cells that start at the roundest cut in each of about so many stretches of the cells, and the last."""
        if len(self.cuts) <= count:
            return np.arange(1, len(self.x))
        stretches = np.array_split(np.arange(len(self.cuts)), count - 2)
        return np.unique([1, *(1 + some[self.units[some].argmax()] for some in stretches), len(self.cuts)])

    @cached_property
    def _priors(self) -> list[tuple[Floats, Floats]]:
        """Features of the cells with each length's variances, on the scale of the values and on that of their ranks.

        The penalty is ∫ f'² + length² ∫ f''², in which the curve is straight between its knots.
        """
        knots = self._roundest(_KNOTS)
        knots = np.r_[0, knots]
        ranks = (self.rows[:-1] + 0.5).cumsum() - (self.rows[:-1] + 0.5) / 2
        shares = interpolation(self.x, self.x[knots])[self._filled]
        priors = []
        for scale in (self.x, ranks) if len(knots) > 2 else (self.x,):
            widths = np.diff(scale[knots]) / (np.ptp(scale[knots]) or 1)
            widths = np.maximum(widths, 1e-6)  # closer knots would leave the smooth features to rounding
            bends = np.diff(np.diag(widths**-0.5), axis=0) / np.sqrt((widths[1:] + widths[:-1]) / 2)[:, None]
            roughness, vectors = np.linalg.eigh(bends.T @ bends)
            features = shares[:, 1:] @ (np.sqrt(widths)[:, None] * vectors).cumsum(axis=0)
            roughness[:1] = 0
            priors.append((features, 1 / (1 + np.outer(_LENGTHS**2, np.maximum(roughness, 0)))))
        return priors

    @cached_property
    def _chances(self) -> Floats:
        """The evidence that a jump needs at each cut: less at a round one, since people choose such limits."""
        digits, own, counts = np.unique(np.floor(np.log10(self.units)), return_inverse=True, return_counts=True)
        return np.asarray(2 * np.log(len(digits) * counts[::-1].cumsum()[::-1][own]))

    def _step(self, cell: int) -> Floats:
        """The indicator of the missing values, or of the cells from one on."""
        return np.asarray(np.arange(self.size) == cell if cell == self._blank else self._filled >= cell, float)

    def prior(self) -> tuple[Floats, Floats]:
        features, shapes = self._priors[-1]
        steps = np.reshape([self._step(cell) / 2 for cell in self.jumps], (-1, self.size)).T
        variances = np.hstack([shapes[[2, 0]], np.ones((2, len(self.jumps)))])
        if self.jumps:
            variances = np.vstack([variances, np.arange(variances.shape[1]) >= shapes.shape[1]])
        return np.hstack([features, steps]), variances

    def smoothed(self, sums: CellSums, least: float) -> Smoothed:
        """The smooth curve, with a jump wherever a score test finds one that is beyond chance among all the places."""
        jumps: list[int] = []
        found = 0.0
        while True:
            fixed = np.column_stack([np.ones(self.size), *map(self._step, jumps)])
            spectra = [Spectrum(sums, features, shapes, fixed, least) for features, shapes in self._priors]
            cell, gain = self._best_jump(max(spectra, key=lambda one: one.evidence.max()), jumps)
            if cell is None or len(jumps) == _MAX_JUMPS:
                break
            jumps.append(cell)
            found += gain
        smooth, sizes = averaged(spectra)
        if set(jumps) - {self._blank} and smooth.evidence < STRONG:
            smooth = Smoothed(0 * smooth.values, 0.0, 0.0, smooth.root[:, :0])
            sizes = spectra[0].fixed_coefficients(smooth.values)
        heights = np.sqrt(np.mean(sizes[1:] ** 2, axis=1) / sums.dispersion)
        smooth = replace(
            smooth,
            values=smooth.values + fixed[:, 1:] @ sizes[1:],
            evidence=found + max(smooth.evidence, 0) if jumps else smooth.evidence,
            freedom=smooth.freedom + len(jumps) * sums.classes * sums.share,
            root=np.hstack([smooth.root, fixed[:, 1:] * heights]),
            jumps=tuple(jumps),
        )
        return self._monotone(smooth, sums)

    def _best_jump(self, spectrum: Spectrum, jumps: list[int]) -> tuple[int | None, float]:
        """The cell at which a jump adds most to the evidence, if any does, and the evidence for that jump alone.

        A smooth curve that has bent to follow a jump would hide it, so each variance of the curve is tried with each.
        """
        sums = spectrum.sums
        shape = int(spectrum.evidence.argmax())

        def above(values: Floats) -> Floats:
            """Sums over the rows of each step, of values by class and cell."""
            known = values[:, :-1].copy()
            known[:, self._filled[-1]] += values[:, -1]
            return np.concatenate([known[:, ::-1].cumsum(axis=1)[:, -2::-1], values[:, -1:]], axis=1)

        weight = above(sums.weight.T)
        with_fixed = above(sums.weight.T[:, :, None] * spectrum.fixed)
        through_fixed = above((sums.weight.T[:, None] * spectrum.to_fixed).transpose(0, 2, 1))
        alone = weight - (with_fixed * through_fixed).sum(axis=2)
        score = above(spectrum.residual)
        overlap = above(spectrum.left) * spectrum.deviations[shape] @ spectrum.vectors[shape]
        tried = slice(0, spectrum.best[shape] + 1, 2)
        shrunk = spectrum.shrunk[shape, tried].transpose(1, 2, 0)
        left = score[:, :, None] - overlap * spectrum.scores[shape][:, None] @ shrunk
        variance = np.maximum(alone[:, :, None] - overlap**2 @ shrunk, 1e-9 * weight[:, :, None] + 1e-300)

        rows = above(sums.rows[None])[0]
        is_upper = 2 * rows < sums.rows.sum()

        def smaller_side(values: Floats) -> Floats:
            upper = above(values.sum(axis=1)[None])[0]
            return np.asarray(np.where(is_upper, upper, values.sum() - upper))

        # One huge outcome would make a jump of its own, were it not for the scatter of the rows beside it.
        usual = sums.squares.sum() / sums.weight.sum()
        scatter = np.maximum(smaller_side(sums.squares) / np.maximum(usual * smaller_side(sums.weight), 1e-300), 1)
        noise = sums.dispersion * scatter
        free = sums.classes * sums.share
        chances = np.r_[self._chances, _AIC]
        chances[np.array(self.jumps, int) - 1] = _AIC

        def evidence(chi_square: Floats) -> Floats:
            ratio = np.maximum(chi_square / free, 1)
            return np.asarray(free * (ratio - 1 - np.log(ratio)))

        totals = evidence((left**2 / variance).sum(axis=0) / noise[:, None]) + spectrum.evidences[shape, tried]
        gains = totals.max(axis=1) - chances - max(spectrum.evidence[shape], 0)
        gains[np.minimum(rows, sums.rows.sum() - rows) < MIN_CELL] = -np.inf
        gains[np.array(jumps, int) - 1] = -np.inf
        place = int(gains.argmax())
        if gains[place] <= 0:
            return None, 0.0
        own = (score[:, place] ** 2 / np.maximum(alone[:, place], 1e-300)).sum() / noise[place]
        return place + 1, float(evidence(own) - chances[place])

    def _monotone(self, smooth: Smoothed, sums: CellSums) -> Smoothed:
        """The nearest curve that never turns, if that is asked for or the turns are within noise."""
        if sums.classes > 1 or len(self.x) < 2:
            return smooth
        has_own_line = self._blank in smooth.jumps
        weights = np.bincount(self._filled[: self.size - has_own_line], sums.weight[: self.size - has_own_line, 0])

        def nearest(direction: int) -> Smoothed:
            known = isotonic_regression(
                smooth.values[:-1, 0], weights=weights + 1e-9 * weights.mean(), increasing=direction > 0
            ).x
            values = np.r_[known, smooth.values[-1]] if has_own_line else known[self._filled]
            return replace(smooth, values=values[:, None], direction=direction)

        if self.direction:
            return nearest(self.direction)
        closest = min(map(nearest, (1, -1)), key=lambda one: sums.distance(one.values, smooth.values))
        return closest if sums.distance(closest.values, smooth.values) < TURN and not self.given else smooth

    def lines(self, effects: Floats, weights: Floats, penalty: float, smoothed: Smoothed | None = None) -> Lines:
        jumps = self.jumps if smoothed is None else smoothed.jumps
        has_blank = self._blank in jumps
        if self.given:
            return self._bands(np.arange(1, len(self.x)), has_blank)
        known = weights[:-1].copy()
        known[self._filled[-1]] += 0 if has_blank else weights[-1]
        steps = [cell for cell in jumps if cell != self._blank]
        starts = np.union1d(self._roundest(_KNOTS), steps).astype(int)
        digits = np.log10(self.units.max(initial=1e-300) / self.units[starts - 1])
        penalties = penalty * np.maximum(1 + _ROUNDNESS * (digits - digits.sum() / max(len(digits), 1)), 0.5)
        choices = [self._bands(starts[best_bands(effects[:-1], known, starts, penalties)], has_blank)]
        if self.curves and len(self.x) > 2:
            points, heights, penalties = self._points(effects[:-1], starts, penalties, steps)
            errors = chord_errors(effects[:-1], known, self.x, points, heights)
            chosen = {tuple(best_points(errors, slack * penalties)) for slack in _CHORD_SLACK}
            choices += [self._curve(points[list(some)], has_blank) for some in sorted(chosen) if len(some) > 1]

        def cost(lines: Lines) -> float:
            return float((weights * (effects - lines.fitted(effects, weights)) ** 2).sum() + penalty * len(lines))

        return min(choices, key=cost)

    def _points(
        self, effects: Floats, starts: Ints, penalties: Floats, steps: list[int]
    ) -> tuple[Floats, Floats, Floats]:
        """The points that a curve may go through, with its height and the penalty at each."""
        points = self.cuts[starts - 1]
        heights = interpolation(points, self.x) @ effects
        heights[np.searchsorted(starts, steps)] = effects[steps]
        # A jump is a steep stretch from the last value before it.
        before = np.array(steps, int) - 1
        if self.seen is not None:
            before = np.r_[0, before]
        last = self.lasts[before] if self.seen is None else np.r_[self.seen[0], self.lasts[before[1:]]]
        points, first = np.unique(np.r_[points, last], return_index=True)
        return (
            points,
            np.vstack([heights, effects[before]])[first],
            np.r_[penalties, np.full(len(last), penalties.mean())][first],
        )

    def _bands(self, starts: Ints, has_blank: bool) -> Lines:
        line = np.searchsorted(starts, self._filled, "right")
        if has_blank:
            line[-1] = len(starts) + 1
        return Lines.of(line, lambda: self._dimension("bands", self.cuts[starts - 1], has_blank))

    def _curve(self, points: Floats, has_blank: bool) -> Lines:
        shares = interpolation(np.r_[self.x, self.median], points)
        cells = np.searchsorted(self.cuts, points, "right")
        if has_blank:
            cells = np.append(cells, self._blank)
            shares[-1] = 0
            shares = np.c_[shares, self._step(self._blank)]
        return Lines(shares, lambda: self._dimension("curve", points, has_blank), cells)

    def _dimension(self, kind: str, marks: Floats, has_blank: bool) -> Dimension:
        return number_dimension(
            self.name, self.node, marks, kind == "curve", None if has_blank else self.median, self.dates, self.seen
        )

    def first_lines(self) -> Lines | None:
        if len(self.x) < 2:
            return None
        if len(self.x) <= _FIRST_POINTS:
            return self._bands(np.arange(1, len(self.x)), False)
        shares = self.rows[:-1].cumsum() / self.rows[:-1].sum()
        cells = np.searchsorted(shares, np.linspace(0.01, 0.99, _FIRST_POINTS))
        return self._curve(self.x[np.unique(cells if cells[0] < cells[-1] else [0, len(self.x) - 1])], False)

    def level_effects(self, smoothed: Smoothed, sums: CellSums, lines: Lines) -> None:
        return None

    def side(self, smoothed: Smoothed | None, weights: Floats | None, cells: int) -> "Number":
        return self.coarse(smoothed.jumps if smoothed else (), cells)

    def coarse(self, jumps: tuple[int, ...], cells: int) -> "Number":
        """In about so many cells, with an edge at each of these jumps."""
        steps = [cell for cell in jumps if cell != self._blank]
        starts = np.union1d(self._roundest(len(self.x) if self.given else cells), steps).astype(int)
        coarse = np.r_[np.searchsorted(starts, np.arange(len(self.x)), "right"), len(starts) + 1]
        rows = np.bincount(coarse, self.rows)
        x = np.bincount(coarse[:-1], self.x * (self.rows[:-1] + 1e-9)) / np.bincount(coarse[:-1], self.rows[:-1] + 1e-9)
        cuts = self.cuts[starts - 1]
        return replace(
            self,
            code=coarse.astype(np.uint32).take(self.code),
            cuts=cuts,
            units=self.units[starts - 1],
            lasts=self.lasts[starts - 1],
            x=np.clip(x, np.r_[-np.inf, cuts], np.nextafter(np.r_[cuts, np.inf], -np.inf)),
            rows=rows.astype(int),
            jumps=tuple(coarse[list(jumps)].tolist()),
        )


def _cuts(known: Floats, distinct: Floats, is_discrete: bool, dates: bool) -> Floats:
    """Round values between quantiles, which are closer in the tails, and on each side of any common value."""
    anchors = distinct
    if len(distinct) > _CELLS:
        tails = np.geomspace(1, max(len(known) / _CELLS, 1), 6).astype(int)
        places = np.r_[0, np.arange(_CELLS) * len(known) // _CELLS, tails, len(known) - 1 - tails, len(known) - 1]
        quantiles = known[np.sort(places)]
        common = np.searchsorted(distinct, quantiles[1:][quantiles[1:] == quantiles[:-1]])
        anchors = np.union1d(quantiles, distinct.take(np.r_[common - 1, common + 1], mode="clip"))
    cuts = np.array(round_breaks(anchors, dates))
    return distinct[np.searchsorted(distinct, cuts)] if is_discrete else cuts
