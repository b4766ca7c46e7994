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

from fitwell.assess.inputs import Fitted, outcomes_and_both_means, outcomes_and_means, with_factors
from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.design.binning import Bands
from fitwell.design.preparation import MISSING, OTHER
from fitwell.fitted.actual_expected import ActualExpectedRows
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes

Measure = Literal["bias", "loss", "gap"]

BEAM_WIDTH = 6  # the first conditions that are tried with a second
MAX_PROPOSALS = 6  # each one more weakens the tests of the others
MIN_SEARCHED_ROWS = 20  # in a segment; a smaller one would seldom be confirmed
MIN_TESTED_ROWS = 10  # a segment with under half the rows that proposed it was a chance cluster
MAX_SEARCHED_CELLS = 3_000_000  # which keeps the search to a fraction of a second
CONDITION_PENALTY = 1.0  # in z, so that a second condition must add something


@dataclass(frozen=True)
class Segment:
    """`rows` and `share` (of the exposure) count all rows. The rest comes from the testing half: `se` is the error of
    `value` less `reference`, and `p_value` allows for every segment tested, by Bonferroni's rule. `low` and
    `high` are the ends of the value's 95% interval.
    """

    rule: str
    rows: int
    share: float
    value: float
    reference: float
    se: float
    p_value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class WeakSegments(Result):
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
        figures = ("share", *names[self.measure], "std_error", "p_value", "conf_low", "conf_high")
        floats = dict.fromkeys(figures, pl.Float64)
        rows = [astuple(segment) for segment in self.segments]
        return pl.DataFrame(rows, {"segment": pl.String, "rows": pl.Int64} | floats, orient="row")

    def _view(self) -> View:
        return [self.table()]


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
        ordered = len(bands.starts)
        every = np.arange(len(bands.labels))
        spans = list(combinations_with_replacement(range(ordered), 2))
        spans += [(band, band) for band in range(ordered, len(every))]
        first, last = np.array(spans).T[:, :, None]
        return cls(column.name, bands, spans, (first <= every) & (every <= last))

    def words(self, condition: int) -> str:
        first, last = self.spans[condition]
        starts = self.bands.starts
        label = self.bands.labels[first]
        name = f"`{self.name}`"
        if first >= len(starts):
            return f"{name} is " + {MISSING: "missing", OTHER: "a small level"}.get(label, label)
        if first == last and label == starts[first]:
            return f"{name} is {label}"
        if last == len(starts) - 1:
            return f"{name} is known" if first == 0 else f"{name} ≥ {starts[first]}"
        below = f"{name} < {starts[last + 1]}"
        return below if first == 0 else f"{starts[first]} ≤ {below}"


@dataclass(frozen=True, eq=False)
class _Proposal:
    z: float
    conditions: tuple[tuple[_Conditions, int], ...]

    def holds(self, rows: Ints | slice) -> Mask:
        marks = [column.members[condition][column.bands.index[rows]] for column, condition in self.conditions]
        return np.asarray(np.all(marks, axis=0))


def weak_segments_of(
    outcomes: Outcomes, mean: Floats, factors: pl.DataFrame, measure: str | None = None, seed: int = 0
) -> WeakSegments:
    """Where the actual rate is not the expected one ("bias"), or where the "loss" is highest, which may be mere noise
    in the target. The default is bias, but loss for more than two classes. `factors` has the rows of `outcomes`.
    """
    measure = measure or ("loss" if outcomes.task.outputs > 1 else "bias")
    require_choice("measure", measure, ("loss",) if outcomes.task.outputs > 1 else ("bias", "loss"))
    if measure == "bias":
        return _segments("bias", outcomes, factors, ActualExpectedRows.of(outcomes, mean), seed)
    losses = outcomes.losses(mean)
    overall = np.full(len(losses), np.average(losses, weights=outcomes.weight))
    return _segments("loss", outcomes, factors, _compared_losses(outcomes, losses, overall), seed)


def gap_segments_of(
    outcomes: Outcomes, mean: Floats, other: Floats, factors: pl.DataFrame, seed: int = 0
) -> WeakSegments:
    """Where the loss of `mean` most exceeds that of `other`."""
    compared = _compared_losses(outcomes, outcomes.losses(mean), outcomes.losses(other))
    return _segments("gap", outcomes, factors, compared, seed)


def _compared_losses(outcomes: Outcomes, losses: Floats, reference: Floats) -> ActualExpectedRows:
    """Their difference is taken to vary in a segment at least as it does in all the rows."""
    if wrong := int(np.count_nonzero(~(np.isfinite(losses) & np.isfinite(reference)))):
        raise FitwellError(f"The loss is not finite in {wrong:,} of the rows. Use the family's usual link.")
    weight = outcomes.weight
    variance = weight**2 * np.average((losses - reference) ** 2, weights=weight**2)
    return ActualExpectedRows("non-negative", weight, weight * losses, weight * reference, variance, outcomes.cluster)


def _segments(
    measure: Measure, outcomes: Outcomes, factors: pl.DataFrame, compared: ActualExpectedRows, seed: int
) -> WeakSegments:
    weight = outcomes.weight
    volume = outcomes.volume
    rng = np.random.default_rng(seed)
    units = np.arange(len(weight)) if outcomes.cluster is None else outcomes.cluster
    searching = (rng.permutation(int(units.max()) + 1) % 2 == 0)[units]
    rows = rng.permutation(np.flatnonzero(searching))[: MAX_SEARCHED_CELLS // max(factors.width, 1)]
    excess = compared.actual - compared.expected
    centred = excess - weight * excess[rows].sum() / weight[rows].sum()
    columns = [_Conditions.of(column, volume) for column in factors]
    sums = np.array([centred, centred**2, compared.variance, np.ones(len(weight))])
    proposals = _proposals(columns, rows, sums, measure)
    found = []
    for proposal in proposals:
        inside = proposal.holds(slice(None))
        test = inside & ~searching
        if test.sum() < MIN_TESTED_ROWS:
            continue
        totals = compared.take(test).totals()
        p_value = len(proposals) * float(ndtr(-np.sign(proposal.z) * totals.z()[0]))
        if p_value < 0.05:
            per = (volume if measure == "bias" else weight)[test].sum(keepdims=True)
            (rate,) = totals.intervals(per)
            segment = Segment(
                rule=" and ".join(column.words(condition) for column, condition in proposal.conditions),
                rows=int(inside.sum()),
                share=float(volume[inside].sum() / volume.sum()),
                value=rate.value,
                reference=float(totals.expected[0] / per[0]),
                se=rate.se,
                p_value=p_value,
                low=rate.low,
                high=rate.high,
            )
            found.append(segment)
    return WeakSegments(measure, tuple(sorted(found, key=lambda segment: segment.p_value)), len(proposals))


def _proposals(columns: list[_Conditions], rows: Ints, sums: Floats, measure: Measure) -> list[_Proposal]:
    """A beam search on z. `sums` has each row's excess, its square, its variance and 1."""

    def best(within: Ints, parent: tuple[tuple[_Conditions, int], ...]) -> Iterable[_Proposal]:
        here = sums[:, within]
        for column in columns:
            if parent and column is parent[0][0]:
                continue
            index = column.bands.index[within]
            count = len(column.bands.labels)
            total, squares, variance, size = np.array([np.bincount(index, x, count) for x in here]) @ column.members.T
            z = total / np.sqrt(np.maximum(np.maximum(squares, variance), 1e-300))
            # A first condition may be wide, since a second can narrow it.
            z[(size < MIN_SEARCHED_ROWS) | (size > 0.6 * len(rows))] = 0
            for sign, condition in ((1, int(z.argmax())), (-1, int(z.argmin())))[: 1 + (measure == "bias")]:
                if sign * z[condition] > 0:
                    yield _Proposal(float(z[condition]), (*parent, (column, condition)))

    def priority(proposal: _Proposal) -> float:
        return abs(proposal.z) - CONDITION_PENALTY * len(proposal.conditions)

    singles = sorted(best(rows, ()), key=priority, reverse=True)
    pairs = [pair for single in singles[:BEAM_WIDTH] for pair in best(rows[single.holds(rows)], single.conditions)]
    chosen = []
    taken = np.zeros(len(rows), bool)
    for proposal in sorted(singles + pairs, key=priority, reverse=True)[:200]:
        inside = proposal.holds(rows)
        rest = sums[:, rows[inside & ~taken]].sum(axis=1)
        # A segment must stand out by the rows that no better one has.
        if rest[3] >= inside.sum() / 2 and np.sign(proposal.z) * rest[0] > 2 * np.sqrt(max(rest[1], rest[2])):
            chosen.append(proposal)
            taken |= inside
    return chosen[:MAX_PROPOSALS]


def weak_segments(
    model: Fitted,
    held_out: Any,
    by: str | Iterable[str] | None = None,
    *,
    measure: Literal["bias", "loss"] | None = None,
    against: Fitted | str | None = None,
    seed: int = 0,
) -> WeakSegments:
    """Find the segments of the rows where a model errs most, or loses most to another.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    held_out
        Rows, with their outcomes, that the model was not fitted to.
    by
        Any columns of the table; by default the predictors.
    measure
        "bias" for actual against expected, or "loss". The default is "bias", unless there are more than two classes.
    against
        Another model, or a column's name, whose loss is then compared with the model's.
    seed
        Seeds the split into the rows that propose segments and those that test them.

    Returns
    -------
    WeakSegments
        With those that passed their test in `table()`.

    Examples
    --------
    >>> fw.weak_segments(model, held_out, by=["age", "power", "region"]).table()
    """
    require_whole("seed", seed, 0)
    frozen = model_of(model)
    table = frozen.inputs.read(held_out)
    if against is None:
        outcomes, mean = outcomes_and_means(frozen, table)
        return weak_segments_of(outcomes, mean, with_factors(outcomes, frozen, table, by), measure, seed)
    if measure is not None:
        raise FitwellError("Two models are compared by their loss. Give either `measure` or `against`.")
    outcomes, mean, other = outcomes_and_both_means(frozen, against, table)
    if by is None and not isinstance(against, str):
        by = [*with_factors(outcomes, frozen, table, None).columns, *model_of(against).predictor.columns]
    return gap_segments_of(outcomes, mean, other, with_factors(outcomes, frozen, table, by), seed)
