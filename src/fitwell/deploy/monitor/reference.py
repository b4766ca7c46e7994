"""Making the profile that a model keeps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import Z95, weighted_mean
from fitwell.core.privacy import MIN_CELL
from fitwell.core.task import Task
from fitwell.deploy.monitor.amounts import amount_sums, has_skewed_amounts, log_robust_ratio
from fitwell.deploy.monitor.sums import ErrorScale, added, exposure_by_range, quantiles
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Column
from fitwell.fitted.model import Model, by_class
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.profile import Performance, Predicted, Profile, TrainingDistribution
from fitwell.table.source import WEIGHT
from fitwell.table.values import numbers

DECILES = np.arange(1, 10) / 10  # the customary bins of the population stability index
SLICES = (np.arange(40) + 0.5) / 40  # enough quantiles to draw a column's values again
MAX_COMMON_LEVELS = 30  # more bins would thin the tests, and crowd the charts


@dataclass(frozen=True, eq=False)
class Profiler:
    """What the models of one study share: the columns' profile, and the bins of the rows that were held out."""

    column_stats: ColumnStatistics
    outcomes: Outcomes
    shared: Profile
    bins: Mapping[str, Ints]
    groups: Ints | None

    @classmethod
    def of(
        cls, column_stats: ColumnStatistics, features: Sequence[str], outcomes: Outcomes, rare_outcomes: int = 0
    ) -> "Profiler":
        task = outcomes.task
        columns = {name: _distribution(column_stats, name, outcomes.task) for name in features}

        def sums(frame: pl.DataFrame) -> list[Floats]:
            volume = Outcomes(task, frame).volume
            totals = np.array([len(frame), volume.sum(), volume @ volume])
            return [totals, *(np.bincount(s.bins(frame[name]), volume, s.size) + 0.0 for name, s in columns.items())]

        (rows, volume, squares), *volumes = column_stats.rows.reduce(sums, added)
        bins = {name: seen.bins(outcomes.frame[name]).astype(np.uint8) for name, seen in columns.items()}
        # Without a declared group, a cluster holds only rows that are alike, and new rows are counted one by one.
        groups = outcomes.cluster if outcomes.task.group else None
        for name, part in zip(features, volumes, strict=True):
            inflation = 1.0 if groups is None else _share_inflation(bins[name], outcomes.volume, groups)
            columns[name] = replace(columns[name], shares=_short(part / volume), inflation=inflation)
        shared = Profile(columns, float(volume**2 / squares), float(volume / rows), rare_outcomes=rare_outcomes)
        if task.exposure:
            shared = replace(shared, max_exposure=float(outcomes.exposure.max()))
        return cls(column_stats, outcomes, shared, bins, groups)

    def profiled(self, model: Model, mean: Floats, refits: Sequence[Model] = (), held_out: bool = True) -> Model:
        """The model with its profile. `mean` has its out-of-fold means, and `refits` are the models that gave them."""
        linear = [replace(one, root=None, robust_root=None) for refit in refits if (one := refit.predictor.linear)]
        are_linear = 0 < len(linear) == len(refits)
        profile = replace(
            self.shared,
            predicted=self._predicted(model, by_class(mean)),
            performance=self.performance(mean, held_out),
            refits=tuple(linear) if are_linear else (),
            refit_levels=self._levels(refits) if are_linear and model.task.family.link == "log" else (),
            refit_thresholds=tuple(filter(None, (refit.task.family.thresholds for refit in refits))),
        )
        return replace(model, profile=profile)

    def _levels(self, refits: Sequence[Model]) -> tuple[float, ...]:
        means = np.array([refit.mean(self.outcomes.frame) for refit in refits])
        scored = ~np.isnan(means).any(axis=0)
        totals = means[:, scored] @ self.outcomes.weight[scored]
        return tuple((totals / totals.mean()).tolist()) if scored.any() else ()

    def _predicted(self, model: Model, held_out: Floats) -> tuple[Predicted, ...]:
        def rates(frame: pl.DataFrame) -> tuple[Floats, Floats]:
            rows = Outcomes(model.task, frame)
            rate = by_class(model.mean(frame)) / rows.exposure[:, None]
            scored = ~np.isnan(rate[:, 0])
            return rate[scored], rows.volume[scored]

        scored = self.column_stats.rows.map(rates).cache()
        volume = self.outcomes.volume
        held_out = held_out / self.outcomes.exposure[:, None]
        result = []
        for k, other in enumerate(held_out.T):
            cuts = np.unique(quantiles(other, volume, DECILES))
            # Many rows may share a prediction, up to rounding, so no edge may lie on one.
            edges = tuple((cuts + 1e-7 * np.abs(cuts).max()).tolist())

            def sums(pair: tuple[Floats, Floats], k: int = k, edges: tuple[float, ...] = edges) -> Floats:
                return np.append(exposure_by_range(edges, pair[0][:, k], pair[1]), pair[0][:, k] @ pair[1])

            own = scored.reduce(sums)
            own = own / own[:-1].sum()
            others = exposure_by_range(edges, other, volume) / volume.sum()
            result.append(Predicted(float(own[-1]), edges, _short(own[:-1]), _short(others)))
        return tuple(result)

    def performance(self, mean: Floats, held_out: bool) -> Performance:
        rows = self.outcomes
        weight = rows.weight
        binnings = [(np.zeros(len(weight), int), 1)]
        error_scale = ErrorScale(rows.task)
        dispersion = error_scale.dispersion_in(
            error_scale.sums(rows.y, weight, rows.exposure, by_class(mean), binnings)[0]
        )
        inflation = 1.0 if self.groups is None else _residual_inflation(rows, mean, self.groups)
        error_scale = ErrorScale(rows.task, dispersion, inflation)
        binnings += [(bins, self.shared.columns[name].size) for name, bins in self.bins.items()]
        overall, *by_column = map(
            error_scale.residuals, error_scale.sums(rows.y, weight, rows.exposure, by_class(mean), binnings)
        )
        robust = None
        if has_skewed_amounts(rows.task):
            robust = log_robust_ratio(amount_sums(weight * rows.y, weight * mean), inflation)
        return Performance(
            weighted_mean(rows.losses(mean), weight, self.groups),
            float(weight.sum() ** 2 / (weight @ weight)),
            dispersion,
            inflation,
            overall,
            dict(zip(self.bins, by_column, strict=True)),
            held_out,
            robust,
        )


def _distribution(column_stats: ColumnStatistics, name: str, task: Task) -> TrainingDistribution:
    if column_stats.is_text(name):
        return _seen_levels(column_stats.levels(name))
    moments = column_stats.moments(Column(name))
    if not moments.count:
        return TrainingDistribution()
    value_counts = column_stats.value_counts(Column(name))
    edges = value_counts.values[1:] if len(value_counts.values) <= 12 else value_counts.cuts(DECILES)
    # A heap at the bottom, such as zeros.
    if len(value_counts.values) > 12 and value_counts.counts[0] > 0.1 * value_counts.total:
        edges = np.union1d(edges, value_counts.values[1:2])

    def known(frame: pl.DataFrame) -> Floats:
        x = numbers(frame[name])
        volume = Outcomes(task, frame).volume
        places = np.maximum(np.searchsorted(value_counts.values, x, side="right") - 1, 0)
        return np.asarray(np.bincount(places, volume * ~np.isnan(x), len(value_counts.values)), float)

    slices = quantiles(
        value_counts.values, column_stats.rows.only([name, WEIGHT, *task.roles.values()]).reduce(known), SLICES
    )
    return TrainingDistribution(
        moments.least, moments.most, edges=tuple(edges.tolist()), quantiles=tuple(slices.tolist())
    )


def _seen_levels(rows: Counter[str | None]) -> TrainingDistribution:
    counts = {level: count for level, count in rows.items() if level is not None}
    listed = sorted(level for level, count in counts.items() if count >= MIN_CELL)
    common = sorted(listed, key=lambda level: -counts[level])[:MAX_COMMON_LEVELS]
    least_common = counts[common[-1]] if len(common) < len(listed) else MIN_CELL
    levels_by_count = Counter(counts.values())

    def margin(least: int) -> float:
        """How much more new rows may have of the levels that had under `least` rows than the training rows had.

        Left out in turn, each row of a level with just `least` rows would join them: Good and Turing's estimate. To
        it is added the 95% margin of the part of its variance that is not binomial, as in Esty's interval.
        """
        variance = least * (least + 1) * levels_by_count[least + 1]
        return float(least * levels_by_count[least] + Z95 * np.sqrt(variance)) / rows.total()

    return TrainingDistribution(
        levels=tuple(listed),
        common=tuple(sorted(common)),
        unlisted_margin=margin(MIN_CELL),
        uncommon_margin=margin(least_common),
    )


def _share_inflation(bins: Ints, volume: Floats, groups: Ints) -> float:
    """The variances of the bins' shares with whole groups as the draws, over those with rows as the draws."""
    grouped = alone = 0.0
    for place in np.unique(bins):
        residuals = volume * ((bins == place) - np.average(bins == place, weights=volume))
        grouped = grouped + np.square(np.bincount(groups, residuals)).sum()
        alone = alone + residuals @ residuals
    return max(1.0, float(grouped / alone)) if alone else 1.0


def _residual_inflation(rows: Outcomes, mean: Floats, groups: Ints) -> float:
    """The same for the total of the residuals."""
    residuals = rows.weight[:, None] * by_class(rows.observed - mean)
    grouped = sum(np.square(np.bincount(groups, own)).sum() for own in residuals.T)
    return max(1.0, float(grouped / np.square(residuals).sum())) if residuals.any() else 1.0


def _short(shares: Floats) -> tuple[float, ...]:
    return tuple(shares.round(8).tolist())
