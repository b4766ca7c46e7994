"""Sandwich covariances, which stay valid when the family's variance or the independence of rows does not hold."""

from dataclasses import dataclass
from math import floor

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import counted
from fitwell.learn.inference.information import CERTAIN, Information
from fitwell.learn.inference.multinomial import MultinomialInformation
from fitwell.table.keys import keys
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.source import ROW, Rows
from fitwell.table.values import numbers

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "newey_west")  # the values of `cov`
_FEW_CLUSTERS = 20  # a rule of thumb for when clustered errors are too small
# By their definitions, these divide a squared residual by (1 - h) to this power.
_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}

AnyInformation = Information | MultinomialInformation
_Totals = tuple[Floats, Floats]  # keys in rising order, and the sum of the scores of each


@dataclass(frozen=True)
class Sandwich:
    """`root` is S with SS' the covariance. `df` replaces the degrees of freedom of tests, where it is given."""

    root: Floats
    description: str
    df: int | None = None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Covariance:
    """Which standard errors are wanted. `column` holds the clusters, or the times for Newey-West."""

    kind: str
    column: str | None = None
    lags: int | None = None

    @classmethod
    def of(cls, cov: str | None, cluster: str | None, lags: int | None, task: Task) -> "Covariance":
        kind = cov or ("cluster" if cluster else "classical" if lags is None else "newey_west")
        kind = {known.lower(): known for known in KINDS}.get(str(kind).lower().replace("-", "_"), kind)
        require_choice("covariance", kind, KINDS)
        if cluster is not None and kind != "cluster":
            raise FitwellError(f"`cluster` belongs to cov='cluster', not to {kind}. Leave one of them out.")
        if lags is not None and (kind != "newey_west" or not isinstance(lags, int | np.integer) or lags < 0):
            raise FitwellError(f"`lags` is a whole number from 0 up for cov='newey_west', not {lags!r} for {kind}.")
        if kind == "cluster" and not (cluster or task.group):
            raise FitwellError("Clustered errors need clusters. Name their column with `cluster` or `group`.")
        if kind != "classical" and task.family.is_ordered:
            raise FitwellError("A target of ordered classes has only classical errors. Use fw.bootstrap.")
        return cls(kind, {"cluster": cluster or task.group, "newey_west": task.time}.get(kind), lags)

    @property
    def is_robust(self) -> bool:
        return self.kind != "classical"

    def sandwich(self, information: AnyInformation, rows: Rows) -> Sandwich:
        """B M B, with B the inverse information and M the variance of the total score as the rows show it."""
        count = rows.reduce(len)
        if count <= information.rank:
            return Sandwich(information.raw_root * np.nan, self.kind)
        if self.kind == "cluster":
            return self._clustered(information, rows, count)
        if self.kind == "newey_west":
            return self._newey_west(information, rows)
        if isinstance(information, MultinomialInformation):
            return self._of_classes(information, rows, count)
        return self._heteroscedastic(information, rows, count)

    def _of_classes(self, information: MultinomialInformation, rows: Rows, count: int) -> Sandwich:
        """HC0 to HC3, where each row's leverage is a matrix."""
        power = _LEVERAGE_POWERS.get(self.kind, 0) / 2

        def one(frame: pl.DataFrame) -> Floats:
            return np.asarray(sum(scores.T @ scores for _, scores in information.scores(frame, power)))

        meat = rows.reduce(one) * (count / (count - information.rank) if self.kind == "HC1" else 1)
        return Sandwich(_root(information, meat), self.kind)

    def _heteroscedastic(self, information: Information, rows: Rows, count: int) -> Sandwich:
        """HC2 and HC3 divide a row's squared score by 1 - h and its square; at h = 1 they take the family's."""
        df = count - information.rank
        power = _LEVERAGE_POWERS.get(self.kind, 0)
        dispersion = information.sums.pearson / df if information.family.estimates_dispersion else 1.0

        def one(frame: pl.DataFrame) -> tuple[Floats, OffendingRows]:
            x = information.matrix(frame)
            _, score, weight = information.working(x)
            meat = np.zeros((information.rank,) * 2)
            alone = np.zeros(len(x), bool)
            for part, q in information.whitened(x):
                h = weight[part] * np.einsum("ij,ij->i", q, q)
                alone[part] = h >= CERTAIN
                squares = score[part] ** 2 / np.where(alone[part], 1, 1 - h) ** power
                q *= np.sqrt(np.where(alone[part] & (power > 0), dispersion * weight[part], squares))[:, None]
                meat += q.T @ q
            return meat, OffendingRows.of(frame, alone)

        meat, alone = rows.reduce(one, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        findings = []
        if alone:
            effect = "take the family's variance there" if power else "are too small for the terms that rest on them"
            message = (
                f"The leverage is 1 in {alone}, where no residual shows the variance: {self.kind} errors {effect}."
            )
            findings.append(Finding("leverage-one", "warning", message, "Merge the levels that have a single row."))
        meat *= count / df if self.kind == "HC1" else 1
        return Sandwich(_root(information, meat), self.kind, findings=tuple(findings))

    def _clustered(self, information: AnyInformation, rows: Rows, count: int) -> Sandwich:
        """Scaled by G / (G - 1) for G clusters, and for least squares also by (n - 1) / (n - k). Tests take G - 1."""
        assert self.column is not None
        totals = self._totals(information, rows)
        clusters = len(totals)
        findings = few_clusters(self.column, clusters)
        meat = totals.T @ totals * clusters / (clusters - 1)
        if isinstance(information, Information) and information.family.is_least_squares:
            meat *= (count - 1) / (count - information.rank)
        description = f"clustered by {self.column} ({clusters:,} clusters)"
        return Sandwich(_root(information, meat), description, clusters - 1, tuple(findings))

    def _newey_west(self, information: AnyInformation, rows: Rows) -> Sandwich:
        """Bartlett's weights 1 - lag / (L + 1). Rows of one time are added first, as Driscoll and Kraay do."""
        totals = self._totals(information, rows)
        lags = floor(4 * (len(totals) / 100) ** (2 / 9)) if self.lags is None else self.lags
        if lags >= len(totals) - 1:
            raise FitwellError(f"{counted(len(totals), 'time')} cannot show {counted(lags, 'lag')}. Lower `lags`.")
        meat = totals.T @ totals
        for lag in range(1, lags + 1):
            cross = totals[lag:].T @ totals[:-lag]
            meat += (1 - lag / (lags + 1)) * (cross + cross.T)
        return Sandwich(_root(information, meat), f"Newey-West ({counted(lags, 'lag')})")

    def _totals(self, information: AnyInformation, rows: Rows) -> Floats:
        """The whitened score of each cluster, or of each time in order."""

        def one(frame: pl.DataFrame) -> _Totals:
            column = frame[self.column or ROW]
            if missing := OffendingRows.of(frame, column.is_null().to_numpy()):
                raise FitwellError(f"`{self.column}` is missing in {missing}. Fill it in, or leave those rows out.")
            key = keys([column], 0) if self.kind == "cluster" else numbers(column)
            return totals_by_key([totals_by_key([(key[part], scores)]) for part, scores in information.scores(frame)])

        return totals_by_key(list(rows.map(one)))[1]


def few_clusters(column: str, clusters: int) -> list[Finding]:
    if clusters < 2:
        raise FitwellError(f"`{column}` has a single value, and clustered errors need at least 2 clusters.")
    message = f"`{column}` has only {clusters} clusters, so the clustered errors may be too small."
    remedy = "Trust only p-values that are very small, or cluster at a finer level."
    return [Finding("few-clusters", "warning", message, remedy, (column,))] if clusters < _FEW_CLUSTERS else []


def totals_by_key(parts: list[_Totals]) -> _Totals:
    distinct, places = np.unique(np.concatenate([key for key, _ in parts]), return_inverse=True)
    members = csr_array((np.ones(len(places)), (places, np.arange(len(places)))), (len(distinct), len(places)))
    return distinct, members @ np.concatenate([scores for _, scores in parts])


def _root(information: AnyInformation, meat: Floats) -> Floats:
    values, vectors = np.linalg.eigh(meat)
    return np.asarray(information.raw_root @ (vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0))))
