"""The sections of a study's report that look inside its models."""

import numpy as np
import polars as pl

from fitwell.learn.selection.stepwise import Stepwise
from fitwell.learn.trees.tree import Tree
from fitwell.report import sentences
from fitwell.report.labels import Terms
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot.branches import tree as tree_chart
from fitwell.report.sections import (
    classification,
    diagnostics,
    explanations,
    fairness,
    pricing,
    rating,
    scores,
    selection,
)
from fitwell.workflow.analysis import unwrapped
from fitwell.workflow.study import StudyRun
from fitwell.workflow.verdict import percent

_MAX_LEAVES_DRAWN = 16  # a judgement of the largest tree that is legible on the page


def effects(result: StudyRun) -> list[Part]:
    ratings = result.analysis.ratings
    chosen = result.record.chosen
    tabled = result.record.tabled
    name = tabled if ratings[tabled].tables or chosen == tabled else "glm"
    note = f"These tables are the whole of `{name}`, " + (
        "the chosen model." if chosen == name else f"which stands beside the chosen model, `{chosen}`."
    )
    if name == "glm":
        note = f"`readable` kept no column. {note}"
    export = [
        Text(f"{note} For a workbook with a calculator, run:"),
        Text(f"fitwell export DIR --model {name} -o tables.xlsx", "code"),
    ]
    example = result.analysis.example if name == tabled else None
    tables = rating.rating_parts(ratings[name], 14, result.analysis.wording, example)
    return [*(export if ratings[name].tables else ()), *tables]


def readability_gap(result: StudyRun) -> list[Part]:
    parts: list[Part] = [Text("The price of readability", "heading"), Text(sentences.against_rival(result.record))]
    if found := result.analysis.readability_gap:
        names = ("readable", "best")
        terms = Terms.of(result.record.task)
        parts += explanations.segments(found.segments, names, terms)
        parts += pricing.double_lift(found.double_lift, names, terms) if found.double_lift else []
    return [*parts, *rating.size_parts(result.analysis.sizes)]


def by_segment(result: StudyRun) -> list[Part]:
    fit = result.analysis.fit
    record = result.record
    terms = Terms.of(result.record.task)
    note = (
        f"A model is calibrated if outcomes average what it predicts. These checks are of `{record.chosen}`, on rows "
        "that it had not seen in cross-validation."
    )
    parts: list[Part] = [
        Text(note),
        # A lift chart has the same bands.
        *(pricing.lift(fit.lift, terms) if fit.lift else [scores.calibration(record, record.calibration)]),
        *(pricing.lorenz(fit.lorenz, terms) if fit.lorenz else ()),
    ]
    if fit.classes:
        parts += classification.classification(fit.classes, result.analysis.cutoffs.get(record.chosen))
    if fit.by_factor:
        used = [one.column for one in result.analysis.explanations.importance.columns if one.rise.low > 0]
        parts += [Text("By factor", "heading"), *pricing.actual_expected(fit.by_factor, used, terms=terms)]
    parts += [Text("Where it errs most", "heading"), *explanations.segments(fit.weak, terms=terms)]
    # Where nearly every outcome is 0, so is every interval, which tells a reader nothing.
    if fit.intervals and fit.coverage and np.mean(result.search.outcomes.y == 0) < 0.8:
        means = np.quantile(result.search.means[record.chosen], [0.1, 0.5, 0.9])
        low, high = fit.intervals.bounds(means, np.full(3, np.median(result.search.outcomes.precision)))
        parts += [
            Text("How far a single outcome may fall", "heading"),
            Text(
                f"These {fit.intervals.level:.0%} intervals were set from the errors in some folds (the conformal "
                f"method). In the other folds they held {fit.coverage.value:.1%} of the outcomes."
            ),
            Table(pl.DataFrame({"row": ["low", "typical", "high"], "prediction": means, "from": low, "to": high})),
        ]
    return [*parts, *fairness.fairness(fit.fairness)]


def checks(result: StudyRun) -> list[Part]:
    note = (
        f"These checks are of `{result.record.chosen}`, on rows that it had not seen in cross-validation. A residual "
        "is a row's outcome less its prediction, put on a common scale. For a plain regression's checks, with their "
        "remedies tried, run `fitwell fit`."
    )
    if result.record.survival:
        note = (
            "Proportional hazards are tested on the rating tables, and overfitting on the chosen model. "
            "Residual charts, the Lorenz curve and intervals for single rows do not apply to censored durations."
        )
    parts = diagnostics.diagnostics(result.analysis.diagnosis)
    return [Text(note), *parts] if len(parts) > 1 else parts


def stability(result: StudyRun) -> list[Part]:
    record = result.record
    entries = result.search.entries
    skills = 1 - np.array(record.model().fold_losses) / np.maximum(record.model("baseline").fold_losses, 1e-300)
    parts: list[Part] = [
        Text(
            f"Over the {len(skills)} folds, the skill of `{record.chosen}` ran from {percent(skills.min())} to "
            f"{percent(skills.max())}. The search for the tables of `readable` was also repeated in each."
        ),
        *selection.frequency_parts(result.analysis.uses),
    ]
    if "stepwise" in entries and isinstance(stepwise := unwrapped(entries["stepwise"].final), Stepwise):
        parts += [Text("Stepwise selection", "heading"), *selection.steps_parts(stepwise)]
    return parts


def black_box(result: StudyRun) -> list[Part]:
    entries = result.search.entries
    record = result.record
    note = f"This section is about `best`, the most accurate model, which is {record.model('best').description}."
    # With many classes, no one table shows how a chance moves.
    is_tabled = record.model("best").file == "readable" and record.task.linear_predictors == 1
    note += " So there is no black box here: the rating tables show all that it does." if is_tabled else ""
    parts: list[Part] = [Text(note), *explanations.explanations(result.analysis.explanations, curves=not is_tabled)]
    if "tree" in entries and isinstance(tree := entries["tree"].final, Tree) and (leaves := len(tree.rules())) > 1:
        skill = record.model("tree").cv.skill.value
        caption = f"One tree sorts the rows into {leaves} groups, with a skill of {percent(skill)}."
        parts.append(Text("The same rows, as one tree", "heading"))
        if leaves <= _MAX_LEAVES_DRAWN:
            parts.append(Chart(tree_chart(tree), caption, tree.rules(), wide=True))
        else:
            parts += [Text(caption), Table(tree.rules(), fold="Its rules")]
    return parts
