"""The parts of an exploration that look at columns, alone and in pairs."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fitwell.core.privacy import MIN_CELL
from fitwell.core.task import Task
from fitwell.core.words import counted, exact, figure, listed, separated
from fitwell.design.preparation import OTHER
from fitwell.design.rounding import value_text
from fitwell.report.canvas import short
from fitwell.report.page import Chart, Findings, Part, Table, Text
from fitwell.report.plot import exploring as plot
from fitwell.report.sentences import worst_first
from fitwell.workflow.explore import Explored
from fitwell.workflow.explore_columns import MAX_LEVELS, ColumnProfile

MAX_CHARTS = 40  # columns that get one; a judgement that keeps the page light
_PAGE = 200  # rows in each folded table: the most that a page shows of one
_BARS = "▁▂▃▄▅▆▇█"  # eight heights, for a histogram in a line of text


def scope(found: Explored) -> str:
    text = (
        f"Explored {counted(len(found.columns), 'column')} in {len(found.rows):,} of {counted(found.rows_read, 'row')}."
    )
    if found.task is None:
        return f"{text} No target was named, so no row was held back: name one before you explore for a model."
    if not found.sealed:
        return f"{text} No row was held back as a test."
    return (
        f"{text} The {counted(found.sealed, 'row')} that a new study of `{found.task.target}` with these options would "
        "seal are left out, so nothing that you see here can spoil its test."
    )


def overview(found: Explored) -> list[Part]:
    by_severity = worst_first(found.findings)
    parts: list[Part] = [Text(scope(found)), *([Findings(by_severity[:100])] if by_severity else [])]
    if len(by_severity) > 100:
        parts.append(Text(f"The first 100 of {len(by_severity):,} findings are shown.", "note"))
    return parts


def profiles(found: Explored) -> list[Part]:
    numbers = [
        {"column": one.name, "distribution": _spark(one), "missing": one.missing, "distinct": one.distinct}
        | {"mean": one.mean, "deviation": one.deviation}
        | dict(zip(("least", "25%", "median", "75%", "greatest"), one.quantiles or [None] * 5, strict=True))
        for one in found.columns
        if one.kind == "number"
    ]
    others = [
        {"column": one.name, "kind": one.kind, "distribution": _spark(one), "missing": one.missing}
        | {"distinct": one.distinct, "values": _values(one)}
        for one in found.columns
        if one.kind != "number"
    ]
    parts = [
        part for rows in (numbers, others) if rows for part in _paged(pl.DataFrame(rows, infer_schema_length=None))
    ]
    if any(OTHER in one.levels for one in found.columns):
        pooled = f"Levels with under {MIN_CELL} rows, and the smaller of more than {MAX_LEVELS}, are pooled as {OTHER}"
        parts.append(Text(f"{pooled}, here and below.", "note"))
    return parts


def target_table(found: Explored) -> pl.DataFrame:
    """Each column's association with the target."""
    pairs = [(one.name, one.association) for one in found.columns if one.association and one.association.significance]
    rows = [(name, a.measure, a.value, a.spearman, a.rows, a.significance[0].test, a.p_value) for name, a in pairs]
    schema = {"column": str, "measure": str, "value": float, "spearman": float, "rows": int, "test": str}
    return pl.DataFrame(rows, schema | {"p_value": float}, orient="row")


def against_target(found: Explored) -> list[Part]:
    if found.task is None or not len(table := target_table(found)):
        return []
    task = found.task
    best = table.row(0, named=True)
    what = f"`{task.target}`" + (f" per `{task.exposure}`" if task.exposure else "")
    event = f" A positive sign means more `{task.classes[1]}`." if len(task.classes) == 2 else ""
    units = "groups" if task.group else "periods" if task.time else "rows"
    tests = [
        one.association.tests().select(pl.lit(one.name).alias("column"), pl.all())
        for one in found.columns[: MAX_CHARTS + 1]
        if one.association
    ]
    note = (
        "Each column is taken alone, so one that matters only beside others may rank low. Measures of different kinds "
        f"compare only roughly. Among {counted(len(table), 'column')}, a p-value above {figure(0.05 / len(table), 2)} "
        f"may well be chance. The tests take {units} as independent, and give every row the same weight."
    )
    rough = [
        f"`{one.name}`"
        for one in found.columns
        if one.association and one.association.significance and one.association.caveat
    ]
    return [
        Text(f"`{best['column']}` goes most closely with {what} ({best['measure']} {best['value']:.2f}).{event}"),
        *_paged(_readable(table)),
        Table(_readable(pl.concat(tests)), "Every test, for the strongest columns"),
        Text(note, "note"),
        *(
            [Text(f"Thin cells make the chi-squared p-value rough for {listed(rough, quote='')}.", "note")]
            if rough
            else []
        ),
    ]


def charts(found: Explored) -> list[Part]:
    drawn = [one for one in found.columns if len(one.counts)]
    parts: list[Part] = []
    if found.task:
        bars = "" if found.task.outputs > 1 else ", with 95% intervals"
        parts.append(
            Text(f"Points show `{found.task.target}` in each level or band{bars}; bars show the rows.", "note")
        )
    parts += [Chart(plot.column(one, found.task), _caption(one, found.task)) for one in drawn[:MAX_CHARTS]]
    if len(drawn) > MAX_CHARTS:
        which = "most associated with the target" if found.task else "that come first"
        text = (
            f"The {MAX_CHARTS} columns {which} are drawn in full. Every column has a small chart in the tables above."
        )
        parts.append(Text(text, "note"))
    return parts


def associations(found: Explored) -> list[Part]:
    if found.associations is None or found.shown is None or found.pairs is None or not len(found.pairs):
        return []
    best = found.pairs.row(0, named=True)
    count = len(found.associations.columns)
    shown = len(found.shown.columns)
    caption = f"The closest pair is `{best['first']}` and `{best['second']}` ({best['measure']} {best['value']:.2f})."
    if shown < count:
        caption += f" Of {count:,} columns, the {shown} with the strongest partners are shown."
    parts: list[Part] = [
        Text(
            "Two numbers get Pearson's correlation, a number and two groups the point-biserial one, a number and more "
            "groups the correlation ratio, and two categories bias-corrected Cramér's V. The last two have no sign."
        ),
        Chart(plot.associations(found.shown), caption),
    ]
    if found.ranked is not None:
        caption = "The numbers by their ranks. Where this differs from Pearson's, look for a curve or for outliers."
        parts.append(Chart(plot.associations(found.ranked), caption))
    note = "These pairs were picked as the strongest, for which their p-values make no allowance."
    return [*parts, Table(_readable(found.pairs)), Text(note, "note")]


def _paged(table: pl.DataFrame) -> Sequence[Part]:
    first = _PAGE if len(table) <= 60 else MAX_CHARTS
    more = (table.slice(start, _PAGE) for start in range(first, len(table), _PAGE))
    return [Table(table.head(first)), *(Table(rows, f"{len(rows)} more, from {rows[0, 0]}") for rows in more)]


def _readable(table: pl.DataFrame) -> pl.DataFrame:
    """With p-values no smaller than can be believed."""
    small = [None if p is None or np.isnan(p) else "< 0.0001" if p < 1e-4 else figure(p, 2) for p in table["p_value"]]
    table = table.with_columns(pl.Series("p_value", small, pl.String))
    table = table.drop(column.name for column in table if not column.count())
    return table.rename(lambda name: name.replace("p_value", "p-value").replace("_", " "))


def _spark(profile: ColumnProfile) -> str:
    counts = profile.counts
    if not len(counts):
        return ""
    if not profile.levels:
        counts = np.add.reduceat(counts, np.arange(0, len(counts), -(-len(counts) // 15)))
    return "".join(_BARS[height] for height in np.ceil(7 * counts / counts.max()).astype(int))


def _values(profile: ColumnProfile) -> str:
    if profile.kind == "date":
        return " to ".join(value_text(float(np.floor(end)), True) for end in profile.quantiles[::4])
    largest = np.argsort(-profile.counts, kind="stable")[:3]
    return ", ".join(f"{short(profile.levels[i])} {profile.counts[i] / profile.rows:.0%}" for i in largest)


def _caption(profile: ColumnProfile, task: Task | None) -> str:
    if profile.kind == "text":
        text = f"{counted(profile.distinct, 'level')}: {_values(profile)}."
    elif profile.kind == "date":
        text = f"From {_values(profile)}."
    else:
        least, _, median, _, most = (separated(exact(x)) if x.is_integer() else figure(x) for x in profile.quantiles)
        text = f"From {least} to {most}, with a median of {median}."
    if profile.missing:
        text += f" Missing in {counted(profile.missing, 'row')}."
    if profile.beyond:
        text += f" The bars leave out {counted(profile.beyond, 'far value')}."
    if task and (found := profile.association) and found.significance:
        text += f" With `{task.target}`: {found.measure} {found.value:z.2f}."
    return text
