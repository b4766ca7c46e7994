"""Concept drift: whether outcomes still go with the columns as they did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import exp, hypot, sqrt

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import Z95, Estimate
from fitwell.core.privacy import MIN_CELL
from fitwell.deploy.labels import bin_labels
from fitwell.deploy.monitor.amounts import amount_sums, log_robust_ratio
from fitwell.deploy.monitor.changes import calibration_errors, changes, least_shift, least_spread, normal_p, spread
from fitwell.deploy.monitor.data import Scored
from fitwell.deploy.monitor.recalibration import ShiftScale, scales
from fitwell.deploy.monitor.results import AlarmLimits, Concept, Level, Relation
from fitwell.deploy.monitor.sums import ErrorScale, added
from fitwell.fitted.actual_expected import Interval, Totals
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.profile import RARE, Performance, Profile, ResidualSums
from fitwell.table.source import Source

MAX_NAMED = 5  # columns that are corrected in turn; each takes some passes over the rows
MAX_STEPS = 30  # of Newton's method, which needs about five, and one more for each factor of e
SETTLED = 1e-3  # a change in a calibration error, far below any tolerance


@dataclass(frozen=True, eq=False)
class _RowsWithOutcomes:
    """Rows with outcomes, and their bins in each column."""

    y: Floats
    weight: Floats
    exposure: Floats
    mean: Floats
    bins: Mapping[str, Ints]

    def __len__(self) -> int:
        return len(self.y)

    def bins_of(self, name: str | None) -> Ints:
        return np.zeros(len(self), int) if name is None else self.bins[name]


@dataclass(frozen=True, eq=False)
class _Recalibrated:
    """The rows after a change of level, and each column's test with the strength of its evidence."""

    scale: ShiftScale
    shift: Floats
    blocks: Source[_RowsWithOutcomes]
    tests: dict[str, tuple[Relation, float]]

    @property
    def is_mended(self) -> bool:
        return not any(relation.alarm for relation, _ in self.tests.values())


@dataclass(frozen=True, eq=False)
class ConceptDrift:
    """The level is tested first. It is then corrected, so that a column is named only for a change of shape; and each
    named column is corrected in turn, so that those that merely go with it are not named too.

    The tests of the level share one part in `parts` of the chance of a false alarm, and the others another.
    """

    model: Model
    profile: Profile
    before: Performance
    names: Sequence[str]
    limits: AlarmLimits
    parts: float

    @property
    def error_scale(self) -> ErrorScale:
        return ErrorScale(self.model.task, self.before.dispersion, self.before.inflation)

    def examine(self, scored: Source[Scored], same_mix: bool) -> Concept | None:
        """The loss and the robust level depend on the mix of rows too, so their alarms need the `same_mix`."""
        blocks = scored.map(self._known).cache()
        if (count := blocks.reduce(len)) < MIN_CELL:
            return None
        overall, *raw = self._residuals(blocks, [None, *self.names])[0]
        by_column = dict(zip(self.names, raw, strict=True))
        recalibrated = self._recalibrated(blocks, by_column)
        correction = recalibrated.scale.in_words(recalibrated.shift[0])
        change, variance = (part[0] for part in changes(self.before.overall, overall, self._noise(blocks)))
        levels = [self._level(overall, k, change[k], variance[k]) for k in range(len(change))]
        se = sqrt(variance.min())
        level_se = se
        if self.before.robust_level is not None:
            total = levels[0]
            robust = self._robust_level(blocks, self.before.robust_level, overall)
            robust_se = hypot(robust.before.se, robust.now.se / robust.now.value)
            # Amounts whose spread changed, as with a new deductible, move this measure otherwise than their total.
            gap = np.log(robust.now.value * total.before.value / (total.now.value or np.nan))
            is_usable = bool(same_mix and abs(gap) <= Z95 * hypot(se, robust_se))
            levels.append(replace(robust, alarm=robust.alarm and is_usable))
            if is_usable:
                level_se = min(se, robust_se)
                # A correction by this measure keeps whatever error the reference's total had.
                if hypot(robust_se, total.before.se) < total.now.se / total.now.value:
                    correction = ShiftScale(self.model.task, "log").in_words(np.log([robust.now.value]))
        loss = self._loss(blocks, float((np.abs(change) + Z95 * np.sqrt(variance)).max()))
        if any(level.alarm for level in levels) or not same_mix:
            loss = replace(loss, alarm=False)
        return Concept(
            count,
            tuple(levels),
            loss,
            tuple(self._relations(recalibrated, by_column)),
            correction,
            least_level=least_shift(level_se, self.limits.alpha / self._level_tests),
            least_relation=least_spread(se, self.limits.alpha / self._other_tests),
        )

    @property
    def _classes(self) -> Sequence[str]:
        return self.model.task.classes if self.model.task.outputs > 1 else [""]

    @property
    def _level_tests(self) -> float:
        return self.parts * (len(self._classes) + (self.before.robust_level is not None))

    @property
    def _other_tests(self) -> float:
        return self.parts * (len(self.names) * len(self._classes) + 1)

    def _known(self, block: Scored) -> _RowsWithOutcomes:
        rows = Outcomes(self.model.task, block.frame)
        known = ~np.isnan(rows.y + block.mean[:, 0])
        bins = {name: self.profile.columns[name].bins(block.frame[name])[known].astype(np.uint8) for name in self.names}
        return _RowsWithOutcomes(rows.y[known], rows.weight[known], rows.exposure[known], block.mean[known], bins)

    def _reference(self, name: str | None) -> ResidualSums:
        return self.before.overall if name is None else self.before.by_column[name]

    def _residuals(
        self, blocks: Source[_RowsWithOutcomes], names: Sequence[str | None]
    ) -> tuple[list[ResidualSums], float]:
        """By the bins of each column, where None has one bin; and the dispersion of the rows."""
        error_scale = self.error_scale
        sizes = [(name, len(self._reference(name).scale)) for name in (None, *names)]

        def sums(block: _RowsWithOutcomes) -> list[Floats]:
            binnings = [(block.bins_of(name), size) for name, size in sizes]
            return error_scale.sums(block.y, block.weight, block.exposure, block.mean, binnings)

        overall, *parts = blocks.reduce(sums, added)
        dispersion = error_scale.dispersion_in(overall)
        return [error_scale.residuals(part, dispersion) for part in parts], dispersion

    def _noise(self, blocks: Source[_RowsWithOutcomes]) -> float:
        """How many times noisier the rows are than the reference, for their level.

        If nothing has changed, a quieter reference merely lacked the huge claims, and is that much less sure.
        """
        (overall,), dispersion = self._residuals(blocks, [None])
        if self.error_scale.support == "amount":
            dispersion /= max(overall.actual.sum() / overall.expected.sum(), 1)
        return max(dispersion / self.before.dispersion, 1) if self.before.dispersion else 1.0

    def _corrected(
        self, blocks: Source[_RowsWithOutcomes], scale: ShiftScale, name: str | None
    ) -> tuple[Floats, Source[_RowsWithOutcomes]]:
        """The shift of each bin that brings its calibration error back to what it was, by Newton's method, and the
        shifted means.
        """
        error_scale = self.error_scale
        target = calibration_errors(self._reference(name))[0]

        def shifted(shift: Floats) -> Source[_RowsWithOutcomes]:
            return blocks.map(lambda b: replace(b, mean=scale.shifted(b.mean, b.exposure, shift[b.bins_of(name)])))

        def sums(block: _RowsWithOutcomes) -> Floats:
            observed = np.column_stack([error_scale.observed(block.y, k) for k in range(block.mean.shape[1])])
            tables = (observed - block.mean, error_scale.unit(block.mean), scale.slope(block.mean, block.exposure))
            bins = block.bins_of(name)
            totals = [[np.bincount(bins, block.weight * own, len(target)) for own in table.T] for table in tables]
            return np.array(totals, float).transpose(0, 2, 1)

        shift = np.zeros_like(target)
        for _ in range(MAX_STEPS):
            gap, unit, slope = shifted(shift).reduce(sums)
            step = np.divide(gap - target * unit, slope, out=np.zeros_like(slope), where=slope != 0)
            last = shift
            shift = scale.stepped(shift, step)
            if (np.abs((shift - last) * slope) <= SETTLED * unit).all():
                break
        return shift, shifted(shift).cache()

    def _recalibrated(self, blocks: Source[_RowsWithOutcomes], raw: Mapping[str, ResidualSums]) -> _Recalibrated:
        """On the first scale that leaves no change along any column, or else on the usual one."""
        tried = []
        for scale in scales(self.model.task):
            shift, corrected = self._corrected(blocks, scale, None)
            tried.append(_Recalibrated(scale, shift, corrected, self._tested(corrected, self.names, raw)))
            if tried[-1].is_mended:
                return tried[-1]
        return tried[0]

    def _level(self, now: ResidualSums, k: int, change: float, variance: float) -> Level:
        p = min(1.0, self._level_tests * normal_p(change, variance))
        name = "actual - expected" if self.error_scale.is_additive else "actual / expected"
        label = f"{name} for {self._classes[k]}" if self._classes[k] else name
        alarm = p < self.limits.alpha and abs(change) >= self.limits.tolerance
        return Level(label, self._shown(self.before.overall, k)[0], self._shown(now, k)[0], p, bool(alarm))

    def _robust_level(self, blocks: Source[_RowsWithOutcomes], before: Estimate, overall: ResidualSums) -> Level:
        """As a multiple of its value in the reference."""
        label = "robust actual / expected"
        sums = blocks.reduce(lambda block: amount_sums(block.weight * block.y, block.weight * block.mean[:, 0]))
        if (now := log_robust_ratio(sums, self.before.inflation)) is None:
            return Level(label, Estimate(1.0, before.se), Estimate(np.nan, np.nan))
        # A few amounts may by chance be alike, so their error is at least that of as few in the reference.
        se = max(now.se, before.se * sqrt(self.before.overall.expected.sum() / overall.expected.sum()))
        change = now.value - before.value
        p = min(1.0, self._level_tests * normal_p(change, se**2 + before.se**2))
        ratio = exp(change)
        alarm = p < self.limits.alpha and abs(ratio - 1) >= self.limits.tolerance
        return Level(label, _on_log_scale(0.0, before.se), _on_log_scale(change, se), p, alarm)

    def _shown(self, sums: ResidualSums, k: int) -> list[Interval]:
        """Each bin's actual over expected or, for a Gaussian target, its mean difference."""
        actual, expected, variance = (table[:, k] for table in (sums.actual, sums.expected, sums.variance))
        if self.error_scale.is_additive:
            weight = sums.scale[:, k] / self.error_scale.step
            return Totals("real", weight, actual - expected, 0 * expected, variance).intervals(weight)
        if sums.weight is None:
            return Totals("amount", expected, actual, expected, variance).intervals(expected)
        return Totals(self.error_scale.support, sums.weight[:, k], actual, expected, variance).intervals(expected)

    def _tested(
        self, blocks: Source[_RowsWithOutcomes], names: Sequence[str], raw: Mapping[str, ResidualSums]
    ) -> dict[str, tuple[Relation, float]]:
        noise = self._noise(blocks)
        by_column = zip(names, self._residuals(blocks, names)[0], strict=True)
        return {name: self._relation(name, now, raw[name], noise) for name, now in by_column}

    def _relations(self, recalibrated: _Recalibrated, raw: Mapping[str, ResidualSums]) -> list[Relation]:
        blocks = recalibrated.blocks
        latest = recalibrated.tests
        relations = {name: relation for name, (relation, _) in latest.items()}
        named: list[str] = []
        while (open_ := [name for name in latest if latest[name][0].alarm]) and len(named) < MAX_NAMED:
            named.append(strongest := max(open_, key=lambda name: latest[name][1]))
            if not (others := [name for name in open_ if name != strongest]):
                break
            blocks = self._corrected(blocks, recalibrated.scale, strongest)[1]
            latest = self._tested(blocks, others, raw)
            for name in (name for name in others if not latest[name][0].alarm):
                relations[name] = replace(relations[name], alarm=False, follows=strongest)
        return sorted(relations.values(), key=lambda r: (not r.alarm, (*named, r.name).index(r.name), r.p_value))

    def _relation(self, name: str, now: ResidualSums, raw: ResidualSums, noise: float) -> tuple[Relation, float]:
        """The column's test, and the strength of its evidence."""
        seen = self.profile.columns[name]
        before = self.before.by_column[name]
        change, variance = changes(before, now, noise)
        ranked = seen.size + RARE if seen.levels is None else 0
        tests = [spread(*parts, ranked) for parts in zip(change.T, variance.T, now.scale.T, strict=True)]
        k = max(range(len(tests)), key=lambda k: (-tests[k].p_value, tests[k].strength))
        p = min(1.0, tests[k].p_value * self._other_tests)
        labels = bin_labels(seen, self.model.inputs.kinds[name])
        levels = map(Level, labels, self._shown(before, k), self._shown(raw, k))
        bins = tuple(level for level, scale in zip(levels, raw.scale[:, k], strict=True) if scale)
        alarm = p < self.limits.alpha and tests[k].size >= self.limits.tolerance
        return Relation(name, bins, tests[k].size, p, self._classes[k], alarm), tests[k].strength

    def _loss(self, blocks: Source[_RowsWithOutcomes], max_level_error: float) -> Level:
        """Most losses grow with the level, so this one must outgrow the `max_level_error` that the level may have
        had.
        """
        task = self.model.task
        before = self.before.loss

        def sums(block: _RowsWithOutcomes) -> Floats:
            with np.errstate(all="ignore"):
                lost = block.weight * task.family.loss(block.y, block.mean if task.outputs > 1 else block.mean[:, 0])
            w = block.weight
            return np.array([w.sum(), lost.sum(), w @ w, w @ lost, lost @ lost])

        weight, total, squares, cross, second = blocks.reduce(sums).tolist()
        value = total / weight
        own = self.before.inflation * max(second - 2 * value * cross + value**2 * squares, 0) / weight**2
        variance = max(own, before.se**2 * self.before.effective_rows * squares / weight**2)
        p = min(1.0, self._other_tests * normal_p(value - before.value, variance + before.se**2))
        explained = (2 * max_level_error) ** 2 if self.error_scale.is_additive else max_level_error
        alarm = p < self.limits.alpha and value >= before.value * (1 + max(2 * self.limits.tolerance, explained))
        now = Interval(value, sqrt(variance), max(value - Z95 * sqrt(variance), 0), value + Z95 * sqrt(variance))
        return Level(task.loss_name, before, now, p, alarm)


def _on_log_scale(log: float, se: float) -> Interval:
    return Interval(exp(log), exp(log) * se, exp(log - Z95 * se), exp(log + Z95 * se))
