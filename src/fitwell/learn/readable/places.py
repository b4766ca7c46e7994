"""A place as the search sees it: a smooth surface, each area's credible departure from it, and then a few zones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.ndimage import convolve

from fitwell.core.arrays import Floats, Ints
from fitwell.core.privacy import MIN_CELL
from fitwell.design.nodes import Cut, Lookup, Node, call, evaluate
from fitwell.design.penalised.smooths import row_products, thin_plate
from fitwell.design.penalised.splines import Spline
from fitwell.design.rounding import round_breaks
from fitwell.design.terms import Factor
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.plan import LevelEffects
from fitwell.learn.readable.axes import Lines
from fitwell.learn.readable.segments import best_groups
from fitwell.learn.readable.smoothing import CellSums, Smoothed, with_credibility

_MAX_ZONES = 10  # as many as a map's colours can tell apart
_SQUARES = 40  # along each side of the grid that places a row with no known postcode
_KNOTS = 16  # along each side of the surface, so that it can follow a town within a small country
_FEATURES = 160  # the smoothest of the surface's; the areas' own effects take what is finer


@dataclass(frozen=True, eq=False)
class Place:
    """Its areas are the `postcodes`, if it has any, then the squares of a grid, then one for rows that lie nowhere.

    A row is in its postcode's area if that was common enough to be named, and otherwise in its square. `centres` has
    each area's longitude and latitude, and `cell` its cell, which is the area itself except in an interaction.
    """

    name: str
    sources: frozenset[str]
    postcodes: Lookup | None
    labels: tuple[str, ...]
    square: Node
    centres: Floats
    cell: Ints
    code: Ints
    direction = 0
    given = False

    @classmethod
    def of(
        cls, name: str, sources: frozenset[str], east: Node, north: Node, postcode: Factor | None, frame: pl.DataFrame
    ) -> "Place":
        coordinates = np.array([evaluate(east, frame), evaluate(north, frame)])
        located = ~np.isnan(coordinates).any(axis=0)
        (across, longitudes), (up, latitudes) = (_grid(values[located]) for values in coordinates)
        square = call("+", call("*", Cut(east, across), len(latitudes)), Cut(north, up))
        squares = np.array(np.meshgrid(longitudes, latitudes, indexing="ij")).reshape(2, -1).T
        postcodes = None
        labels: tuple[str, ...] = ()
        centres = np.zeros((0, 2))
        area = np.full(len(frame), np.nan)
        if postcode is not None:
            assert isinstance(postcode.code, Lookup)
            level = evaluate(replace(postcode.code, other=None, missing=None), frame)
            known = located & ~np.isnan(level)
            rows = np.bincount(level[known].astype(int), minlength=len(postcode.levels))
            named = [place for place, level in enumerate(postcode.code.values) if rows[int(level)]]
            levels = [int(postcode.code.values[place]) for place in named]
            keys = tuple(postcode.code.keys[place] for place in named)
            postcodes = Lookup(postcode.code.argument, keys, tuple(map(float, range(len(keys)))))  # type: ignore[arg-type]
            labels = tuple(postcode.levels[level] for level in levels)
            totals = [np.bincount(level[known].astype(int), values[known], len(rows)) for values in coordinates]
            centres = np.transpose(totals)[levels] / rows[levels, None]
            area = evaluate(postcodes, frame)
        area = np.where(np.isnan(area), len(centres) + evaluate(square, frame), area)
        centres = np.vstack([centres, squares])
        code = np.nan_to_num(area, nan=len(centres)).astype(np.uint32)
        return cls(name, sources, postcodes, labels, square, centres, np.arange(len(centres) + 1), code)

    @cached_property
    def size(self) -> int:
        return int(self.cell.max()) + 1

    @cached_property
    def _surface(self) -> tuple[Floats, Floats]:
        """Features of the areas, and their variances under the thin-plate penalty and under a rougher one."""
        occupied = self.centres[np.bincount(self.code, minlength=self.size)[:-1] > 0]
        splines = [Spline(self.square, _spread(values, _KNOTS)) for values in occupied.T]
        reduction = thin_plate(splines, np.eye(splines[0].size * splines[1].size), centred=False)
        bases = [one.basis(x.clip(one.knots[0], one.knots[-1])) for one, x in zip(splines, self.centres.T, strict=True)]
        features = row_products(bases) @ reduction.transform[:, :_FEATURES]
        roughness = reduction.eigenvalues[0, :_FEATURES]
        roughness = np.maximum(roughness, roughness[roughness > 0][0])  # a plane is as likely as the gentlest bend
        features = np.vstack([features, features[: len(self.centres)].mean(axis=0)])
        return features, np.array([1 / roughness, 1 / (roughness + roughness[len(roughness) // 8])])

    def prior(self) -> tuple[Floats, Floats]:
        return np.eye(self.size), np.ones((1, self.size))

    def smoothed(self, sums: CellSums, least: float) -> Smoothed:
        return with_credibility(sums, *self._surface, least)

    def lines(self, effects: Floats, weights: Floats, penalty: float, smoothed: Smoothed | None = None) -> Lines:
        zone = best_groups(effects, weights, penalty, _MAX_ZONES)
        return Lines.of(zone, lambda: self._dimension(zone[self.cell].astype(float)))

    def _dimension(self, zone: Floats) -> Dimension:
        squares = zone[len(self.labels) : -1]
        value: Node = Lookup(
            self.square, tuple(map(float, range(len(squares)))), tuple(squares.tolist()), missing=zone[-1]
        )
        note = f"A row with no coordinates counts as zone {zone[-1] + 1:.0f}."
        if self.postcodes is not None:
            value = call("fill", replace(self.postcodes, values=tuple(zone[: len(self.labels)].tolist())), value)
            note = f"A new postcode is placed by its coordinates, and without those counts as zone {zone[-1] + 1:.0f}."
        labels = tuple(f"zone {place + 1}" for place in range(int(zone.max()) + 1))
        return Dimension(self.name, "levels", labels, value, note=note)

    def first_lines(self) -> None:
        return None

    def level_effects(self, smoothed: Smoothed, sums: CellSums, lines: Lines) -> LevelEffects:
        """Of the postcodes, and of the squares that with their neighbours have enough rows to be shown."""
        around = convolve(sums.rows[len(self.labels) : -1].reshape(_SQUARES, -1), np.ones((3, 3)), mode="constant")
        shown = np.flatnonzero(np.r_[sums.rows[: len(self.labels)], around.ravel()] >= MIN_CELL)
        squares = (f"{east:.4g}, {north:.4g}" for east, north in self.centres[len(self.labels) :])
        labels = [*self.labels, *squares]
        return LevelEffects(
            tuple(labels[area] for area in shown),
            lines.shares.argmax(axis=1)[shown],
            np.where(sums.rows >= MIN_CELL, sums.rows, 0)[shown].astype(int),
            sums.centred(smoothed.values)[shown],
            smoothed.credibility[shown],
            self.centres[shown],
        )

    def side(self, smoothed: Smoothed | None, weights: Floats | None, cells: int) -> "Place | None":
        if smoothed is None or weights is None:
            return None
        zone = best_groups(smoothed.values, weights, 0.0, min(cells, _MAX_ZONES))
        return replace(self, cell=zone, code=zone.astype(np.uint32).take(self.code))


def _grid(values: Floats) -> tuple[tuple[float, ...], Floats]:
    """Round cuts that are closer where the rows are, and the middle of each stretch."""
    anchors = _spread(values, _SQUARES)
    return tuple(round_breaks(anchors)), anchors


def _spread(values: Floats, count: int) -> Floats:
    """Halfway between even steps, which waste places where nobody lives, and quantiles, which leave them none."""
    shares = np.linspace(0, 1, count)
    return np.asarray((np.quantile(values, shares) + values.min() + shares * np.ptp(values)) / 2)
