"""Segments of the rows where a model errs most, or loses most to another.

Half of the rows are searched for segments of one or two conditions. The other half, which the search has not seen,
tests the few that it proposes and gives their figures. So neither the p-values nor the sizes gain from the search.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.special import ndtr

from fitwell.assess.bands import Bands, miss_variance
from fitwell.assess.subject import Fitted, judged, judged_together, with_factors
from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.design.preparation import MISSING, OTHER
from fitwell.fitted.holders import model_of
from fitwell.fitted.outcomes import Outcomes

Measure = Literal["bias", "loss", "gap"]

_BEAM, _PROPOSALS, _FEWEST_ROWS, _MOST_SEARCHED_CELLS = 6, 6, 20, 3_000_000
_WORTH_A_CONDITION = 1.0  # in z


@dataclass(frozen=True)
class Segment:
    """`rows` and `share` (of the exposure) count all rows. The rest comes from the testing half: `se` is the error of
    `value` less `reference`, and `p_value` allows for every segment tested, by Bonferroni's rule.
    """

    rule: str
    rows: int
    share: float
    value: float
    reference: float
    se: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Segments:
    """Those of the `tested` segments that held at 5%. A segment's value and reference are, by `measure`:

    - "bias": the actual and the expected rate;
    - "loss": its loss, and that of all rows;
    - "gap": the model's loss, and the other model's.
    """

    measure: Measure
    segments: tuple[Segment, ...]
    tested: int

    def table(self) -> pl.DataFrame:
        names = {"bias": ("actual", "expected"), "loss": ("loss", "overall_loss"), "gap": ("loss", "other_loss")}
        floats = dict.fromkeys(("share", *names[self.measure], "se", "p_value"), pl.Float64)
        rows = [astuple(segment) for segment in self.segments]
        return pl.DataFrame(rows, {"segment": pl.String, "rows": pl.Int64} | floats, orient="row")

    def __repr__(self) -> str:
        with pl.Config(fmt_str_lengths=100):
            return repr(self.table())


@dataclass(frozen=True, eq=False)
class _Conditions:
    """What can be asked of one column: each row of `members` marks some bands."""

    name: str
    bands: Bands
    spans: list[tuple[int, int]]
    members: Mask

    @classmethod
    def of(cls, column: pl.Series, volume: Floats) -> "_Conditions":
        bands = Bands.of(column, volume)
        ordered, every = len(bands.ends), np.arange(len(bands.labels))
        spans = list(combinations_with_replacement(range(ordered), 2))
        spans += [(band, band) for band in range(ordered, len(every))]
        first, last = np.array(spans).T[:, :, None]
        return cls(column.name, bands, spans, (first <= every) & (every <= last))

    def words(self, condition: int) -> str:
        (first, last), ends, name = self.spans[condition], self.bands.ends, f"`{self.name}`"
        if first >= len(ends):
            label = self.bands.labels[first]
            return f"{name} is " + {MISSING: "missing", OTHER: "a small level"}.get(label, label)
        low, high = ends[first][0], ends[last][1]
        if low == high:
            return f"{name} is {low}"
        if first == 0:
            return f"{name} is known" if last == len(ends) - 1 else f"{name} ≤ {high}"
        return f"{name} ≥ {low}" if last == len(ends) - 1 else f"{name} is {low} to {high}"


@dataclass(frozen=True, eq=False)
class _Proposal:
    z: float
    conditions: tuple[tuple[_Conditions, int], ...]

    def holds(self, rows: Ints | slice) -> Mask:
        marks = [column.members[condition][column.bands.index[rows]] for column, condition in self.conditions]
        return np.asarray(np.all(marks, axis=0))


def weak_segments_of(
    outcomes: Outcomes, mean: Floats, factors: pl.DataFrame, measure: str | None = None, seed: int = 0
) -> Segments:
    """Where the actual rate is not the expected one ("bias"), or where the "loss" is highest, which may be mere noise
    in the target. The default is bias, but loss for more than two classes. `factors` has the rows of `outcomes`.
    """
    measure = measure or ("loss" if outcomes.task.is_multiclass else "bias")
    require_choice("measure", measure, ("loss",) if outcomes.task.is_multiclass else ("bias", "loss"))
    weight = outcomes.weight
    if measure == "loss":
        losses = weight * outcomes.losses(mean)
        return _segments("loss", outcomes, factors, losses, weight * losses.sum() / weight.sum(), None, seed)
    return _segments("bias", outcomes, factors, weight * outcomes.y, weight * mean, miss_variance(outcomes, mean), seed)


def gap_segments_of(outcomes: Outcomes, mean: Floats, other: Floats, factors: pl.DataFrame, seed: int = 0) -> Segments:
    """Where the loss of `mean` most exceeds that of `other`."""
    own, others = (outcomes.weight * outcomes.losses(means) for means in (mean, other))
    return _segments("gap", outcomes, factors, own, others, None, seed)


def _segments(
    measure: Measure,
    outcomes: Outcomes,
    factors: pl.DataFrame,
    value: Floats,
    reference: Floats,
    variance: Floats | None,
    seed: int,
) -> Segments:
    """`value` and `reference` are totals by row, and `variance` is the least that their difference is taken to have."""
    excess, weight, cluster, volume = value - reference, outcomes.weight, outcomes.cluster, outcomes.volume
    if wrong := int(np.count_nonzero(~np.isfinite(excess))):
        raise FitwellError(f"The loss is not finite in {wrong:,} of the rows. Use the family's usual link.")
    variance = weight**2 * (excess @ excess) / (weight @ weight) if variance is None else variance
    rng, units = np.random.default_rng(seed), np.arange(len(weight)) if cluster is None else cluster
    searching = (rng.permutation(int(units.max()) + 1) % 2 == 0)[units]
    rows = rng.permutation(np.flatnonzero(searching))[: _MOST_SEARCHED_CELLS // max(factors.width, 1)]
    centred = excess - weight * excess[rows].sum() / weight[rows].sum()
    columns = [_Conditions.of(column, volume) for column in factors]
    proposals = _proposals(columns, rows, np.array([centred, centred**2, variance, np.ones(len(weight))]), measure)
    found, per = [], volume if measure == "bias" else weight
    for proposal in proposals:
        inside = proposal.holds(slice(None))
        test = np.flatnonzero(inside & ~searching)
        if len(test) < _FEWEST_ROWS // 2:
            continue
        whole = Bands(np.zeros(len(test), int), ("",))
        se = whole.errors(excess[test], variance[test], None if cluster is None else cluster[test])[0]
        if se > 0 and (p := len(proposals) * ndtr(-np.sign(proposal.z) * excess[test].sum() / se)) < 0.05:
            rule = " and ".join(column.words(condition) for column, condition in proposal.conditions)
            rates = (float(total / per[test].sum()) for total in (value[test].sum(), reference[test].sum(), se))
            figures = (float(volume[inside].sum() / volume.sum()), *rates, float(p))
            found.append(Segment(rule, int(inside.sum()), *figures))
    return Segments(measure, tuple(sorted(found, key=lambda segment: segment.p_value)), len(proposals))


def _proposals(columns: list[_Conditions], rows: Ints, sums: Floats, measure: Measure) -> list[_Proposal]:
    """A beam search on z. `sums` has each row's excess, its square, its variance and 1."""

    def best(within: Ints, parent: tuple[tuple[_Conditions, int], ...]) -> Iterable[_Proposal]:
        here = sums[:, within]
        for column in columns:
            if parent and column is parent[0][0]:
                continue
            index, count = column.bands.index[within], len(column.bands.labels)
            total, squares, variance, size = np.array([np.bincount(index, x, count) for x in here]) @ column.members.T
            z = total / np.sqrt(np.maximum(np.maximum(squares, variance), 1e-300))
            # A first condition may be wide, since a second can narrow it.
            z[(size < _FEWEST_ROWS) | (size > 0.6 * len(rows))] = 0
            for sign, condition in ((1, int(z.argmax())), (-1, int(z.argmin())))[: 1 + (measure == "bias")]:
                if sign * z[condition] > 0:
                    yield _Proposal(float(z[condition]), (*parent, (column, condition)))

    def merit(proposal: _Proposal) -> float:
        return abs(proposal.z) - _WORTH_A_CONDITION * len(proposal.conditions)

    singles = sorted(best(rows, ()), key=merit, reverse=True)
    pairs = [pair for single in singles[:_BEAM] for pair in best(rows[single.holds(rows)], single.conditions)]
    chosen, taken = [], np.zeros(len(rows), bool)
    for proposal in sorted(singles + pairs, key=merit, reverse=True)[:200]:
        inside = proposal.holds(rows)
        rest = sums[:, rows[inside & ~taken]].sum(axis=1)
        # A segment must stand out by the rows that no better one has.
        if rest[3] >= inside.sum() / 2 and np.sign(proposal.z) * rest[0] > 2 * np.sqrt(max(rest[1], rest[2])):
            chosen.append(proposal)
            taken |= inside
    return chosen[:_PROPOSALS]


def weak_segments(
    model: Fitted,
    held_out: Any,
    by: str | Iterable[str] | None = None,
    *,
    measure: Literal["bias", "loss"] | None = None,
    against: Fitted | None = None,
    seed: int = 0,
) -> Segments:
    """Segments, by the predictors or `by` any columns, where the model errs most or loses most `against` another."""
    require_whole("seed", seed, 0)
    frozen = model_of(model)
    table = frozen.inputs.read(held_out)
    if against is None:
        outcomes, mean = judged(frozen, table)
        return weak_segments_of(outcomes, mean, with_factors(outcomes, frozen, table, by), measure, seed)
    if measure is not None:
        raise FitwellError("Two models are compared by their loss. Give either `measure` or `against`.")
    outcomes, mean, other = judged_together(frozen, against, table)
    if by is None:
        by = [*with_factors(outcomes, frozen, table, None).columns, *model_of(against).predictor.columns]
    return gap_segments_of(outcomes, mean, other, with_factors(outcomes, frozen, table, by), seed)
