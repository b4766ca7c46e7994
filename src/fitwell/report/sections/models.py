"""The sections of a study's report that look inside its models."""

import numpy as np
import polars as pl

from fitwell.learn.selection.stepwise import Stepwise
from fitwell.learn.trees.tree import Tree
from fitwell.report import sentences
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot.branches import tree as tree_chart
from fitwell.report.sections import audit, classification, diagnostics, explanations, pricing, rating, scores, selection
from fitwell.workflow.analysis import unwrapped
from fitwell.workflow.study import Result

_MOST_LEAVES_DRAWN = 16


def effects(result: Result) -> list[Part]:
    tables = result.analysis.ratings["readable"]
    note = "These tables are the whole of `readable`, " + (
        "the chosen model." if result.record.chosen == "readable" else "which stands beside the chosen model, `best`."
    )
    note += " To get them as a workbook with a calculator, run:"
    return [
        Text(note),
        Text("fitwell export DIR --model readable -o tables.xlsx", "code"),
        *rating.rating_parts(tables, 16, result.analysis.wording),
    ]


def price(result: Result) -> list[Part]:
    parts: list[Part] = [Text("The price of readability", "heading"), Text(sentences.challenge(result.record))]
    if found := result.analysis.price:
        parts += explanations.segments(found.segments, ("readable", "best"))
        parts += pricing.double_lift(found.double_lift, ("readable", "best")) if found.double_lift else []
    return [*parts, *rating.size_parts(result.analysis.sizes)]


def by_segment(result: Result) -> list[Part]:
    fit, record = result.analysis.fit, result.record
    note = (
        f"A model is calibrated if outcomes average what it predicts. These checks are of `{record.chosen}`, on rows "
        "that it had not seen in cross-validation."
    )
    if not record.task.exposure and fit.by_factor:
        rate = "share" if record.task.classes else "mean"
        note += f' The study has no exposure, so "exposure" here counts rows, and a "rate" is a {rate}.'
    parts: list[Part] = [
        Text(note),
        scores.calibration(record, record.calibration),
        *(pricing.lift(fit.lift) if fit.lift else ()),
        *(pricing.lorenz(fit.lorenz) if fit.lorenz else ()),
    ]
    if fit.classes:
        parts += classification.classification(
            fit.classes, result.analysis.cutoffs.get(record.chosen), calibration=False
        )
    if fit.by_factor:
        parts += [Text("By factor", "heading"), *pricing.actual_expected(fit.by_factor, most=4)]
    parts += [Text("Where it errs most", "heading"), *explanations.segments(fit.weak)]
    # Where nearly every outcome is 0, so is every interval, which tells a reader nothing.
    if fit.intervals and fit.coverage and np.mean(result.search.outcomes.y == 0) < 0.8:
        means = np.quantile(result.search.means[record.chosen], [0.1, 0.5, 0.9])
        low, high = fit.intervals.bounds(means, np.full(3, np.median(result.search.outcomes.weight)))
        parts += [
            Text("How far a single outcome may fall", "heading"),
            Text(
                f"These {fit.intervals.level:.0%} intervals were set from the errors in some folds (the conformal "
                f"method). In the other folds they held {fit.coverage.value:.1%} of the outcomes."
            ),
            Table(pl.DataFrame({"row": ["low", "typical", "high"], "prediction": means, "from": low, "to": high})),
        ]
    return [*parts, *audit.fairness(fit.fairness)]


def checks(result: Result) -> list[Part]:
    note = (
        "These checks are of `glm`, which takes every column as it stands. They show what a plain regression would get "
        "wrong. The other models find curves and interactions themselves, but share its family. A residual is a row's "
        "outcome less its prediction, put on a common scale."
    )
    return [Text(note), *diagnostics.diagnostics(result.analysis.diagnosis)]


def stability(result: Result) -> list[Part]:
    record, entries = result.record, result.search.entries
    skills = 1 - np.array(record.model().fold_losses) / np.maximum(record.model("baseline").fold_losses, 1e-300)
    parts: list[Part] = [
        Text(
            f"Over the {len(skills)} folds, the skill of `{record.chosen}` ran from {skills.min():.1%} to "
            f"{skills.max():.1%}. The chart shows which columns `readable` took when its search was repeated in each."
        ),
        *selection.frequency_parts(result.analysis.uses),
    ]
    if "stepwise" in entries and isinstance(stepwise := unwrapped(entries["stepwise"].final), Stepwise):
        parts += [Text("Stepwise selection", "heading"), *selection.steps_parts(stepwise)]
    return parts


def black_box(result: Result) -> list[Part]:
    entries, record = result.search.entries, result.record
    note = f"This section is about `best`, the most accurate model, which is {record.model('best').description}."
    parts: list[Part] = [Text(note), *explanations.explanations(result.analysis.explanations)]
    if "tree" in entries and isinstance(tree := entries["tree"].final, Tree) and (leaves := len(tree.rules())) > 1:
        skill = record.model("tree").cv.skill.value
        caption = f"One tree sorts the rows into {leaves} groups, with a skill of {skill:.1%}."
        parts.append(Text("The same rows, as one tree", "heading"))
        if leaves <= _MOST_LEAVES_DRAWN:
            parts.append(Chart(tree_chart(tree), caption, tree.rules(), wide=True))
        else:
            parts += [Text(caption), Table(tree.rules(), fold="Its rules")]
    return parts
