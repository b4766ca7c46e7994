"""Columns that add, subtract, multiply or divide to the target, as the parts of a bill do to its total."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product
from operator import itemgetter

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.finding import Finding
from fitwell.core.words import exact
from fitwell.table.samples import draws
from fitwell.table.values import numbers
from fitwell.workflow.audit.audited_table import AuditedTable, set_aside
from fitwell.workflow.audit.leaks import REMEDY
from fitwell.workflow.audit.names import EARLIER, SIZE, words
from fitwell.workflow.audit.strength import strongest, views

# The strongest columns that are searched. The work grows with their square for pairs, and their cube for triples.
MAX_FOR_PAIRS = 300  # about 45,000 pairs
MAX_FOR_TRIPLES = 25  # 2,300 triples
MAX_PARTS = 24  # of a longer sum, such as a total of months
MIN_ROWS = 20  # in fewer, one of so many formulas would fit by chance
MIN_VALUES = 8  # a target with fewer is a sum of flags by chance too
MIN_AGREEMENT = 0.95  # of the rows: real totals are corrected by hand now and then
TOLERANCE = 0.01  # of the target's spread, for parts that were rounded
PROBES = 3  # pairs of rows on which each formula is tried first
MAX_CHECKED = 200  # of the formulas that pass those, on all the rows

# The ways to combine two columns, by how each is written.
_OPERATIONS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "{} + {}": np.add,
    "{} − {}": np.subtract,
    "{1} − {0}": lambda a, b: b - a,
    "{} × {}": np.multiply,
    "{} / {}": np.divide,
    "{1} / {0}": lambda a, b: b / a,
}


@dataclass(frozen=True)
class _Formula:
    """`text` has a gap for each of the `columns`, and `values` are its results."""

    text: str
    columns: tuple[int, ...]
    values: Floats


def arithmetic(audited: AuditedTable) -> Iterator[Finding]:
    """Data cannot say which column of such a formula is known too late, so all are set aside but for one whose name
    says that it is not: the last price beside its change, or the population beside a rate.
    """
    task = audited.training.task
    y = audited.sample.y
    if task.classes or len(np.unique(y)) < MIN_VALUES:
        return
    numeric = (feature for feature in audited.features if feature.kind != "text")
    features = list(strongest(audited, numeric, next(views(audited))))
    order = np.argsort(draws(audited.sample.frame, audited.seed))
    target = _Target.of(y[order])
    roles = [name for role, name in task.roles.items() if role != "group"]
    columns = {name: numbers(audited.sample.frame[name])[order] for name in roles}
    columns |= {feature.name: feature.x[order] for feature in features[:MAX_FOR_PAIRS]}
    # A column that is the target by itself is another rule's, and would be so with any small one added.
    columns = {name: x for name, x in columns.items() if target.factor(x) is None}
    while len(columns) > 1 and (formula := _search(target, np.column_stack(list(columns.values())))):
        names = [list(columns)[place] for place in formula.columns]
        reason = f"`{task.target}` is {_written(formula, names, target)}"
        predictors = [name for name in names if name not in roles]
        late = [name for name in predictors if not words(name) & (EARLIER | SIZE)]
        predictors = late if len(late) == len(predictors) - 1 > 0 else predictors
        yield from (set_aside("leak-by-arithmetic", "warning", name, reason, REMEDY) for name in predictors)
        columns = {name: x for name, x in columns.items() if name not in (predictors or names)}


@dataclass(frozen=True)
class _Target:
    y: Floats
    tolerance: Floats

    @classmethod
    def of(cls, y: Floats) -> "_Target":
        """The tolerance grows with a value's distance from the middle, and allows for the target's own rounding."""
        values = np.unique(y)
        middle = np.median(values)
        spread = np.median(np.abs(values - middle))
        rounding = min(np.diff(values).min() / 2, 5 * TOLERANCE * spread)
        return cls(y, TOLERANCE * (spread + np.abs(y - middle)) + rounding)

    def factor(self, values: Floats) -> float | None:
        """The constant by which the values give the target, as for a mean or a percentage, if there is one.

        Rows in which both are 0 prove nothing, and those without a value are not counted.
        """
        counted: Mask = np.isfinite(values) & ((values != 0) | (self.y != 0))
        both = counted & (values != 0) & (self.y != 0)
        if both.sum() < max(MIN_ROWS, np.count_nonzero(self.y) / 2):
            return None
        factor = float(np.median(self.y[both] / values[both]))
        agrees = np.abs(self.y[counted] - factor * values[counted]) <= self.tolerance[counted]
        return factor if agrees.mean() >= MIN_AGREEMENT else None


def _search(target: _Target, x: Floats) -> _Formula | None:
    """The shortest formula that gives the target and, of those, the one whose factor is nearest to 1."""
    probes = _probes(target.y, x)
    if len(probes) < 2 * PROBES:
        return None
    few = range(min(x.shape[1], MAX_FOR_TRIPLES))
    pairs = np.array(list(combinations(range(x.shape[1]), 2)))
    triples = np.array([(a, b, c) for a, b in combinations(few, 2) for c in few if c not in (a, b)], int).reshape(-1, 3)
    with np.errstate(all="ignore"):
        for formulas in (_likely(target, x, pairs, probes), _likely(target, x, triples, probes), _sums(target.y, x)):
            factors = ((target.factor(formula.values), formula) for formula in islice(formulas, MAX_CHECKED))
            if fitting := [(abs(factor - 1), formula) for factor, formula in factors if factor]:
                return min(fitting, key=itemgetter(0))[1]
    return None


def _probes(y: Floats, x: Floats) -> Ints:
    """Rows with different targets, and with the fewest missing values."""
    rows = np.unique(y, return_index=True)[1]
    rows = np.sort(rows[y[rows] != 0])
    return rows[np.argsort(np.isnan(x[rows]).sum(axis=1), kind="stable")[: 2 * PROBES]]


def _likely(target: _Target, x: Floats, columns: Ints, probes: Ints) -> Iterator[_Formula]:
    """The formulas on each set of `columns` that are proportional to the target in most of the pairs of `probes`."""
    y = target.y[probes, None]
    slack = np.abs(target.tolerance[probes, None] / y)
    operands = [x[probes][:, places] for places in columns.T]
    for steps in product(_OPERATIONS, repeat=len(operands) - 1):
        ratios = _computed(steps, operands) / y
        agrees = np.abs(ratios[::2] / ratios[1::2] - 1) <= slack[::2] + slack[1::2]
        for places in columns[agrees.sum(axis=0) > PROBES / 2]:
            yield _Formula(_text(steps), tuple(places), _computed(steps, list(x[:, places].T)))


def _computed(steps: Sequence[str], operands: Sequence[Floats]) -> Floats:
    values = operands[0]
    for step, operand in zip(steps, operands[1:], strict=True):
        values = _OPERATIONS[step](values, operand)
    return values


def _text(steps: Sequence[str]) -> str:
    text = "{0}"
    for place, step in enumerate(steps, 1):
        text = step.format(f"({text})" if place > 1 else text, f"{{{place}}}")
    return text


def _sums(y: Floats, x: Floats) -> Iterator[_Formula]:
    """A sum of any length: of the columns whose slope is 1 or -1 once forward selection has left no residual."""
    z = np.nan_to_num(x, posinf=0, neginf=0)
    free = z - z.mean(axis=0)  # each column's part that the chosen ones do not explain
    sizes = np.square(free).sum(axis=0)
    residuals = y - y.mean()
    chosen = []
    for _ in range(min(MAX_PARTS, len(y) // 2)):
        left = np.square(free).sum(axis=0)
        gains = np.where(left > 1e-9 * sizes, np.square(residuals @ free) / left, 0)
        if not gains.max() > 1e-9 * y.var():
            break
        chosen.append(best := int(gains.argmax()))
        direction = free[:, best] / np.sqrt(left[best])
        residuals = residuals - direction * (direction @ residuals)
        free = free - np.outer(direction, direction @ free)
    signs = np.round(np.linalg.lstsq(z[:, chosen], y)[0])
    added = [place for place, sign in zip(chosen, signs, strict=True) if sign == 1]
    taken = [place for place, sign in zip(chosen, signs, strict=True) if sign == -1]
    if len(added + taken) > 3:
        text = " + ".join("{}" for _ in added) + "".join(" − {}" for _ in taken)
        yield _Formula(text, (*added, *taken), z[:, added].sum(axis=1) - z[:, taken].sum(axis=1))


def _written(formula: _Formula, names: Sequence[str], target: _Target) -> str:
    text = formula.text.format(*(f"`{name}`" for name in names))
    factor = target.factor(formula.values)
    assert factor is not None
    return text if abs(factor - 1) < TOLERANCE else f"{exact(float(f'{factor:.3g}'))} × ({text})"
