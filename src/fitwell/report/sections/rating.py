"""The parts of a report that show a model's rating tables, and what a smaller readable model costs."""

from itertools import product

import numpy as np
import polars as pl

from fitwell.core.families.ordinal import class_values
from fitwell.core.words import counted, figure, listed, separated
from fitwell.design.nodes import Column, Lookup
from fitwell.fitted.dimensions import Dimension, level_name
from fitwell.fitted.drivers import PLAIN, Wording, sentence
from fitwell.fitted.rating import Rating, RatingTable
from fitwell.report.labels import Terms, label
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot.rating import lines_of, rating_table, size_curve, zone_map
from fitwell.report.sections.example import worked_example

_MAX_ACROSS = 7  # columns of an interaction's grid; a judgement of what fits on the page
_MAX_BESIDE = 40  # lines of a table that is shown with its chart; a longer one is folded away
_SLIGHT = 0.1  # of the largest importance, under which an interaction gets no chart
# How to use the tables, by their measure.
_RULES = {
    "relativity": "Multiply it by the row's relativity from each table: a relativity of 1.2 means 20% above the base.",
    "odds ratio": "Turn it into odds, multiply them by the row's odds ratio from each table, and turn them back. "
    "The odds of a chance p are p ÷ (1 - p).",
    "hazard ratio": "Multiply it by the row's hazard ratio from each table, to get its hazard H up to the horizon. The "
    "chance of the event by then is 1 - exp(-H). A row that was followed to the horizon has an exposure of 1.",
    "effect": "Add the row's effect from each table.",
}


def rating_parts(
    rating: Rating, most_charts: int = 24, wording: Wording = PLAIN, example: pl.DataFrame | None = None
) -> list[Part]:
    """How to read the tables, then each with its chart. Past the most important, tables come without one."""
    if not rating.tables:
        return [Text(f"The model has no tables: every row gets the base value, {_base(rating)}.")]
    ranked = sorted(rating.tables, key=lambda table: -table.on_average.importance)
    least = _SLIGHT * ranked[0].on_average.importance
    charted = [table for table in ranked if len(table.dimensions) == 1 or table.importance >= least][:most_charts]
    parts: list[Part] = [Text(_how(rating))]
    if rating.task.family.is_ordered:
        parts.append(_thresholds(rating))
    if example is not None:
        parts.append(worked_example(rating, example))
    parts.append(Text(_key(rating), "note"))
    parts += [part for table in rating.tables if table in charted for part in _shown(rating, table, wording)]
    if rest := [table for table in rating.tables if table not in charted]:
        parts.append(Text(f"{counted(len(rest), 'further table')} with less effect:", "note"))
        parts += [part for t in rest for part in (Table(_numbers(t), _title(t), whole=True), *_levels(rating, t))]
    return parts


def size_parts(sizes: pl.DataFrame) -> list[Part]:
    """From `Readable.sizes()`. Nothing, if no model of half the size has any skill."""
    chosen = sizes.filter("chosen").row(0, named=True)
    smaller = sizes.filter(pl.col("lines") <= chosen["lines"] / 2, pl.col("skill") > 0)
    if chosen["skill"] <= 0 or not len(smaller):
        return []
    half = smaller.row(-1, named=True)
    caption = (
        f"Could `readable` be smaller? {counted(half['tables'], 'table')} of {half['lines']} lines would keep about "
        f"{half['skill'] / chosen['skill']:.0%} of the skill of its {chosen['lines']} lines, as estimated on the "
        "training rows with a charge for each degree of freedom (AIC). `max_tables` and `max_lines`, under "
        "`[readable]` in the `--config` file, set caps."
    )
    return [Chart(size_curve(sizes), caption, sizes)]


def _shown(rating: Rating, table: RatingTable, wording: Wording) -> list[Part]:
    if table.effect.size == 1:
        return [Table(_numbers(table), caption=f"Every row has the one line of {_title(table)}.")]
    caption = _caption(rating, table, wording)
    numbers = _numbers(table)
    figure = rating_table(table)
    if len(numbers) <= _MAX_BESIDE:
        return [Chart(figure, caption, numbers, beside=True), *_levels(rating, table)]
    folded = Table(numbers, fold=f"The table of {_title(table)}", whole=True)
    return [Chart(figure, caption), folded, *_levels(rating, table)]


def _levels(rating: Rating, table: RatingTable) -> list[Part]:
    """The look-up from level to line, unless each level has its own, and a place's map."""
    if len(table.dimensions) > 1:
        return [part for side in table.dimensions for part in _members(table, side)]
    levels = table.levels
    if levels is None or len(levels.labels) == len(table.effect):
        return []
    numbers = levels.frame(table.dimensions[0], rating.task)
    numbers = numbers.rename({table.measure.replace(" ", "_"): "own estimate"}, strict=False)
    if not len(levels.places):
        return [Table(numbers, f"Each level of {_title(table)}: its line, own estimate and credibility", whole=True)]
    caption = (
        "Each dot is a postcode or, without one, a square of a grid. Its zone follows a smooth surface, and its own "
        "rows as far as they are credible."
    )
    return [Chart(zone_map(table), caption), Table(numbers, "The zone of each postcode or square", whole=True)]


def _thresholds(rating: Rating) -> Table:
    odds = np.exp(rating.base[0] - np.array(rating.task.family.thresholds))
    columns = {
        "class": rating.task.classes,
        "base odds of a higher class": [*odds.tolist(), None],
        "base chance of the class": rating.base_value.ravel(),
    }
    return Table(pl.DataFrame(columns), caption="The base: a row that is on the base line of every table.")


def _members(table: RatingTable, side: Dimension) -> list[Part]:
    """An interaction has groups of its own, and the label of a large one does not name its levels."""
    if not isinstance(side.value, Lookup) or not isinstance(side.value.argument, Column):
        return []
    lines = {level_name(level): side.labels[int(line)] for level, line in side.value.table.items()}
    if all(level in line for level, line in lines.items()):
        return []
    frame = pl.DataFrame({"level": list(lines), "line": list(lines.values())})
    return [Table(frame, f"The groups of {label(side.name)} in {_title(table)}", whole=True)]


def _base(rating: Rating) -> str:
    if rating.task.family.is_ordered:
        chances = zip(rating.base_value.ravel(), rating.task.classes, strict=True)
        return listed((f"{chance:.1%} for `{name}`" for chance, name in chances), 30, "")
    if rating.task.linear_predictors > 1:
        return listed(
            (f"{figure(b, 5)} for `{c}`" for b, c in zip(rating.base, rating.task.classes, strict=True)), 30, ""
        )
    return figure(float(rating.base_value[0]), 5)


def _how(rating: Rating) -> str:
    task = rating.task
    if task.linear_predictors > 1:
        return (
            f"Each class has a base score: {_base(rating)}. Add the row's effect from each of that class's tables. "
            "The probabilities are in proportion to the exponentials of the scores."
        )
    if task.family.is_ordered:
        return (
            "One set of tables serves all the classes. Multiply each of the base odds below by the row's odds ratio "
            "from each table. Odds of x are a chance of x ÷ (1 + x) of a higher class, and a class's own chance is the "
            "step from one such chance to the next."
        )
    text = f"The base value is {_base(rating)}"
    text += f", for one unit of `{task.exposure}`. " if task.exposure and not task.survival else ". "
    if task.family.link in ("log", "logit", "identity"):
        text += _RULES[rating.tables[0].measure]
    else:
        text += (
            f"On the {task.family.link} scale it is {figure(rating.base[0], 5)}; add the row's effects on that scale."
        )
    return text + (f" The offset `{task.offset}` is added on the {task.family.link} scale." if task.offset else "")


def _key(rating: Rating) -> str:
    intervals = {
        "posterior": " Intervals are at 95%. They allow for the smoothing, and take the tables' lines as given.",
        "wald": " Intervals are at 95%, and take the model's terms as given.",
    }
    hedge = ' "Perhaps" marks an effect that may be noise, by its interval.' if rating.intervals != "none" else ""
    hedge += (
        " An interval that is too wide to tell anything is left out."
        if any(t.vague.any() for t in rating.tables)
        else ""
    )
    link = rating.task.family.link
    terms = Terms.of(rating.task)
    scale = "" if link in ("identity", "softmax") else f" on the {link} scale"
    has_curve = any(dimension.points for table in rating.tables for dimension in table.dimensions)
    curves = f"Between the points of a curve, effects follow a straight line{scale}. " if has_curve else ""
    means = f"{terms.rate}s of a line's rows"
    if rating.task.family.is_ordered:
        classes = rating.task.classes
        lowest, *_, highest = class_values(classes)
        means = f"mean class of a line's rows, from {lowest:g} for `{classes[0]}` to {highest:g} for `{classes[-1]}`"
    return (
        f"{curves}Grey bars show the {terms.volume}. Observed and fitted are the actual and predicted {means}."
        f"{intervals.get(rating.intervals, '')}{hedge}"
    )


def _caption(rating: Rating, table: RatingTable, wording: Wording) -> str:
    notes = [d.note for d in table.dimensions if len(table.dimensions) == 1]
    if table.averaged:
        notes.insert(0, 'That is its effect "on average" over the columns that it interacts with.')
    notes += ["The model's curve is smooth, and the table gives it at these points."] if not table.exact else []
    if table.alone:
        notes.append("The table holds only what the two variables' own tables cannot, and on average changes nothing.")
    if len(own := [name for name, effect in table.parts.items() if effect.any()]) == 1:
        notes.append(f"All of it is the effect on {own[0]}.")
    if table.chosen is not None and table.chosen < rating.refits:
        notes.append(f"Only {table.chosen} of the {rating.refits} folds chose this table.")
    return " ".join(filter(None, [sentence(rating, table, wording), *notes]))


def _title(table: RatingTable) -> str:
    return " × ".join(label(d.name) for d in table.dimensions) + (f" ({table.outcome})" if table.outcome else "")


def _numbers(table: RatingTable) -> pl.DataFrame:
    """The figure that rates a row comes first. Two variables make a grid, if one has few lines."""
    sides = table.dimensions
    frame = table.frame()
    measure = table.measure.replace(" ", "_")
    if len(sides) == 2 and min(table.effect.shape) <= _MAX_ACROSS:
        turned = table.effect.shape[0] < table.effect.shape[1]
        (down, across), cells = (sides[::-1], table.effect.T) if turned else (sides, table.effect)
        corner = f"{label(down.name)} ↓  {label(across.name)} →"
        if len(set(lines_of(across))) == len(across.labels):
            return pl.DataFrame(
                {corner: lines_of(down)} | dict(zip(lines_of(across), table.shown(cells).T, strict=True))
            )
    names = frame.columns[: len(sides)]
    figures = [measure, *(("low", "high") if np.isfinite(table.low).any() else ()), "rows"]
    figures += (["exposure"] if (table.exposure != table.rows).any() else []) + ["observed", "fitted"]
    figures = figures if len(sides) == 1 else [measure, "rows"]
    if table.parts and all(effect.any() for effect in table.parts.values()):
        # They take the room of the observed and fitted rates, which the chart shows.
        figures = [*table.parts, *(name for name in figures if name not in ("observed", "fitted"))]
    lines = zip(names, zip(*product(*map(lines_of, sides)), strict=True), strict=True)
    frame = frame.with_columns(pl.when(pl.Series(~table.vague.ravel())).then(pl.col(end)) for end in ("low", "high"))
    numbers = frame[figures].rename({measure: table.measure})
    if "covers" in frame.columns:
        covers = [separated(text, sides[0].labels[-3:]).replace(" ", "\N{NO-BREAK SPACE}") for text in frame["covers"]]
        numbers.insert_column(figures.index("rows"), pl.Series("covers", covers))
        numbers = numbers.drop("rows") if "exposure" in figures else numbers  # for which a page has no room
    if table.averaged:
        numbers.insert_column(1, pl.Series("on average", table.shown(table.on_average.effect)))
    if table.chances is not None:
        numbers.insert_column(1, pl.Series("chance, others equal", table.chances))
    return pl.DataFrame({name: list(texts) for name, texts in lines}).hstack(numbers)
