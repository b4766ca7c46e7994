"""What is done to columns before a model sees them, so that it can score every row."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from math import isfinite
from numbers import Integral, Real
from typing import Any

from fitwell.core.errors import FitwellError, require_choice
from fitwell.table.schema import find_column, find_columns, match_column

OTHER = "(other)"  # the level that rare levels are pooled into; the brackets set it apart from a user's own
MISSING = "(missing)"  # the level of missing values
MAX_CLUSTERS = 20  # a judgement; each adds a distance to every row's scoring, and to its exports
MAX_COMBINED = 200  # principal components; a guard on the size of the stored model
CENTRE_LINKAGES = ("ward", "complete", "average")  # those whose clusters are compact enough for a centre to stand for

_IMPUTATIONS = ("auto", "median", "mean", "iterative", "drop_rows", "drop_column", "none")  # the values of `impute`


@dataclass(frozen=True)
class Treatment:
    """What is done to one column, in this order: capping, filling and scaling. See `Preparation`."""

    impute: str | float = "auto"
    cap: float | Sequence[float] = 0.0
    scale: str = "none"

    def __post_init__(self) -> None:
        if not _is_number(self.impute):
            require_choice("way to impute", self.impute, _IMPUTATIONS)
        require_choice("scaling", self.scale, ("none", "standard", "range"))
        match self.cap:
            case [low, high] if _is_number(low) and _is_number(high) and low < high:
                pass
            case int() | float() as share if 0 <= share < 0.5:
                pass
            case _:
                raise FitwellError(
                    f"`cap` is the share of each tail, from 0 to below 0.5, or rising limits such as [0, 100], "
                    f"not {self.cap!r}."
                )


@dataclass(frozen=True)
class Preparation:
    """How columns are prepared for a model. The values are learned from the training rows of each fit.

    A date is capped or scaled only if `columns` names it.

    Parameters
    ----------
    impute
        Fills a missing number with the "median", the "mean", a given number, or an "iterative" regression on the other
        numbers. "drop_rows" learns from the rows that have the value, "drop_column" leaves out a column that lacks any,
        and "none" fills nothing. "auto" is the median, except that trees and the readable model learn what a missing
        value means. A row that "drop_rows" keeps out of training is still scored, as by "auto".
    thin, most_levels
        Levels with fewer than `thin` rows, or past the `most_levels` largest, are pooled as "(other)". Missing text is
        a level like any other. A level that was never seen is scored as "(other)" or, where too few rows were pooled to
        estimate that, as the largest level, which is also the reference. In a small table, `thin` is at most a
        twentieth of the rows, or 5.
    cap
        Holds a number between two limits, or between its quantiles at this share of each tail. A share spares a column
        of two values, and one whose two quantiles are equal.
    scale
        "none", "standard" (mean 0, standard deviation 1) or "range" (0 to 1). It applies where a column is a term by
        itself, whose coefficient is then named `scale(x)` or `minmax(x)`.
    columns
        Sets `impute`, `cap` or `scale` for single columns.
    indicators
        Whether a linear model gains an indicator for each number that was filled.
    most_missing
        A column that lacks more than this share of its values is left out.
    components
        So many principal components take the place of the numbers in `combine`.
    clusters
        So many clusters of those numbers stand beside them. A row joins the nearest centre.
    cluster_features
        Whether the clusters come as a "label" or as "distances".
    combine
        The numbers that give components and clusters; by default all.
    keep_combined
        Whether they stay beside their components.
    linkage
        "ward", "complete" or "average", for hierarchical clusters in place of k-means.

    Examples
    --------
    >>> preparation = fw.Preparation(impute="iterative", cap=0.01, columns={"bonus": {"impute": 0, "cap": 0}})
    >>> fw.GLM("claims ~ age + bonus + mileage", family="poisson", preparation=preparation).fit(policies)
    """

    impute: str | float = "auto"
    thin: int = 10
    most_levels: int = 100
    _: KW_ONLY
    cap: float | Sequence[float] = 0.0
    scale: str = "none"
    columns: Mapping[str, Mapping[str, Any]] | None = None
    indicators: bool = True
    most_missing: float = 1.0
    components: int = 0
    clusters: int = 0
    cluster_features: str = "label"
    combine: str | Sequence[str] = ()
    keep_combined: bool = False
    linkage: str | None = None

    def __post_init__(self) -> None:
        spans = {"thin": (0, 10**9), "most_levels": (1, 10**9), "components": (0, MAX_COMBINED)}
        for name, (least, most) in (spans | {"clusters": (2 if self.clusters else 0, MAX_CLUSTERS)}).items():
            if not isinstance(value := getattr(self, name), Integral) or not least <= int(value) <= most:
                raise FitwellError(f"`{name}` must be a whole number from {least} to {most:,}, not {value!r}.")
        if not (_is_number(self.most_missing) and 0 <= self.most_missing <= 1):
            raise FitwellError(f"`most_missing` must be a share from 0 to 1, not {self.most_missing!r}.")
        require_choice("kind of cluster feature", self.cluster_features, ("label", "distances"))
        if self.linkage is not None:
            require_choice("linkage", self.linkage, CENTRE_LINKAGES)
        own = self.columns or {}
        if not isinstance(own, Mapping) or not all(isinstance(choices, Mapping) for choices in own.values()):
            raise FitwellError("`columns` gives each column its choices, as in {'age': {'impute': 'mean'}}.")
        for choices in ({}, *own.values()):
            self._treatment(choices)

    def _treatment(self, choices: Mapping[str, Any]) -> Treatment:
        """The general choices, overridden by a column's own."""
        for name in choices:
            require_choice("choice for a column", name, [field.name for field in fields(Treatment)])
        return replace(Treatment(self.impute, self.cap, self.scale), **choices)

    @property
    def _only_pools(self) -> bool:
        """Whether numbers are left to each model's own handling."""
        return self == Preparation(self.impute if self.impute == "none" else "auto", self.thin, self.most_levels)

    @property
    def _leaves_missing(self) -> bool:
        return "none" in (self.impute, *(own.get("impute") for own in (self.columns or {}).values()))

    @property
    def _combined(self) -> Sequence[str]:
        return [self.combine] if isinstance(self.combine, str) else self.combine

    def _choices(self, columns: Collection[str]) -> dict[str, Mapping[str, Any]]:
        """The choices for those of the named columns that are present, under their own spelling."""
        return {found: own for name, own in (self.columns or {}).items() if (found := match_column(name, columns))}

    def _require_among(self, columns: Collection[str]) -> None:
        for name in self.columns or ():
            find_column(name, columns, "to be prepared")
        find_columns(self._combined, columns, "to be combined")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
