"""Data drift: whether the columns, and the prediction, are distributed as they were."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import betainc, chdtrc, ndtr

from fitwell.core.arrays import Floats
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import figure, listed
from fitwell.deploy.labels import bin_labels, outside, range_labels, value_label
from fitwell.deploy.monitor.effects import effects
from fitwell.deploy.monitor.results import Limits, Shift
from fitwell.deploy.monitor.sums import added, quantiles, ranges
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.profile import MISSING, NEW, RARE, Predicted, Profile, Seen
from fitwell.table.keys import keys
from fitwell.table.source import ROW, Source, collect
from fitwell.table.values import level_counts, numbers

_SAMPLE = 10_000
_FEWEST_EXPECTED = 5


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


@dataclass(frozen=True, eq=False)
class DataDrift:
    """`tests` is the number by which p-values are multiplied."""

    model: Model
    profile: Profile
    names: Sequence[str]
    limits: Limits
    tests: float

    def examine(self, blocks: Source[Scored], count: int) -> tuple[list[Shift], list[Shift], list[tuple[float, float]]]:
        """The shifts of the columns and of the prediction, and each mean prediction then and now."""
        (volume, squares), *sums = blocks.reduce(self._sums, added)
        sizes = Sizes(self.profile.effective_rows, volume**2 / squares)
        shares = {name: part / volume for name, part in zip(self.names, sums, strict=False)}
        sample = collect(blocks.map(lambda b: b.frame.filter(keys([b.frame[ROW]], 0) < 1 + _SAMPLE / count)))
        moves = effects(self.model, self.profile, shares, sample)
        columns = [self._column(name, shares[name], sizes, moves.get(name), sample) for name in self.names]
        labels = [f"prediction of {c}" for c in self.model.task.classes] if self.model.task.is_multiclass else []
        sizes = sizes.over(max((seen.inflation for seen in self.profile.columns.values()), default=1))
        predictions, means = [], []
        for k, (before, now) in enumerate(zip(self.profile.predicted, sums[len(self.names) :], strict=True)):
            if total := now[:-1].sum():
                means.append((before.mean, float(now[-1] / total)))
                predictions.append(self._prediction(labels[k] if labels else "prediction", before, now / total, sizes))
        return columns, predictions, means

    def _sums(self, block: Scored) -> list[Floats]:
        rows = Outcomes(self.model.task, block.frame)
        volume, scored = rows.volume, ~np.isnan(block.mean[:, 0])
        sums = [np.array([volume.sum(), volume @ volume])]
        for name in self.names:
            seen = self.profile.columns[name]
            sums.append(np.bincount(seen.bins(block.frame[name]), volume, seen.size) + 0.0)
        for predicted, mean in zip(self.profile.predicted, block.mean.T, strict=True):
            rate = (mean / rows.exposure)[scored]
            sums.append(np.append(ranges(predicted.edges, rate, volume[scored]), rate @ volume[scored]))
        return sums

    def _column(self, name: str, now: Floats, sizes: Sizes, moves: Floats | None, sample: pl.DataFrame) -> Shift:
        seen, limits, task = self.profile.columns[name], self.limits, self.model.task
        before, sizes = np.array(seen.shares), sizes.over(seen.inflation)
        psi, shape = _compared(*_known_bins(seen, now), sizes, seen.levels is None)
        blank = _share_test(before[MISSING], now[MISSING], sizes)
        novel = _share_test(seen.unlisted_share, max(now[NEW], seen.unlisted_share), sizes)
        shape, blank, novel = (min(1.0, 3 * self.tests * p) for p in (shape, blank, novel))
        k = 0 if moves is None else int(np.abs(moves).argmax())
        effect = None if moves is None else float(moves[k])
        felt = effect is not None and abs(effect) >= limits.tolerance * self._unit(k)

        reasons, labels = [], bin_labels(seen, self.model.inputs.kinds[name])
        gap = abs(now[MISSING] - before[MISSING])
        if blank < limits.alpha and gap >= limits.share * (1 + 10 * before[MISSING] * (1 - before[MISSING])):
            reasons.append(f"it is missing for {now[MISSING]:.1%} of the exposure, against {before[MISSING]:.1%}")
        if novel < limits.alpha and now[NEW] - seen.unlisted_share >= limits.share:
            reasons.append(f"{now[NEW]:.1%} of the exposure has {self._unseen(name, sample)}")
        if shape < limits.alpha and (psi >= limits.psi or felt):
            reasons.insert(0, self._movement(name, labels, before, now, sample))
        return Shift(
            name,
            labels,
            seen.shares,
            tuple(now.tolist()),
            psi,
            min(shape, blank, novel),
            tuple(filter(None, reasons)) or tuple(["its shares changed"] * bool(reasons)),
            effect,
            task.classes[k] if task.is_multiclass and effect else "",
            (float(before[MISSING]), float(now[MISSING])),
            float(now[NEW]),
        )

    def _unit(self, k: int) -> float:
        """What a move of the mean prediction is measured against, as in `Gauge`."""
        family, mean = self.model.task.family, self.profile.predicted[k].mean
        if family.name == "gaussian":
            return 2 * float(np.sqrt(self.profile.performance.dispersion)) if self.profile.performance else np.inf
        return mean * (1 - mean) if family.has_classes else mean

    def _unseen(self, name: str, sample: pl.DataFrame) -> str:
        seen, kind = self.profile.columns[name], self.model.inputs.kinds[name]
        if seen.levels is None:
            return outside(seen, kind)
        counts = level_counts(sample[name].filter(seen.bins(sample[name]) == seen.size + NEW))
        shown = sorted((level for level in counts if counts[level] >= MIN_CELL), key=lambda one: (-counts[one], one))
        how_often = "seldom or never" if seen.withholds_levels else "never"
        examples = f", such as {listed(shown[:3])}" if shown else ""
        return f"levels that training {how_often} saw{examples}"

    def _movement(self, name: str, labels: Sequence[str], before: Floats, now: Floats, sample: pl.DataFrame) -> str:
        """The median if it moved, or else the bin that changed most; nothing if that bin has a sentence of its own."""
        seen, kind = self.profile.columns[name], self.model.inputs.kinds[name]
        if seen.quantiles and (known := ~np.isnan(x := numbers(sample[name]))).any():
            volume = Outcomes(self.model.task, sample).volume[known]
            old, new = seen.quantiles[len(seen.quantiles) // 2], quantiles(x[known], volume, np.array([0.5]))[0]
            if not seen.quantiles[len(seen.quantiles) * 2 // 5] <= new <= seen.quantiles[len(seen.quantiles) * 3 // 5]:
                return f"its median went from about {value_label(old, kind)} to {value_label(new, kind)}"
        place = int(np.abs(now - before).argmax())
        if place >= seen.size + NEW:
            return ""
        return f"the share of `{labels[place]}` went from {before[place]:.1%} to {now[place]:.1%}"

    def _prediction(self, name: str, predicted: Predicted, sums: Floats, sizes: Sizes) -> Shift:
        """New rows must differ from both the training rows' own predictions and their out-of-fold ones."""
        now, mean = sums[:-1], float(sums[-1])
        own, held_out = (_compared(np.array(s), now, sizes, True) for s in (predicted.shares, predicted.held_out))
        psi, p = min(own[0], held_out[0]), min(1.0, self.tests * max(own[1], held_out[1]))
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


def _known_bins(seen: Seen, now: Floats) -> tuple[Floats, Floats]:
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
    before, now = before / before.sum(), now / now.sum()
    both = (sizes.before * before + sizes.now * now) / (sizes.before + sizes.now)
    pools, pool, held = np.zeros(len(both), int), 0, 0.0
    least = _FEWEST_EXPECTED / min(sizes.before, sizes.now)
    for place in range(len(both)) if ordered else np.argsort(both, kind="stable"):
        pools[place], held = pool, held + both[place]
        if held >= least:
            pool, held = pool + 1, 0.0
    if pool < 2:
        return 0.0, 1.0
    before, now, both = (np.bincount(pools.clip(0, pool - 1), shares).astype(float) for shares in (before, now, both))
    old, new = np.maximum(before, 0.5 / sizes.before), np.maximum(now, 0.5 / sizes.now)
    psi = max(0.0, float((new - old) @ np.log(new / old) - (pool - 1) * sizes.noise))
    p = float(chdtrc(pool - 1, np.sum((now - before) ** 2 / both) / sizes.noise))
    if not ordered:
        return psi, p
    rank = np.cumsum(both) - both / 2 - 0.5
    return psi, 2 * min(p, 2 * float(ndtr(-abs((now - before) @ rank) / np.sqrt(both @ rank**2 * sizes.noise))))


def _share_test(before: float, now: float, sizes: Sizes) -> float:
    """Given how many rows of both sets are of a kind, those of the new set are binomial. Two-sided."""
    if before + now > 1:
        before, now = 1 - before, 1 - now
    old, new = max(before, 0) * sizes.before, max(now, 0) * sizes.now
    chance = sizes.now / (sizes.before + sizes.now)
    more = betainc(new, old + 1, chance) if new else 1
    fewer = betainc(old, new + 1, 1 - chance) if old else 1
    return float(2 * min(more, fewer))
