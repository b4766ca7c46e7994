"""Looking at a table before any model: its columns, their associations, and the shape of its rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from fitwell.assess.association import Variate, between, clustered
from fitwell.assess.association_matrix import MAX_COLUMNS, Associations, among
from fitwell.core.arrays import Ints
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import counted, listed
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.unsupervised.clusters import LINKAGES, Clusters, Hierarchical, KMeans
from fitwell.learn.unsupervised.description import described
from fitwell.learn.unsupervised.pca import PCA
from fitwell.table.reading.read import read_table
from fitwell.table.schema import find_columns, kind_of, match_column
from fitwell.table.source import RESERVED, ROW, collect, rows_of
from fitwell.table.values import numbers
from fitwell.workflow.audit.audited_table import set_aside
from fitwell.workflow.audit.identifiers import is_identifier
from fitwell.workflow.audit.infinities import infinities
from fitwell.workflow.audit.kinds import declared_kinds, find_codes, with_kinds
from fitwell.workflow.audit.personal import personal_kind
from fitwell.workflow.audit.run import repair
from fitwell.workflow.audit.strength import ranks, rate
from fitwell.workflow.explore_columns import ColumnProfile, pooled, profile_of, trend_of
from fitwell.workflow.options import Options
from fitwell.workflow.setup import set_up

PERIODS = 20  # that count as clusters in a series: long enough to be nearly independent, and enough for a test
_MAX_ROWS = 50_000  # in the sample, which gives a correlation to within about 0.01
_MAX_CELLS = 2_000_000  # the same for a wide table: 16 MB
_MIN_SAMPLED = 2000  # rows, however wide the table; a judgement
_LINKED_ROWS = 2000  # for hierarchical clustering, which takes every pair of rows
_MIN_ROWS = 10  # a judgement: components and clusters of fewer mean nothing
_SHOWN_COLUMNS = 24  # as many as a heat map can label legibly


@dataclass(frozen=True, eq=False)
class Structure:
    """Components and clusters of the standardised `numbers`, with each clustering's descriptions."""

    numbers: pl.DataFrame
    rows: Ints  # their places in the table, from 1
    filled: int
    pca: PCA
    kmeans: KMeans
    hierarchical: Hierarchical
    kmeans_words: pl.DataFrame
    hierarchical_words: pl.DataFrame
    agreement: float  # the adjusted Rand index of the two


@dataclass(frozen=True, eq=False)
class Explored:
    """`columns` begin with the target, if there is one, and go on by the strength of their association with it.

    `rows` is the place, from 1, of each row that was looked at. `shown` and `ranked` are the Pearson and Spearman
    matrices of the most associated columns.
    """

    rows_read: int
    rows: Ints
    sealed: int
    task: Task | None
    columns: tuple[ColumnProfile, ...]
    associations: Associations | None
    shown: Associations | None
    ranked: Associations | None
    pairs: pl.DataFrame | None
    structure: Structure | None
    findings: tuple[Finding, ...]


@dataclass(frozen=True, eq=False)
class _Admitted:
    rows_read: int
    frame: pl.DataFrame
    names: list[str]
    findings: list[Finding]
    task: Task | None = None
    sealed: int = 0


def explored(data: Any, options: Options, clusters: int | None, linkage: str) -> Explored:
    require_choice("linkage", linkage, LINKAGES)
    if clusters is not None:
        require_whole("clusters", clusters, 2, 20)
    admitted = _training_rows(data, options) if options.target else _all_rows(data, options)
    frame = admitted.frame
    task = admitted.task
    findings = admitted.findings
    if not 1 <= len(names := admitted.names) <= MAX_COLUMNS:
        raise FitwellError(
            f"From 1 to {MAX_COLUMNS:,} columns can be explored, and {len(names):,} are left. Change that with --drop "
            "or --keep."
        )
    shown = frame.with_columns(pooled(frame[n]) for n in names if kind_of(n, frame.schema[n]) == "text")
    columns = [profile_of(frame[name], shown[name]) for name in names]
    if task:
        columns = _against_target(columns, shown, task)

    sample = shown[[ROW, *names]]
    if len(sample) > (most := max(_MIN_SAMPLED, min(_MAX_ROWS, _MAX_CELLS // len(names)))):
        sample = sample[np.sort(np.random.default_rng(options.seed).choice(len(sample), most, replace=False))]
        message = (
            f"The associations between columns, the components and the clusters are those of a random sample of "
            f"{most:,} of the {len(frame):,} rows."
        )
        findings.append(Finding("sampled", "info", message))
    varied = [Variate.of(column) for column in sample[names] if column.drop_nulls().n_unique() > 1]
    every = among(varied) if len(varied) > 1 else None
    strongest = every.strongest(_SHOWN_COLUMNS) if every else None
    ranked = [variate for variate in strongest.variates if variate.levels is None] if strongest else []
    roles = {task.target, *task.roles.values()} if task else set()
    usable = {one.name for one in columns if one.kind == "number" and 2 * one.missing < one.rows} - roles
    return Explored(
        admitted.rows_read,
        frame[ROW].to_numpy(),
        admitted.sealed,
        task,
        tuple(columns),
        every,
        strongest,
        among(ranked, "spearman") if len(ranked) > 1 else None,
        every.pairs(20) if every else None,
        _structure(sample, [one.name for one in varied if one.name in usable], clusters, linkage, options.seed),
        tuple(findings),
    )


def _training_rows(data: Any, options: Options) -> _Admitted:
    """What a study would learn from. Its audit screens the features, and the other columns are screened here."""
    setup = set_up(data, options, None, np.zeros(0))
    training = setup.training
    frame = setup.training.frame()
    task = training.task
    features = training.formula.columns
    others = [name for name in (task.target, *task.roles.values(), *setup.protected) if name != task.group]
    if (what := personal_kind(frame[task.target])) and not any(
        match_column(name, [task.target]) for name in options.keep
    ):
        raise FitwellError(f"The target `{task.target}` seems to hold {what}. If it does not, name it in --keep.")
    aside = _set_aside(frame[others[1:]], identifiers=False)
    names = [name for name in dict.fromkeys([task.target, *features, *others]) if name not in aside]
    findings = [*aside.values(), *_silent_on(aside, setup.findings)]
    return _Admitted(setup.rows_read, frame, names, findings, task, setup.sealed.test.reduce(len))


def _all_rows(data: Any, options: Options) -> _Admitted:
    table = read_table(data, options.reading, parse_text=True)
    frame = table.frame
    findings = list(table.findings)
    if clash := RESERVED.intersection(frame.columns):
        raise FitwellError(f"Fitwell uses the name {listed(clash)} itself. Rename that column.")
    if len(frame) < 2:
        raise FitwellError(f"The table has {counted(len(frame), 'row')}, too few to explore.")
    dropped, kept = (find_columns(names, frame.columns) for names in (options.drop, options.keep))
    if odd := tuple(frame.drop(dropped).select(cs.nested() | cs.object() | cs.binary()).columns):
        message = f"Left out {listed(odd)}, which holds neither numbers, text nor dates."
        findings.append(Finding("unusable-type", "warning", message, "Convert it to use it.", odd))
    frame = frame.drop(*dropped, *odd)
    aside = _set_aside(frame.drop(kept, strict=False), identifiers=True)
    names = [name for name in frame.columns if name not in aside]
    if not names:
        raise FitwellError(" ".join(["No column is left to explore.", *map(str, list(aside.values())[:3])]))
    declared = declared_kinds(options, table.frame.columns, {})
    codes = find_codes(frame, [name for name in names if name not in (*kept, *declared)], {}, options)
    rows, unfit = with_kinds(rows_of(frame[names]), declared, codes.levels, table.options)
    repaired = repair(rows, names, kept, None, infinities(rows, names))
    findings = [*aside.values(), *_silent_on(aside, findings), *codes.findings(names), *unfit, *repaired.findings]
    return _Admitted(len(frame), collect(repaired.rows), names, findings)


def _set_aside(frame: pl.DataFrame, identifiers: bool) -> dict[str, Finding]:
    aside = {}
    for column in frame:
        name = column.name
        some = column.gather_every(1 + len(column) // _MAX_ROWS)
        if what := personal_kind(column):
            reason = f"it seems to hold {what}, which must not reach a report"
            aside[name] = set_aside("personal-data", "warning", name, reason, "If it is not personal, give")
        elif identifiers and is_identifier(some, column.n_unique() / max(column.count(), 1)):
            reason = "it labels rows and does not describe them"
            aside[name] = set_aside("identifier", "info", name, reason, "If it is a measurement or a category, give")
    return aside


def _silent_on(aside: dict[str, Finding], findings: list[Finding]) -> list[Finding]:
    """Other findings about a column that is set aside may quote its values."""
    return [finding for finding in findings if not aside.keys() & finding.columns]


def _against_target(columns: list[ColumnProfile], frame: pl.DataFrame, task: Task) -> list[ColumnProfile]:
    rows = Outcomes(task, frame)
    target = (
        Variate(task.target, rows.y, task.classes) if task.classes else Variate.of(pl.Series(task.target, rate(rows)))
    )
    cluster = rows.cluster if task.group else None
    if task.time and not task.group:
        cluster = (PERIODS * ranks(numbers(frame[task.time]))).astype(np.int64)

    def related(profile: ColumnProfile) -> ColumnProfile:
        variate = Variate.of(frame[profile.name])
        found = between(variate, target)
        if cluster is not None and found.significance:
            found = replace(found, significance=(clustered(variate, target, cluster),))
        return replace(profile, trend=trend_of(frame[profile.name], frame, task), association=found)

    def strength(profile: ColumnProfile) -> float:
        return float(np.nan_to_num(abs(profile.association.value))) if profile.association else 0

    return [columns[0], *sorted(map(related, columns[1:]), key=strength, reverse=True)]


def _structure(sample: pl.DataFrame, names: list[str], k: int | None, linkage: str, seed: int) -> Structure | None:
    """Missing numbers take the median, as few rows of a wide table may be complete."""
    from sklearn.metrics import adjusted_rand_score

    if len(names) < 2 or len(sample) < _MIN_ROWS:
        return None
    incomplete = pl.DataFrame([pl.Series(name, numbers(sample[name]), nan_to_null=True) for name in names])
    table = read_table(pl.DataFrame([column.fill_null(column.median()) for column in incomplete]))
    kmeans = KMeans(k, seed=seed)._fit_table(table)
    tree = Hierarchical(k, linkage=linkage, most_rows=_LINKED_ROWS, seed=seed)._fit_table(table)

    def words(model: Clusters) -> pl.DataFrame:
        return described(sample.drop(ROW), model.labels_, model.k_)

    filled = sum(incomplete.null_count().row(0))
    agreement = float(adjusted_rand_score(kmeans.labels_, tree.labels_))
    rows = sample[ROW].to_numpy()
    pca = PCA()._fit_table(table)
    return Structure(table.frame, rows, filled, pca, kmeans, tree, words(kmeans), words(tree), agreement)
