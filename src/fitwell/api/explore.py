"""From a table to a report on what is in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.outputs import require_replaceable, write_text
from fitwell.core.words import listed
from fitwell.report.explore import explore_report
from fitwell.report.page import framed
from fitwell.report.plot.exploring import column
from fitwell.report.sections.exploring import scope, target_table
from fitwell.report.terminal import paragraphs
from fitwell.table.schema import find_column
from fitwell.workflow.explore import Explored, explored
from fitwell.workflow.options import named_options, read_options

_MAX_FINDINGS = 10  # at a prompt: about a screenful
# Options that would be ignored without a target, and so are refused.
_NEED_A_TARGET = ("family", "positive", "exposure", "offset", "weights", "group", "time", "test_size", "protected")


@dataclass(frozen=True, eq=False, repr=False)
class Exploration(Result):
    """`found` holds every result: the `associations`, and in `structure` the fitted PCA and clusterings."""

    found: Explored
    title: str

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.found.findings

    def columns(self) -> pl.DataFrame:
        """A row for each column. The figures of a date count days from 1970."""
        rows = [
            (one.name, one.kind, one.missing, one.distinct, one.mean, one.deviation, *(one.quantiles or [None] * 5))
            for one in self.found.columns
        ]
        figures = dict.fromkeys(("mean", "deviation", "least", "q25", "median", "q75", "greatest"), float)
        return pl.DataFrame(rows, {"column": str, "kind": str, "missing": int, "distinct": int} | figures, orient="row")

    def against_target(self) -> pl.DataFrame:
        """Each column's association with the target, the strongest first."""
        if self.found.task is None:
            raise FitwellError("This exploration has no target. Name one with `target`.")
        return target_table(self.found)

    def chart(self, name: str) -> Figure:
        """The chart of any column."""
        profiles = {one.name: one for one in self.found.columns}
        return column(profiles[find_column(name, profiles, "among those explored")], self.found.task)

    @cached_property
    def html(self) -> str:
        return explore_report(self.found, self.title)

    def save(self, path: str | Path) -> None:
        """Write the report, as one page that needs no network."""
        write_text(path, self.html)

    def _view(self) -> View:
        warnings = [f"{one.severity.title()}: {one}" for one in self.findings if one.severity != "info"]
        more = ["The report lists more."] if len(warnings) > _MAX_FINDINGS else []
        return [paragraphs([scope(self.found), *warnings[:_MAX_FINDINGS], *more])]

    def _repr_html_(self) -> str:
        return framed(self.html)


def explore(
    data: Any,
    target: str | None = None,
    *,
    out: str | Path | None = None,
    clusters: int | None = None,
    linkage: str = "ward",
    family: str | None = None,
    positive: str | float | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    weights: str | None = None,
    group: str | None = None,
    time: str | None = None,
    drop: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    protected: str | Sequence[str] | None = None,
    test_size: float | None = None,
    seed: int | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    header_line: int | None = None,
    missing: str | None = None,
    ragged: str | None = None,
    extra_rows: str | None = None,
    text: str | None = None,
    config: str | Path | None = None,
    **others: Any,
) -> Exploration:
    """Profile a table's columns, their associations, components and clusters.

    With a target, the rows that a new study with the same options would seal are left out.

    Parameters
    ----------
    data
        A frame, a file, or a folder or pattern of files.
    target
        A column to set the others against.
    out
        A file for the report, which ends in .html.
    clusters
        How many; by default the number with the best silhouette.
    linkage
        That of the tree of clusters: single, complete, average, centroid or ward.
    family, positive, exposure, offset, weights, group, time, drop, keep, categorical, protected, test_size, seed
        As in `fw.study`.
    sheet, separator, encoding, decimal, dates, header_line, missing, ragged, extra_rows, text
        As in `fw.read`.
    config, others
        A TOML file of a study's options, and any other option of `fw.study`.

    Returns
    -------
    Exploration
        With its tables and charts.

    Examples
    --------
    >>> fw.explore(policies, target="claims", exposure="years", out="policies.html")
    """
    options = named_options(locals()) | others
    chosen = read_options(options, config, needs_target=False)
    if not chosen.target and (idle := [name for name in _NEED_A_TARGET if options.get(name) is not None]):
        raise FitwellError(f"{listed(idle)} has a meaning only beside a target. Name one with --target.")
    if out is not None:
        _require_page(Path(out))
    title = chosen.about.title or f"An exploration of {Path(data).name if isinstance(data, str | Path) else 'a table'}"
    exploration = Exploration(explored(data, chosen, clusters, linkage), title)
    if out is not None:
        exploration.save(out)
    return exploration


def _require_page(out: Path) -> None:
    """Checked before the work is done. The suffix keeps a slip from writing over a table."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise FitwellError(f"The report is a web page, so `{out}` must end in .html.")
    require_replaceable(out)
