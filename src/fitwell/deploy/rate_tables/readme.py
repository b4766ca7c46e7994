"""What someone who loads the tables needs to be told."""

from fitwell.core.words import exact, listed
from fitwell.deploy.rate_tables.tables import FlatTable
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Column, columns_of
from fitwell.design.rounding import value_text
from fitwell.fitted.model import Model
from fitwell.fitted.plan import measure_of
from fitwell.fitted.retransformation import LogTransform, transform_of

# The paragraph on finding a row's line.
_MATCHING = (
    "In each file in tables/, take the first line that matches the row. A column with a variable's name holds a level. "
    "NAME_from and NAME_below hold a band, which includes the first and not the second. A blank cell sets no condition."
)
# On missing values and unseen levels.
_SPECIAL = (
    "A line with `special` is only for a value that is missing, or for a level that the table does not list (unseen). "
    "Where a table has several variables, it names those that it means. A missing value is in no band. A row that "
    "matches no line cannot be rated."
)
# On how values are written.
_VALUES = (
    "The files are UTF-8, with a decimal point. Yes and no are 1 and 0, a duration is in days, a time of day is in "
    "hours, and Monday is weekday 1. Text that begins as a formula does has an apostrophe before it, which is no part "
    "of it. A level matches with or without outer spaces, and one that is a numeral also matches any other of the same "
    "value, as 007 does 7, unless that is listed too."
)
# On checking an engine.
_QUOTES = (
    "quotes.csv has made-up rows, with each table's figure and the result that an engine should give. The columns that "
    "begin with model_ have the model's own. index.csv has each table's largest error, and any note on it."
)


def readme(model: Model, summary: str) -> list[str]:
    return [f"Rating tables for `{model.task.target}`: {summary}", _MATCHING, _SPECIAL, _rule(model), _VALUES, _QUOTES]


def table_note(table: FlatTable, model: Model) -> str:
    """Where its stated error does not hold."""
    notes = []
    for curve in (dimension for dimension in table.source.dimensions if dimension.kind == "curve"):
        if curve.whole:
            notes.append(f"The error is for whole {'days' if curve.dates else 'numbers'} of {curve.name}.")
        if not curve.flat:
            low, high = (value_text(point, curve.dates) for point in (curve.points[0], curve.points[-1]))
            notes.append(f"Outside {low} to {high}, the table of {curve.name} is level, but the model's curve goes on.")
    unlisted = (key for key in table.keys if not isinstance(key.node, Column) or key.levels is not None)
    for name in dict.fromkeys(name for key in unlisted for name in columns_of(key.node)):
        if codes := model.inputs.repairs.get(name, Repair()).missing_codes:
            values = (value_text(code, model.inputs.kinds[name] == "date") for code in codes)
            notes.append(f"In {name}, first take {listed(values, len(codes), '')} as missing.")
    return " ".join(notes)


def _rule(model: Model) -> str:
    task = model.task
    measure = measure_of(task)
    exposure = [f"`{task.exposure}`"] if task.exposure else []
    offset = [f"`{task.offset}`"] if task.offset else []
    factors = [*exposure, *(f"exp({name})" for name in offset)]
    if task.linear_predictors > 1:
        return (
            "For each class, add its `linear_predictor` in base.csv and its effect in each table. The probabilities "
            "are in proportion to the exponentials of those sums."
        )
    if task.family.is_ordered:
        return (
            "For each class but the highest, the odds of a higher one are its `odds_above` in base.csv times each "
            "`odds_ratio`, and the chance of that is odds / (1 + odds). A class's probability is that chance for the "
            "class before it, or 1 for the lowest, less its own."
        )
    if measure == "relativity":
        rule = f"The prediction is {' times '.join(['`base` in base.csv', *factors, 'each `relativity`'])}."
    elif measure == "odds ratio":
        rule = f"The odds are {' times '.join(['`odds` in base.csv', *factors, 'each `odds_ratio`'])}. "
        rule += "The prediction is odds / (1 + odds)."
    elif task.survival:
        rule = f"The hazard is {' times '.join(['`hazard` in base.csv', *factors, 'each `hazard_ratio`'])}. "
        rule += f"The prediction is 1 - exp(-hazard): the chance of the event {task.survival.by_horizon}."
    else:
        addends = ["`linear_predictor` in base.csv", *(f"log({name})" for name in exposure), *offset, "each `effect`"]
        inverse = "" if task.family.link == "identity" else f"the inverse of the {task.family.link} link, at "
        rule = f"The prediction is {inverse}the sum of {listed(addends, quote='')}."
    if task.classes:
        rule += f" It is the chance of `{task.classes[-1]}`."
    if model.cutoff is not None:
        rule += f" That class is predicted from {exact(model.cutoff)} up."
    return rule + _retransformation(model)


def _retransformation(model: Model) -> str:
    transform = transform_of(model.response)
    if transform is None or model.smearing is None:
        return ""
    mean = f"p * p + {exact(model.smearing)}"
    if isinstance(transform, LogTransform):
        mean = f"exp({exact(transform.scale)} * p) * {exact(model.smearing)} - {exact(transform.shift)}"
    return f" That prediction, p, is of `{model.task.target}`. The quotes have the mean of the target itself: {mean}."
