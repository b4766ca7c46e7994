"""Data drift: whether the columns, and the prediction, are distributed as they were."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import betainc, chdtrc, ndtr

from fitwell.core.arrays import Floats
from fitwell.core.pooling import pools
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import figure, listed
from fitwell.deploy.labels import bin_labels, outside, range_labels, value_label
from fitwell.deploy.monitor.changes import least_spread
from fitwell.deploy.monitor.dates import follows_time, latest_credible, time_sums
from fitwell.deploy.monitor.effects import effects
from fitwell.deploy.monitor.results import AlarmLimits, Batch, Shift
from fitwell.deploy.monitor.sums import ErrorScale, added, exposure_by_range, quantiles
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.profile import MISSING, NEW, RARE, Predicted, Profile, TrainingDistribution
from fitwell.table.keys import keys
from fitwell.table.source import ROW, Source, collect
from fitwell.table.values import level_counts, numbers

SAMPLE_ROWS = 10_000  # for medians, examples and effects, which need no more
MIN_EXPECTED = 5  # rows in a bin, by the usual rule for Pearson's test
MAX_EFFECTS = 30  # each takes two predictions, whose time grows with the columns


@dataclass(frozen=True, eq=False)
class Scored:
    """Conformed rows that have some exposure, and their means with a column per class; NaN where there is none."""

    frame: pl.DataFrame
    mean: Floats


@dataclass(frozen=True)
class Sizes:
    """The effective numbers of rows in training and now."""

    before: float
    now: float

    @property
    def noise(self) -> float:
        return 1 / self.before + 1 / self.now

    def over(self, inflation: float) -> "Sizes":
        return Sizes(self.before / inflation, self.now / inflation)


@dataclass(frozen=True)
class _Tests:
    """A column's adjusted p-values: of its known values, its missing ones, and the share that is `unseen`."""

    psi: float
    shape: float
    blank: float
    novel: float
    unseen: float
    is_later: bool


@dataclass(frozen=True, eq=False)
class DataDrift:
    """The tests share one part in `parts` of the chance of a false alarm."""

    model: Model
    profile: Profile
    names: Sequence[str]
    limits: AlarmLimits
    parts: float

    @property
    def tests(self) -> float:
        return self.parts * (len(self.names) + len(self.profile.predicted))

    def examine(self, label: str, blocks: Source[Scored]) -> Batch:
        count = blocks.reduce(lambda block: len(block.frame))
        (volume, squares), *sums = blocks.reduce(self._sums, added)
        sizes = Sizes(self.profile.effective_rows, volume**2 / squares)
        parts = iter(sums)
        shares = {name: next(parts) / volume for name in self.names}
        times = {name: next(parts) / volume for name in self._latest}
        tests = {name: self._tested(name, shares[name], times.get(name), sizes) for name in self.names}
        sample = collect(blocks.map(lambda b: b.frame.filter(keys([b.frame[ROW]], 0) < 1 + SAMPLE_ROWS / count)))
        read = set(self.model.predictor.columns)
        clearest = sorted(read.intersection(self.names), key=lambda name: (tests[name].shape, -tests[name].psi, name))
        moves = effects(self.model, self.profile, {name: shares[name] for name in clearest[:MAX_EFFECTS]}, sample)
        moves |= {name: np.zeros(len(self.profile.predicted)) for name in self.names if name not in read}
        columns = [self._column(name, shares[name], tests[name], moves.get(name), sample) for name in self.names]
        sizes = sizes.over(max((seen.inflation for seen in self.profile.columns.values()), default=1))
        predictions = []
        means = []
        for k, (before, now) in enumerate(zip(self.profile.predicted, parts, strict=True)):
            if total := now[:-1].sum():
                name = f"prediction of {self.model.task.classes[k]}" if self.model.task.outputs > 1 else "prediction"
                means.append((before.mean, float(now[-1] / total)))
                predictions.append(self._prediction(name, before, now / total, sizes))
        if follows_time(self.model, columns):
            predictions = [replace(shift, reasons=(), is_later=bool(shift.reasons)) for shift in predictions]
        least_psi = least_spread(np.sqrt(sizes.noise), self.limits.alpha / (3 * self.tests)) ** 2
        return Batch(label, count, tuple(columns), tuple(predictions), tuple(means), least_psi)

    @cached_property
    def _latest(self) -> dict[str, float]:
        """The latest credible value of each column that tells the time."""
        ends = {name: latest_credible(self.profile.columns[name], self.model.inputs.kinds[name]) for name in self.names}
        return {name: end for name, end in ends.items() if end is not None}

    def _sums(self, block: Scored) -> list[Floats]:
        rows = Outcomes(self.model.task, block.frame)
        volume = rows.volume
        sums = [np.array([volume.sum(), volume @ volume])]
        for name in self.names:
            seen = self.profile.columns[name]
            sums.append(np.bincount(seen.bins(block.frame[name]), volume, seen.size) + 0.0)
        for name, latest in self._latest.items():
            sums.append(time_sums(self.profile.columns[name], latest, numbers(block.frame[name]), volume))
        scored = ~np.isnan(block.mean[:, 0])
        for predicted, mean in zip(self.profile.predicted, block.mean.T, strict=True):
            rate = (mean / rows.exposure)[scored]
            sums.append(np.append(exposure_by_range(predicted.edges, rate, volume[scored]), rate @ volume[scored]))
        return sums

    def _tested(self, name: str, now: Floats, times: Floats | None, sizes: Sizes) -> _Tests:
        seen = self.profile.columns[name]
        sizes = sizes.over(seen.inflation)
        later, rank = (0.0, 0.0) if times is None else times
        unseen = max(float(now[NEW] - later), 0)
        psi, shape = _compared(*_known_bins(seen, now), sizes, seen.levels is None)
        blank = share_test(seen.shares[MISSING], now[MISSING], sizes)
        novel = share_test(seen.unlisted_share, max(unseen, seen.unlisted_share), sizes)
        shape, blank, novel = (min(1.0, 3 * self.tests * p) for p in (shape, blank, novel))
        is_later = bool(rank > 0 and (later >= self.limits.share or shape < self.limits.alpha))
        return _Tests(psi, 1.0 if is_later else shape, blank, novel, unseen, is_later)

    def _column(self, name: str, now: Floats, tests: _Tests, moves: Floats | None, sample: pl.DataFrame) -> Shift:
        seen = self.profile.columns[name]
        limits = self.limits
        before = np.array(seen.shares)
        labels = bin_labels(seen, self.model.inputs.kinds[name])
        k = 0 if moves is None else int(np.abs(moves).argmax())
        effect = None if moves is None else float(moves[k])
        is_felt = effect is not None and abs(effect) >= limits.tolerance * self._unit(k)

        reasons = []
        least_gap = limits.share * (1 + 10 * before[MISSING] * (1 - before[MISSING]))
        if tests.blank < limits.alpha and abs(now[MISSING] - before[MISSING]) >= least_gap:
            reasons.append(f"it is missing for {now[MISSING]:.1%} of the exposure, against {before[MISSING]:.1%}")
        if tests.novel < limits.alpha and tests.unseen - seen.unlisted_share >= limits.share:
            usual = f", against {before[NEW]:.1%}" if seen.withholds_levels else ""
            reasons.append(f"{tests.unseen:.1%} of the exposure has {self._unseen(name, sample)}{usual}")
        if tests.shape < limits.alpha and (tests.psi >= limits.psi or is_felt):
            if movement := self._movement(name, labels, before, now, sample):
                reasons.insert(0, movement)
            reasons = reasons or ["its shares changed"]
        return Shift(
            name,
            labels,
            seen.shares,
            tuple(now.tolist()),
            tests.psi,
            min(tests.shape, tests.blank, tests.novel),
            tuple(reasons),
            effect,
            self.model.task.classes[k] if self.model.task.outputs > 1 and effect else "",
            (float(before[MISSING]), float(now[MISSING])),
            float(now[NEW]),
            tests.is_later,
        )

    def _unit(self, k: int) -> float:
        """What a move of the mean prediction is measured against."""
        if self.profile.performance is None:
            return np.inf
        error_scale = ErrorScale(self.model.task, self.profile.performance.dispersion)
        return float(error_scale.unit(np.array(self.profile.predicted[k].mean)))

    def _unseen(self, name: str, sample: pl.DataFrame) -> str:
        seen = self.profile.columns[name]
        kind = self.model.inputs.kinds[name]
        if seen.levels is None:
            return outside(seen, kind)
        counts = level_counts(sample[name].filter(seen.bins(sample[name]) == seen.size + NEW))
        shown = sorted((level for level in counts if counts[level] >= MIN_CELL), key=lambda one: (-counts[one], one))
        how_often = "seldom or never" if seen.withholds_levels else "never"
        examples = f", such as {listed(shown[:3])}" if shown else ""
        return f"levels that training {how_often} saw{examples}"

    def _movement(self, name: str, labels: Sequence[str], before: Floats, now: Floats, sample: pl.DataFrame) -> str:
        """The median if it moved, or else the bin that changed most; nothing if that bin has a sentence of its own."""
        seen = self.profile.columns[name]
        kind = self.model.inputs.kinds[name]
        if seen.quantiles and (known := ~np.isnan(x := numbers(sample[name]))).any():
            volume = Outcomes(self.model.task, sample).volume[known]
            old = seen.quantiles[len(seen.quantiles) // 2]
            new = quantiles(x[known], volume, np.array([0.5]))[0]
            if not seen.quantiles[len(seen.quantiles) * 2 // 5] <= new <= seen.quantiles[len(seen.quantiles) * 3 // 5]:
                return f"its median went from about {value_label(old, kind)} to {value_label(new, kind)}"
        place = int(np.abs(now - before).argmax())
        if place >= seen.size + NEW:
            return ""
        return f"the share of `{labels[place]}` went from {before[place]:.1%} to {now[place]:.1%}"

    def _prediction(self, name: str, predicted: Predicted, sums: Floats, sizes: Sizes) -> Shift:
        """New rows must differ from both the training rows' own predictions and their out-of-fold ones."""
        now = sums[:-1]
        mean = float(sums[-1])
        own, held_out = (_compared(np.array(s), now, sizes, True) for s in (predicted.shares, predicted.held_out))
        psi = min(own[0], held_out[0])
        p = min(1.0, self.tests * max(own[1], held_out[1]))
        reason = f"its mean went from {figure(predicted.mean)} to {figure(mean)}"
        return Shift(
            name,
            tuple(range_labels(predicted.edges)),
            predicted.shares if own[0] <= held_out[0] else predicted.held_out,
            tuple(now.tolist()),
            psi,
            p,
            (reason,) if p < self.limits.alpha and psi >= self.limits.psi else (),
            mean - predicted.mean,
        )


def _known_bins(seen: TrainingDistribution, now: Floats) -> tuple[Floats, Floats]:
    """The shares of the bins of known values, then and now.

    All the levels that are not common make one bin. Its share in training is raised, at the cost of the common ones,
    by as much of its rise as their selection explains.
    """
    before = np.array(seen.shares)
    if seen.levels is None:
        return before[:RARE], now[:RARE]
    common = before[:RARE]
    others = before[RARE] + before[NEW]
    others_now = now[RARE] + now[NEW]
    if common.any():
        rise = np.clip(others_now - others, 0, min(seen.uncommon_margin, common.sum()))
        common = common * (1 - rise / common.sum())
        others += rise
    return np.append(common, others), np.append(now[:RARE], others_now)


def _compared(before: Floats, now: Floats, sizes: Sizes, ordered: bool) -> tuple[float, float]:
    """The population stability index less what noise adds to it, and a p-value, among the rows in these bins.

    The test is Pearson's, with small bins pooled. Ordered bins also get a test for trend in their ranks.
    """
    if not (before.sum() and now.sum()):
        return 0.0, 1.0
    sizes = Sizes(sizes.before * before.sum(), sizes.now * now.sum())
    before = before / before.sum()
    now = now / now.sum()
    both = (sizes.before * before + sizes.now * now) / (sizes.before + sizes.now)
    order = np.arange(len(both)) if ordered else np.argsort(both, kind="stable")
    pool = pools(both[order], MIN_EXPECTED / min(sizes.before, sizes.now))
    if not (df := pool.max()):
        return 0.0, 1.0
    before, now, both = (np.bincount(pool, shares[order]).astype(float) for shares in (before, now, both))
    old = np.maximum(before, 0.5 / sizes.before)
    new = np.maximum(now, 0.5 / sizes.now)
    psi = max(0.0, float((new - old) @ np.log(new / old) - df * sizes.noise))
    p = float(chdtrc(df, np.sum((now - before) ** 2 / both) / sizes.noise))
    if not ordered:
        return psi, p
    rank = np.cumsum(both) - both / 2 - 0.5
    return psi, 2 * min(p, 2 * float(ndtr(-abs((now - before) @ rank) / np.sqrt(both @ rank**2 * sizes.noise))))


def share_test(before: float, now: float, sizes: Sizes) -> float:
    """Given how many rows of both sets are of a kind, those of the new set are binomial. Two-sided."""
    if before + now > 1:
        before = 1 - before
        now = 1 - now
    old = max(before, 0) * sizes.before
    new = max(now, 0) * sizes.now
    chance = sizes.now / (sizes.before + sizes.now)
    more = betainc(new, old + 1, chance) if new else 1
    fewer = betainc(old, new + 1, 1 - chance) if old else 1
    return float(2 * min(more, fewer))
