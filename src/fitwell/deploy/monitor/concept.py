"""Concept drift: whether outcomes still go with the columns as they did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, ndtr

from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import Estimate
from fitwell.core.words import figure, listed
from fitwell.deploy.labels import bin_labels
from fitwell.deploy.monitor.data import Scored
from fitwell.deploy.monitor.results import Concept, Level, Limits, Relation
from fitwell.deploy.monitor.sums import Gauge, added, by_bin
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.profile import RARE, Performance, Profile, Residuals
from fitwell.table.source import Source

_MOST_NAMED, _MOST_STEPS, _LARGEST_SHIFT = 5, 30, 4.0
_NOISIEST_BIN = 1.0  # a bin whose miss has a larger standard error says nothing, and is far from normal


@dataclass(frozen=True, eq=False)
class _Known:
    """Rows with outcomes, and their bins in each column."""

    y: Floats
    weight: Floats
    mean: Floats
    bins: Mapping[str, Ints]

    def __len__(self) -> int:
        return len(self.y)

    def bins_of(self, name: str | None) -> Ints:
        return np.zeros(len(self), int) if name is None else self.bins[name]


@dataclass(frozen=True, eq=False)
class ConceptDrift:
    """The level is tested first. It is then corrected, so that a column is named only for a change of shape; and each
    named column is corrected in turn, so that those that merely go with it are not named too.
    """

    model: Model
    profile: Profile
    before: Performance
    names: Sequence[str]
    limits: Limits
    tests: float

    @property
    def gauge(self) -> Gauge:
        return Gauge(self.model.task, self.before.dispersion, self.before.inflation)

    def examine(self, scored: Source[Scored], same_mix: bool) -> Concept | None:
        """The loss depends on the mix of rows too, so it raises an alarm only with the `same_mix`."""
        blocks = scored.map(self._known).cache()
        if not (count := blocks.reduce(len)):
            return None
        (overall, *raw), classes = self._residuals(blocks, [None, *self.names]), self._classes
        levels = [self._level(label, overall, k) for k, label in enumerate(classes)]
        shift, corrected = self._corrected(blocks, None)
        relations = self._relations(corrected, dict(zip(self.names, raw, strict=True)))
        loss = self._loss(blocks)
        explained = any(level.alarm for level in levels) or not same_mix
        loss = replace(loss, alarm=False) if explained else loss
        return Concept(count, tuple(levels), loss, tuple(relations), self._in_words(shift[0]))

    @property
    def _classes(self) -> Sequence[str]:
        return self.model.task.classes if self.model.task.is_multiclass else [""]

    def _known(self, block: Scored) -> _Known:
        rows = Outcomes(self.model.task, block.frame)
        known = ~np.isnan(rows.y + block.mean[:, 0])
        bins = {name: self.profile.columns[name].bins(block.frame[name])[known].astype(np.uint8) for name in self.names}
        return _Known(rows.y[known], rows.weight[known], block.mean[known], bins)

    def _residuals(self, blocks: Source[_Known], names: Sequence[str | None]) -> list[Residuals]:
        def sums(block: _Known) -> list[Floats]:
            terms = self.gauge.terms(block.y, block.weight, block.mean)
            return [by_bin(terms, block.bins_of(name), len(self._reference(name).scale)) for name in names]

        return [self.gauge.residuals(part) for part in blocks.reduce(sums, added)]

    def _reference(self, name: str | None) -> Residuals:
        return self.before.overall if name is None else self.before.by_column[name]

    def _corrected(self, blocks: Source[_Known], name: str | None) -> tuple[Floats, Source[_Known]]:
        """The shift of each bin that brings its miss back to what it was, by Newton's method, and the shifted means."""
        gauge, target = self.gauge, _misses(self._reference(name))[0]

        def shifted(shift: Floats) -> Source[_Known]:
            return blocks.map(lambda b: replace(b, mean=gauge.shifted(b.mean, shift[b.bins_of(name)])))

        shift, bound = np.zeros_like(target), np.inf if gauge.is_additive else _LARGEST_SHIFT
        for _ in range(_MOST_STEPS):
            now = self._residuals(shifted(shift), [name])[0]
            step = np.where(now.scale > 0, _misses(now)[0] - target, 0).clip(-bound / 4, bound / 4)
            # Every class steps at once, and each gains what the others lose.
            last, shift = shift, (shift + step / (2 if self.model.task.is_multiclass else 1)).clip(-bound, bound)
            if np.abs(shift - last).max() < 1e-3:
                break
        return shift, shifted(shift).cache()

    def _level(self, label: str, now: Residuals, k: int) -> Level:
        change, variance = (part[0, k] for part in _changes(self.before.overall, now))
        p = min(1.0, self.tests * len(self._classes) * _normal(change, variance))
        name = "actual - expected" if self.gauge.is_additive else "actual / expected"
        alarm = p < self.limits.alpha and abs(change) >= self.limits.tolerance
        before = self._shown(self.before.overall, 0, k)
        return Level(f"{name} for {label}" if label else name, before, self._shown(now, 0, k), p, bool(alarm))

    def _shown(self, sums: Residuals, place: int, k: int) -> Estimate:
        actual, expected, error = sums.actual[place, k], sums.expected[place, k], np.sqrt(sums.variance[place, k])
        top, bottom = actual, expected
        if self.gauge.is_additive:
            top, bottom = actual - expected, sums.scale[place, k] / self.gauge.step
        return Estimate(float(top / bottom), float(error / bottom)) if bottom else Estimate(np.nan, np.nan)

    def _relations(self, blocks: Source[_Known], raw: dict[str, Residuals]) -> list[Relation]:
        def tested(names: Sequence[str]) -> dict[str, tuple[Relation, float]]:
            sums = self._residuals(blocks, names)
            return {name: self._relation(name, now, raw[name]) for name, now in zip(names, sums, strict=True)}

        latest = tested(self.names)
        relations, named = {name: relation for name, (relation, _) in latest.items()}, list[str]()
        while (open_ := [name for name in latest if latest[name][0].alarm]) and len(named) < _MOST_NAMED:
            named.append(strongest := max(open_, key=lambda name: latest[name][1]))
            if not (others := [name for name in open_ if name != strongest]):
                break
            blocks = self._corrected(blocks, strongest)[1]
            latest = tested(others)
            for name in (name for name in others if not latest[name][0].alarm):
                relations[name] = replace(relations[name], alarm=False, follows=strongest)
        return sorted(relations.values(), key=lambda r: (not r.alarm, (*named, r.name).index(r.name), r.p_value))

    def _relation(self, name: str, now: Residuals, raw: Residuals) -> tuple[Relation, float]:
        """The column's test, and the strength of its evidence."""
        seen, before = self.profile.columns[name], self.before.by_column[name]
        changes, variances = _changes(before, now)
        ranked = seen.size + RARE if seen.levels is None else 0
        tests = [_spread(*parts, ranked) for parts in zip(changes.T, variances.T, now.scale.T, strict=True)]
        k = max(range(len(tests)), key=lambda k: (-tests[k][0], tests[k][2]))
        p, size, strength = tests[k]
        p = min(1.0, p * self.tests * len(tests))
        bins = tuple(
            Level(label, self._shown(before, place, k), self._shown(raw, place, k))
            for place, label in enumerate(bin_labels(seen, self.model.inputs.kinds[name]))
            if raw.scale[place, k]
        )
        alarm = p < self.limits.alpha and size >= self.limits.tolerance
        return Relation(name, bins, size, p, self._classes[k], alarm), strength

    def _loss(self, blocks: Source[_Known]) -> Level:
        task, before = self.model.task, self.before.loss

        def sums(block: _Known) -> Floats:
            with np.errstate(all="ignore"):
                lost = block.weight * task.family.loss(block.y, block.mean if task.is_multiclass else block.mean[:, 0])
            w = block.weight
            return np.array([w.sum(), lost.sum(), w @ w, w @ lost, lost @ lost])

        weight, total, squares, cross, second = blocks.reduce(sums).tolist()
        value = total / weight
        own = self.before.inflation * max(second - 2 * value * cross + value**2 * squares, 0) / weight**2
        variance = max(own, before.se**2 * self.before.effective_rows * squares / weight**2)
        p = min(1.0, self.tests * _normal(value - before.value, variance + before.se**2))
        alarm = p < self.limits.alpha and value >= before.value * (1 + 2 * self.limits.tolerance)
        return Level(task.loss_name, before, Estimate(value, variance**0.5), p, alarm)

    def _in_words(self, shift: Floats) -> str:
        task = self.model.task
        if self.gauge.is_additive:
            return f"add {figure(shift[0] * self.gauge.step)} to every prediction"
        if task.is_multiclass:
            factors = [
                f"`{name}` by {figure(factor)}" for name, factor in zip(task.classes, np.exp(shift), strict=True)
            ]
            return f"multiply the probability of {listed(factors, 12, '')}, and scale each row's to add up to 1"
        return f"multiply {'the odds of ' * task.family.has_classes}every prediction by {figure(np.exp(shift[0]))}"


def _misses(sums: Residuals) -> tuple[Floats, Floats]:
    """Each bin's miss and its variance, which is infinite for an empty bin."""
    some = sums.scale > 0
    scale = np.where(some, sums.scale, 1)
    return (sums.actual - sums.expected) / scale, np.where(some, sums.variance / scale**2, np.inf)


def _changes(before: Residuals, now: Residuals) -> tuple[Floats, Floats]:
    """A bin that training lacked is expected to have no miss."""
    (old, old_variance), (new, variance) = _misses(before), _misses(now)
    # A model that fits exactly leaves only rounding, which is no evidence.
    return new - old, np.maximum(variance + np.where(np.isinf(old_variance), 0, old_variance), 1e-12)


def _normal(change: float, variance: float) -> float:
    return float(2 * ndtr(-abs(change) / np.sqrt(variance))) if 0 < variance < np.inf else 1.0


def _spread(change: Floats, variance: Floats, scale: Floats, ranked: int) -> tuple[float, float, float]:
    """Whether bins changed by different amounts: a p-value, their root mean square difference, and Cochran's Q less
    its degrees of freedom. The first `ranked` bins are in order, and get a test for trend too.
    """
    places = np.flatnonzero(np.isfinite(variance) & (variance < np.maximum(_NOISIEST_BIN, change**2 / 9)))
    if len(places) < 2:
        return 1.0, 0.0, 0.0
    change, precision, share = change[places], 1 / variance[places], scale[places] / scale[places].sum()
    q = float(precision @ (change - np.average(change, weights=precision)) ** 2)
    p = float(chdtrc(len(places) - 1, q))
    if (ordered := places < ranked).sum() > 2:
        rank = precision[ordered] * (
            centred := places[ordered] - np.average(places[ordered], weights=precision[ordered])
        )
        p = 2 * min(p, _normal(float(rank @ change[ordered]), float(rank @ centred)))
    excess = share @ (change - share @ change) ** 2 - share * (1 - share) @ variance[places]
    return p, float(np.sqrt(max(excess, 0))), q - len(places) + 1
