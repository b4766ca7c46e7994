"""How strongly two columns go together, by the measure and the tests that suit their kinds."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, suggestion, warn
from fitwell.core.words import counted, exact, figure, listed
from fitwell.table.reading.read import as_kind, read_table
from fitwell.table.schema import find_column, kind_of
from fitwell.table.values import level_counts, numbers, ordered

MAX_LEVELS = 1000  # which keeps a contingency table to a million cells
PEARSON = "Pearson"  # the measure for two numbers
BISERIAL = "point-biserial"  # for a number and a category of two levels
RATIO = "correlation ratio"  # for a number and any other category
CRAMER = "Cramér's V"  # for two categories


@dataclass(frozen=True)
class Significance:
    """A test. `df_within` is the second degrees of freedom of an F."""

    test: str
    statistic: float
    df: float
    p_value: float
    df_within: float | None = None


@dataclass(frozen=True, repr=False)
class Association(Result):
    """The `value` of a `measure` over the `rows` that have both columns: NaN if either does not vary there.

    The first of the `significance` tests is the one that goes with the measure. `caveat` says when to doubt it.
    """

    columns: tuple[str, ...]
    measure: str
    value: float
    rows: int
    significance: tuple[Significance, ...] = ()
    spearman: float | None = None
    caveat: str = ""

    @property
    def p_value(self) -> float:
        return self.significance[0].p_value if self.significance else np.nan

    def tests(self) -> pl.DataFrame:
        schema = {"test": str, "statistic": float, "df": float, "df_within": float, "p_value": float}
        rows = [(t.test, t.statistic, t.df, t.df_within, t.p_value) for t in self.significance]
        return pl.DataFrame(rows, schema, orient="row")

    def _view(self) -> View:
        head = f"{listed(self.columns)}: {self.measure} {figure(self.value)}, in {counted(self.rows, 'row')}"
        return [head, self.tests(), self.caveat] if self.caveat else [head, self.tests()]


@dataclass(frozen=True, eq=False)
class Variate:
    """A column's `values`, NaN where they are missing or infinite. Those of a category are places among its `levels`.

    A number with just two values is a category, whose second level is the greater.
    """

    name: str
    values: Floats
    levels: tuple[str, ...] | None

    @classmethod
    def of(cls, column: pl.Series) -> "Variate":
        if kind_of(column.name, column.dtype) == "text":
            levels = ordered(set(column.drop_nulls().unique().cast(pl.String)), column.dtype)
            if len(levels) > MAX_LEVELS:
                raise FitwellError(
                    f"`{column.name}` has {len(levels):,} levels, and the most for an association is {MAX_LEVELS:,}. "
                    "Merge levels, or leave it out."
                )
            return cls(column.name, numbers(column.cast(pl.String).cast(pl.Enum(levels)).to_physical()), tuple(levels))
        x = numbers(column)
        x = np.where(np.isfinite(x), x, np.nan)
        known = x[~np.isnan(x)]
        if len(known) and (low := known.min()) < (high := known.max()) and np.isin(known, [low, high]).all():
            return cls(column.name, (x - low) / (high - low), (exact(low), exact(high)))
        return cls(column.name, x, None)

    @property
    def is_ordered(self) -> bool:
        """Whether a correlation with it has a sign."""
        return self.levels is None or len(self.levels) == 2


def association(data: Any, first: str, second: str) -> Association:
    """How strongly two columns go together, by the measure and the tests that suit their kinds.

    Two numbers get Pearson's and Spearman's correlations. A number and two groups get the point-biserial correlation
    with t-tests, and a number and more groups the correlation ratio η with ANOVA; both also get Kruskal-Wallis. Two
    categories get bias-corrected Cramér's V with chi-squared.

    Parameters
    ----------
    data
        A frame, a file, or a folder or pattern of files.
    first, second
        The columns' names.

    Returns
    -------
    Association
        With the `measure`, its `value`, a `p_value` and all the `tests()`.

    Examples
    --------
    >>> fw.association(policies, "premium", "region").tests()
    """
    frame = read_table(data).frame
    result = between(*(Variate.of(frame[find_column(name, frame.columns)]) for name in (first, second)))
    if result.caveat:
        warn(result.caveat)
    return result


def clustered(a: Variate, b: Variate, cluster: Ints) -> Significance:
    """The score test of no association, with the variance of its totals by cluster: rows of one may be dependent."""
    both = ~(np.isnan(a.values) | np.isnan(b.values))
    cluster = np.unique(cluster[both], return_inverse=True)[1]
    x = _standardised(a, both)
    y = _standardised(b, both)
    totals = np.column_stack([np.bincount(cluster, one * other) for one in x for other in y])
    # U'V⁺U, for the sum U of the totals and V of their products, is what they explain of a column of ones.
    slopes, _, rank, _ = np.linalg.lstsq(totals, np.ones(len(totals)))
    statistic = float(totals.sum(axis=0) @ slopes)
    return Significance("cluster-robust score", statistic, int(rank), float(stats.chi2.sf(statistic, rank)))


def _standardised(variate: Variate, rows: Mask) -> list[Floats]:
    """A number, or an indicator for each level but the first."""
    x = variate.values[rows]
    columns = [x] if variate.levels is None else [(x == level) * 1.0 for level in np.unique(x)[1:]]
    return [(column - column.mean()) / column.std() for column in columns]


def measure_of(a: Variate, b: Variate) -> str:
    if a.levels is None and b.levels is None:
        return PEARSON
    if a.levels is not None and b.levels is not None:
        return CRAMER
    return BISERIAL if a.is_ordered and b.is_ordered else RATIO


def between(a: Variate, b: Variate) -> Association:
    names = (a.name, b.name)
    measure = measure_of(a, b)
    both = ~(np.isnan(a.values) | np.isnan(b.values))
    x = a.values[both]
    y = b.values[both]
    count = int(both.sum())
    if count < 3 or x.min() == x.max() or y.min() == y.max():
        caveat = f"{listed(names)} do not both vary over 3 or more rows, so they have no association to measure."
        return Association(names, measure, np.nan, count, caveat=caveat)
    if measure == CRAMER:
        table = crossed(x.astype(int), y.astype(int))
        statistic = chi_squared(table)
        df = (len(table) - 1) * (table.shape[1] - 1)
        tests = [Significance("chi-squared", statistic, df, float(stats.chi2.sf(statistic, df)))]
        if table.shape == (2, 2):
            tests.append(Significance("Fisher's exact", np.nan, np.nan, float(stats.fisher_exact(table).pvalue)))
        caveat = _sparse(np.outer(table.sum(axis=1), table.sum(axis=0)) / count, names)
        return Association(names, measure, cramers_v(table), count, tuple(tests), caveat=caveat)
    if measure == PEARSON:
        r = _correlation(x, y)
        rho = _correlation(stats.rankdata(x), stats.rankdata(y))
        return Association(names, measure, r, count, (_t("Pearson", r, count), _t("Spearman", rho, count)), rho)
    number, codes = (x, y) if a.levels is None else (y, x)
    groups = np.unique(codes, return_inverse=True)[1]
    share = _between_share(number, groups)
    df = int(groups.max())
    h = (count - 1) * _between_share(stats.rankdata(number), groups)
    ranks = Significance("Kruskal-Wallis", h, df, float(stats.chi2.sf(h, df)))
    if measure == BISERIAL:
        r = _correlation(x, y)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a group may have one value
            welch = stats.ttest_ind(number[groups == 1], number[groups == 0], equal_var=False)
        unequal = Significance("Welch's t", float(welch.statistic), float(welch.df), float(welch.pvalue))
        return Association(names, measure, r, count, (_t("Student's t", r, count), unequal, ranks))
    if not (within := count - df - 1):
        caveat = f"No level has two rows, so {listed(names)} have no association to measure."
        return Association(names, measure, np.nan, count, caveat=caveat)
    f = share / df / ((1 - share) / within) if share < 1 else np.inf
    anova = Significance("ANOVA", f, df, float(stats.f.sf(f, df, within)), within)
    return Association(names, measure, share**0.5, count, (anova, ranks))


def goodness_of_fit(data: Any, column: str, shares: Mapping[Any, float] | None = None) -> Association:
    """The chi-squared test that a column's levels have given shares. The measure is Cohen's w = √(χ² / n).

    Parameters
    ----------
    data
        A frame, a file, or a folder or pattern of files.
    column
        The column's name.
    shares
        By level, in any unit, such as a population's counts. By default they are equal.

    Returns
    -------
    Association
        With w as its `value`, and a `p_value`.

    Examples
    --------
    >>> fw.goodness_of_fit(policies, "fuel", {"petrol": 0.5, "diesel": 0.4, "electric": 0.1}).p_value
    """
    frame = read_table(data).frame
    name = find_column(column, frame.columns)
    counts = {level: rows for level, rows in level_counts(as_kind(frame[name], "text")).items() if level is not None}
    if shares is None:
        shares = dict.fromkeys(counts, 1)
    if not isinstance(shares, Mapping) or not all(
        isinstance(s, int | float) and 0 < s < np.inf for s in shares.values()
    ):
        raise FitwellError("`shares` must give each level a number above 0, as in {'north': 0.6, 'south': 0.4}.")
    wanted = {str(as_kind(pl.Series([level]), "text")[0]): share for level, share in shares.items()}
    if absent := sorted(counts.keys() - wanted.keys()):
        raise FitwellError(f"`shares` lacks {listed(absent)}, which `{name}` has. {suggestion(absent[0], wanted)}")
    if len(wanted) < 2 or not counts:
        raise FitwellError(f"The test needs two or more levels of `{name}`, and a row that has one of them.")
    observed = np.array([counts.get(level, 0) for level in wanted])
    given = np.array([*wanted.values()], float)
    count = int(observed.sum())
    df = len(given) - 1
    expected = count * given / given.sum()
    statistic = float((np.square(observed - expected) / expected).sum())
    if caveat := _sparse(expected, (name,)):
        warn(caveat)
    test = Significance("chi-squared", statistic, df, float(stats.chi2.sf(statistic, df)))
    return Association((name,), "Cohen's w", (statistic / count) ** 0.5, count, (test,), caveat=caveat)


def crossed(a: Ints, b: Ints) -> Floats:
    """The counts of each pair of codes that occur."""
    height = a.max() + 1
    width = b.max() + 1
    table = np.bincount(a * width + b, minlength=height * width).reshape(height, width)
    return np.asarray(table[table.any(axis=1)][:, table.any(axis=0)])


def chi_squared(table: Floats) -> float:
    """Pearson's statistic, without a continuity correction."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float((np.square(table - expected) / expected).sum())


def cramers_v(table: Floats) -> float:
    """With Bergsma's correction, which takes from χ²/n, and from the table's size, what chance alone would give."""
    count = float(table.sum())
    r, c = table.shape
    if min(r, c) < 2 or count <= max(r, c):
        return np.nan
    excess = max(0.0, chi_squared(table) / count - (r - 1) * (c - 1) / (count - 1))
    return float(min(1, excess / min(k - 1 - (k - 1) ** 2 / (count - 1) for k in (r, c))) ** 0.5)


def _correlation(x: Floats, y: Floats) -> float:
    return float(np.corrcoef(x, y)[0, 1])


def _t(test: str, r: float, count: int) -> Significance:
    t = r * ((count - 2) / (1 - r * r)) ** 0.5 if abs(r) < 1 else r * np.inf
    return Significance(test, t, count - 2, float(2 * stats.t.sf(abs(t), count - 2)))


def _between_share(x: Floats, groups: Ints) -> float:
    """η², the share of the sum of squares that lies between the groups."""
    x = x - x.mean()
    return min(1.0, float((np.bincount(groups, x) ** 2 / np.bincount(groups)).sum() / (x @ x)))


def _sparse(expected: Floats, names: tuple[str, ...]) -> str:
    """Cochran's rule: no expected count below 1, and at most a fifth of them below 5."""
    if expected.min() >= 1 and np.mean(expected < 5) <= 0.2:
        return ""
    return (
        f"For {listed(names)}, fewer than 5 rows are expected in {np.sum(expected < 5):,} of "
        f"{counted(expected.size, 'cell')}, so the chi-squared p-value is rough. Merge thin levels."
    )
