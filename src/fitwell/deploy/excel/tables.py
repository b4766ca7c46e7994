"""The tables of a workbook: a rating's, or one for each term's coefficients."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.task import Task
from fitwell.deploy.excel.charts import add_chart
from fitwell.deploy.excel.sheets import EPOCH, Sheet
from fitwell.design.terms import Design, Factor, Numbers
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.rating import RatingTable

# What exp(effect) is called, under the links where it means something.
RATIOS = {"log": "Relativity", "logit": "Odds ratio", "log hazard": "Hazard ratio"}
_CHART_ROWS = 15  # that a chart covers
_CHART_COLUMNS = 9  # likewise
_PAGE_ROWS = 54  # that fit on a printed page
MAX_CHARTS = 200  # more make a workbook slow to open
MAX_LABEL = 200  # the Lists sheet has every level
_SAFE_EFFECT = 500  # a larger one has no exponential that a cell could hold

Side = Dimension | Numbers


@dataclass(frozen=True, eq=False)
class SheetTable:
    """`effect`, on the scale of the link, has an axis for each side. Along `Numbers` it holds their coefficients.

    With a `ratio`, which names it, the exponential is shown. `before` and `after` are further columns, by title.
    """

    name: str
    sides: tuple[Side, ...]
    effect: Floats
    ratio: str | None = None
    outcome: str | None = None
    before: dict[str, Floats] = field(default_factory=dict)
    after: dict[str, Floats] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.name if self.outcome is None else f"{self.name}, for {self.outcome}"

    @property
    def shown(self) -> Floats:
        return (np.exp(self.effect) if self.ratio else self.effect).ravel()

    @property
    def has_numbers(self) -> bool:
        return any(isinstance(side, Numbers) for side in self.sides)


def scale_of(task: Task) -> str:
    """What the effects are added on."""
    return "log hazard" if task.survival else task.family.link


def ratio_for(link: str, effect: Floats) -> str | None:
    return RATIOS.get(link) if np.abs(effect).max(initial=0) < _SAFE_EFFECT else None


def from_rating(table: RatingTable, link: str) -> SheetTable:
    ratio = ratio_for(link, table.effect)
    before = {"Rows": table.rows.astype(float), "Exposure": table.exposure}
    before |= {"Observed": table.observed, "Fitted": table.fitted}
    ends = {"Low, 95%": table.low, "High, 95%": table.high} if np.isfinite(table.low).any() else {}
    after = {title: table.shown(end) if ratio else end for title, end in ends.items()}
    return SheetTable(
        " × ".join(d.name for d in table.dimensions),
        table.dimensions,
        table.effect,
        ratio,
        table.outcome,
        before,
        after,
    )


def from_coefficients(design: Design, beta: Floats, link: str, outcome: str | None) -> list[SheetTable]:
    tables = []
    for term, span in design:
        if beta[span].any():
            sides = (
                Dimension(v.label, "levels", v.levels, v.code) if isinstance(v, Factor) else v for v in term.variables
            )
            grid = term.grid(beta[span])
            tables.append(
                SheetTable(term.label, tuple(sides), grid, ratio_for(link, grid) if term.is_coded else None, outcome)
            )
    return tables


def labels_of(side: Side) -> list[str]:
    return side.names if isinstance(side, Numbers) else list(side.labels)


def write_tables(sheet: Sheet, tables: list[SheetTable]) -> list[str]:
    """One under another, each with a chart beside it. Gives the range of each table's rates."""
    left = max((len(table.sides) for table in tables), default=1)
    right = max((len(table.before) + len(table.after) + 2 for table in tables), default=2)
    sheet.raw.set_column(0, left - 1, 26)
    sheet.raw.set_column(left, left + right - 1, 12)
    ranges = []
    breaks = [0]
    for place, table in enumerate(tables):
        top = sheet.row
        ranges.append(_write(sheet, table, left, left + right if place < MAX_CHARTS else None))
        if sheet.row - breaks[-1] > _PAGE_ROWS and place:
            breaks.append(top)
    sheet.raw.print_area(0, 0, sheet.row, left + right + _CHART_COLUMNS)
    sheet.raw.set_h_pagebreaks(breaks[1:])
    return ranges


def _write(sheet: Sheet, table: SheetTable, left: int, chart_column: int | None) -> str:
    top = sheet.row
    dimensions = [side for side in table.sides if isinstance(side, Dimension)]
    sheet.put(top, 0, table.title, "heading")
    sheet.row += 1
    for note in filter(None, [_reading(table), *(f"{d.name}: {d.note}" for d in dimensions if d.note)]):
        sheet.put(sheet.row, 0, note, "note")
        sheet.row += 1
    measure = table.ratio or ("Coefficient" if table.has_numbers else "Effect")
    names = [side.label if isinstance(side, Numbers) else side.name for side in table.sides]
    sheet.header(names + [""] * (left - len(names)), [*table.before, measure, *table.after])
    first = sheet.row
    rates = left + len(table.before)
    for column, labels in enumerate(zip(*product(*map(labels_of, table.sides)), strict=True)):
        sheet.column(first, column, (x if len(x) <= MAX_LABEL else f"{x[:MAX_LABEL]}…" for x in labels), "label")
    for column in range(len(table.sides), left):
        sheet.column(first, column, [None] * table.effect.size)
    for column, (title, values) in enumerate((table.before | {measure: table.shown} | table.after).items(), left):
        style = {"Rows": "count", "Exposure": "amount", measure: "coefficient" if table.has_numbers else "rate"}
        sheet.column(first, column, values.ravel().tolist(), style.get(title, "figure"))
    sheet.row += table.effect.size + 1
    if chart_column is not None and not table.has_numbers and len(dimensions) <= 2:
        last = dimensions[-1]
        if last.kind == "curve":  # the chart needs its points as numbers
            sheet.raw.set_column(chart_column - 1, chart_column - 1, 12, None, {"hidden": True})
            sheet.column(first, chart_column - 1, (x + EPOCH * last.dates for x in last.points))
        exposure = left + 1 if table.before else None
        if add_chart(sheet, dimensions, measure, (top, chart_column), first, rates, exposure, bool(table.after)):
            sheet.row = max(sheet.row, top + _CHART_ROWS)
    return sheet.range(first, rates, table.effect.size)


def _reading(table: SheetTable) -> str:
    curves = [side for side in table.sides if isinstance(side, Dimension) and side.kind == "curve"]
    if not curves:
        return "Each coefficient multiplies its number." if table.has_numbers else ""
    if not all(curve.exact for curve in curves):
        return "These are points on a smooth curve."
    ends = "It is flat" if all(curve.flat for curve in curves) else "It goes straight on"
    what = "log of the rate" if table.ratio else "effect"
    return f"Between points, the {what} is a straight line. {ends} beyond the ends."
