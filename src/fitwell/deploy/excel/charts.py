"""Excel's own charts of a table. Every name comes from a cell, since XlsxWriter reads some text as a formula."""

from typing import Any

from fitwell.deploy.excel.sheets import BLUE, EPOCH, GREY, NAVY, ORANGE, Sheet
from fitwell.fitted.dimensions import Dimension

# Of a chart's series; a table with more series gets no chart.
_COLOURS = (BLUE, ORANGE, "#2E8B62", "#8E5AA8", "#B83B45", NAVY, "#8A7B2E", "#3BA7B5")
MAX_LINES = 60  # more labels would overlap


def add_chart(
    sheet: Sheet,
    dimensions: list[Dimension],
    measure: str,
    corner: tuple[int, int],
    first: int,
    rates: int,
    exposure: int | None,
    interval: bool,
) -> bool:
    """Chart a table that starts in row `first`, unless it has too many lines. `rates` and `exposure` are columns; the
    interval's follow the rates, and a curve's points lie just left of the chart's `corner`.
    """
    across = dimensions[-1]
    curve = dimensions[-1].kind == "curve"
    lines = len(across.labels)
    series = len(dimensions[0].labels) if len(dimensions) > 1 else 1
    if not 1 < lines <= MAX_LINES or series > len(_COLOURS):
        return False

    def cells(column: int, skip: int = 0) -> list[Any]:
        return [sheet.name, first + skip, column, first + skip + (len(across.points) if curve else lines) - 1, column]

    places = cells(corner[1] - 1 if curve else len(dimensions) - 1)
    chart = sheet.book.add_chart({"type": "scatter", "subtype": "straight"} if curve else {"type": "line"})
    joined = across.kind != "levels"
    for k, colour in enumerate(_COLOURS[:series]):
        name = [sheet.name, first + k * lines, 0] if len(dimensions) > 1 else [sheet.name, first - 1, rates]
        chart.add_series(
            {"name": name, "categories": places, "values": cells(rates, k * lines)} | _look(colour, joined)
        )
    for column in (rates + 1, rates + 2) if interval and len(dimensions) == 1 else ():
        look = (
            {"line": {"color": "#8FB1DA", "width": 1, "dash_type": "dash"}}
            if joined
            else _look("#8FB1DA", False, "long_dash")
        )
        chart.add_series(
            {"name": [sheet.name, first - 1, column], "categories": places, "values": cells(column)} | look
        )
    rate_axis = {"name": measure, "name_font": {"bold": False}, "num_format": "General", "line": {"none": True}}
    chart.set_y_axis(rate_axis | {"major_gridlines": {"visible": True, "line": {"color": "#EDEFF2"}}})
    axis: dict[str, Any] = {"label_position": "low", "line": {"color": GREY}}
    if curve:
        ends = [point + EPOCH * across.dates for point in (across.points[0], across.points[-1])]
        axis |= {
            "min": ends[0],
            "max": ends[1],
            "num_format": "yyyy-mm" if across.dates else "General",
            "crossing": "min",
        }
    chart.set_x_axis(axis)
    if exposure is not None and not curve and len(dimensions) == 1:
        bars = sheet.book.add_chart({"type": "column"})
        own = {"name": [sheet.name, first - 1, exposure], "categories": places, "values": cells(exposure)}
        bars.add_series(own | {"y2_axis": True, "gap": 60, "fill": {"color": "#9AA5B4", "transparency": 70}})
        bars.set_y2_axis(
            {"name": "Exposure", "name_font": {"bold": False}, "num_format": "#,##0", "min": 0, "line": {"none": True}}
        )
        chart.combine(bars)
    chart.set_title({"none": True})
    chart.set_legend({"position": "bottom"})
    chart.set_chartarea({"border": {"color": GREY}})
    chart.set_size({"width": 560, "height": 280})
    chart.show_hidden_data()
    sheet.raw.insert_chart(*corner, chart, {"x_offset": 16, "object_position": 2})
    return True


def _look(colour: str, joined: bool, mark: str = "circle") -> dict[str, Any]:
    marker = {"type": mark, "size": 6, "fill": {"color": colour}, "border": {"color": colour}}
    return {"marker": marker, "line": {"color": colour, "width": 2} if joined else {"none": True}}
