"""The sheet on which a person types a row, and sees it priced step by step."""

from collections.abc import Sequence
from math import exp, isnan, nan
from typing import Any

import polars as pl

from fitwell.core.links import MAX_EXPONENT
from fitwell.core.task import Task
from fitwell.deploy.excel import pricing
from fitwell.deploy.excel.example import example_row, levels, seen
from fitwell.deploy.excel.sheets import EPOCH, Cell, Sheet, constant
from fitwell.deploy.excel.tables import RATIOS, SheetTable, scale_of
from fitwell.deploy.excel.workings import Workings, takes_words
from fitwell.deploy.scoring import predicted_quantity
from fitwell.design.nodes import Column
from fitwell.fitted.linear import Linear
from fitwell.fitted.lowering import Outputs, lower_response
from fitwell.fitted.model import Model

_UNSCORED = "cannot be scored"  # shown in place of Excel's error value
# Hints beside the inputs whose unit is not obvious.
_UNITS: dict[str | None, str] = {"duration": "In days, or as hours:minutes", "time": "A time of day, such as 07:30"}


def write_calculator(
    sheet: Sheet, steps: Sheet, lists: Sheet, model: Model, linear: Linear, tables: Sequence[tuple[SheetTable, str]]
) -> None:
    """`tables`, the base's among them, come with the ranges of their rates."""
    task = model.task
    top = sheet.row
    sheet.raw.set_column(0, 0, 40)
    sheet.raw.set_column(1, 2, 26)
    sheet.row += 2 + (len(task.classes) if task.outputs > 1 else model.cutoff is not None or model.smearing is not None)
    example = example_row(model, linear.design, [side for table, _ in tables for side in table.sides])
    work = _inputs(sheet, steps, lists, model, linear, example)
    ratio = RATIOS.get(scale_of(task))
    sheet.header(["How it is made up"], [f"Effect ({scale_of(task)} scale)", *filter(None, [ratio])])
    check = pricing.scorable(work, linear)
    etas = []
    for outcome in task.classes if task.linear_predictors > 1 else [None]:
        parts = [check]
        for table, rates in (pair for pair in tables if pair[0].outcome == outcome):
            found = pricing.effect(work, table, rates)
            parts.append(part := work.cell(table.title, found.text, found.value))
            sheet.put(sheet.row, 0, table.title, "label")
            sheet.put(sheet.row, 1, _or_else(part, "no value"), "figure")
            if ratio:
                times = exp(part.value) if part.value < 709 else nan
                sheet.put(sheet.row, 2, _or_else(Cell(f"EXP({part})", times), "no value"), "figure")
            sheet.row += 1
        label = "linear predictor" if outcome is None else f"linear predictor for {outcome}"
        etas.append(work.named(label, work.sum("Effect", parts)))
    if task.exposure:
        sheet.put(sheet.row, 0, f"The prediction allows for the exposure, {task.exposure}.", "note")
    if task.family.is_ordered:
        _write_thresholds(sheet, task)
    for row, (title, result) in enumerate(_results(work, model, lower_response(work.graph, model, etas)), top):
        sheet.put(row, 0, title, "result label")
        sheet.put(row, 1, _or_else(result, _UNSCORED), "result")
    sheet.book.define_name("prediction", f"={sheet.range(top, 1)}")


def _write_thresholds(sheet: Sheet, task: Task) -> None:
    sheet.row += 1
    sheet.header(["For the odds of a class above"], ["Subtract from the effects", "Or divide their odds by"])
    for name, threshold in zip(task.classes, task.family.thresholds, strict=False):
        sheet.put(sheet.row, 0, name, "label")
        sheet.put(sheet.row, 1, threshold, "figure")
        sheet.put(sheet.row, 2, exp(min(threshold, MAX_EXPONENT)), "figure")
        sheet.row += 1


def _or_else(cell: Cell, words: str) -> Cell:
    known = isinstance(cell.value, str) or not isnan(cell.value)
    return Cell(f'IFERROR({cell},"{words}")', cell.value if known else words)


def _results(work: Workings, model: Model, outputs: Outputs) -> list[tuple[str, Cell]]:
    task = model.task
    means = [work.of(mean) for mean in outputs.means]
    predicted = f"Probability of {predicted_quantity(model)}" if task.survival else f"Predicted {task.target}"
    titles = [f"Probability of {name}" for name in task.classes[-len(means) :]] or [predicted]
    results = list(zip(titles, means, strict=True))
    if outputs.retransformed:
        return [(f"Predicted {predicted_quantity(model)}", work.of(outputs.retransformed)), *results]
    if not outputs.chosen:
        return results
    classes = task.classes or ("0", "1")
    (names,) = work.listed("Classes", {"Class": classes})
    place = work.of(outputs.chosen)
    name = Cell(f"INDEX({names},{place}+1)", nan if isnan(place.value) else classes[int(place.value)])
    return [("Predicted class", name), *results] if task.outputs > 1 else [*results, ("Predicted class", name)]


def _inputs(sheet: Sheet, steps: Sheet, lists: Sheet, model: Model, linear: Linear, example: pl.DataFrame) -> Workings:
    kinds = model.inputs.kinds
    sheet.header(["Input"], ["Value", ""])
    rows = {name: row for row, name in enumerate(model.columns, sheet.row)}
    typed = {}
    for name, row in rows.items():
        notation = model.inputs.hints.notation(name)
        value = example[name][0]
        sheet.put(row, 0, name, "label")
        if notation.type == "time":
            typed[name] = sheet.put(row, 1, value / 24, "time input")
        else:
            typed[name] = sheet.put(row, 1, value + EPOCH if kinds[name] == "date" else value, f"{kinds[name]} input")
        if unit := f"By the clock of {notation.zone}" if notation.zone else _UNITS.get(notation.type):
            sheet.put(row, 3, unit, "note")
    sheet.row += len(rows) + 1
    repaired = [repair.apply(example[name]) for name, repair in model.inputs.repairs.items() if name in rows]
    work = Workings(steps, lists, model, typed, example.with_columns(repaired))
    for name, row in rows.items():
        choices = levels(model, linear.design, name) if kinds[name] == "text" else None
        rule, flag = _number_rules(work, model, name) if choices is None else _text_rules(work, name, choices)
        sheet.raw.data_validation(row, 1, row, 1, rule)
        sheet.put(row, 2, flag, "flag")
    return work


def _text_rules(work: Workings, name: str, choices: list[str]) -> tuple[dict[str, Any], Cell]:
    """The drop-down, which lets other text through, and the flag beside it."""
    x = work.text(name)
    (listing,) = work.listed(f"{name}: choices", {"Level": choices or [""]})
    flag = f'IF(LEN({x})=0,"missing",IF(SUMPRODUCT(--EXACT({listing},{x}))=0,"unseen level"," "))'
    return {"validate": "list", "source": f"={listing}", "show_error": False}, Cell(flag, " " if x.value else "missing")


def _number_rules(work: Workings, model: Model, name: str) -> tuple[dict[str, Any], Cell]:
    x = work.of(Column(name))
    known = seen(model, name)
    usual = '" "'
    now = " "
    if known and name not in (model.task.exposure, model.task.offset):
        usual = f'IF(OR({x}<{constant(known.least)},{x}>{constant(known.most)}),"out of range"," ")'
        now = " " if known.least <= x.value <= known.most else "out of range"
    flag = f'IF(ISERROR({x}),IF(ISTEXT({work.typed[name]}),"text, taken as missing","missing"),{usual})'
    notation = model.inputs.hints.notation(name)
    rule: dict[str, Any] = {"validate": "decimal", "criteria": ">=", "value": -1e300}
    wanted = f"a {model.inputs.kinds[name]}"
    if name == model.task.exposure:
        rule["value"] = 0
        wanted += " from 0 up"
    elif notation.type == "time":
        rule |= {"criteria": "<", "value": 1}
        wanted = "a time of day, such as 07:30"
    rule |= {"error_message": f"Enter {wanted}, or leave the cell empty.", "show_error": not takes_words(notation)}
    return rule, Cell(flag, "missing" if isnan(x.value) else now)
