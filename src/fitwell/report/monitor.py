"""The report of a monitoring run."""

import polars as pl

from fitwell.core.metrics import Estimate
from fitwell.core.words import figure
from fitwell.deploy.monitor.amounts import has_skewed_amounts
from fitwell.deploy.monitor.results import Monitoring, Relation, Shift
from fitwell.report.monitor_text import scope
from fitwell.report.page import Chart, Findings, Part, Section, Table, Text, page
from fitwell.report.plot import drift

_MAX_CHARTS = 8  # in one section; a judgement of what a reader will look at
# The page's colour for each advice, named as a study's verdicts are.
_TONES = {"keep": "usable", "watch": "caution", "recalibrate": "caution", "refit": "unusable"}


def monitor_report(result: Monitoring) -> str:
    sections = [
        Section("Findings", [Findings(result.findings)] if result.findings else []),
        Section("Outcomes", _outcomes(result)),
        *(Section(name.capitalize(), [*_outcomes(part), *_levels(part)]) for name, part in result.parts.items()),
        Section("By period", _periods(result)),
        Section("Columns and the prediction", _columns(result)),
        Section("What raises an alarm", _rules(result)),
    ]
    title = f"Monitoring a model of {result.task.target}"
    return page(title, scope(result), sections, "monitor.html", result=result, tone=_TONES[result.advice])


def _readable(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.rename(lambda name: name.replace("_", " "))


def _outcomes(result: Monitoring) -> list[Part]:
    if (concept := result.whole.concept) is None:
        return []
    measure = "actual - expected" if result.task.family.support.is_real else "actual / expected"
    shown = [relation for relation in concept.changed or concept.relations[:2] if relation.bins][:_MAX_CHARTS]
    note = "The loss moves with the level and the mix of rows, so it raises an alarm only if those held."
    if has_skewed_amounts(result.task):
        note += " The robust ratio takes the amounts at their geometric mean, so a few huge ones cannot hide a change."
    return [
        Text(f"The new rows (`now`), beside the {result.source} values (`before`)."),
        Table(_readable(result.outcomes())),
        Text(note, "note"),
        *(Chart(drift.relation(r, measure, result.source), _along(r), _bins(r)) for r in shown),
        Table(_readable(result.relations()), "The test along each column"),
    ]


def _along(relation: Relation) -> str:
    if not relation.alarm:
        return f"Along `{relation.name}`, no change of pattern is both clear and large. Bars are 95% intervals."
    return (
        f"Along `{relation.name}`, the calibration errors differ from those of training by {relation.size:.0%} in a "
        "typical bin, beyond any change of level. Bars are 95% intervals."
    )


def _bins(relation: Relation) -> pl.DataFrame:
    rows = [(b.label, b.before.value, b.now.value, b.now.low, b.now.high) for b in relation.bins]
    return pl.DataFrame(rows, ["bin", "before", "now", "from", "to"], orient="row")


def _periods(result: Monitoring) -> list[Part]:
    if not result.by_period:
        return []
    parts: list[Part] = []
    scored = [batch for batch in result.by_period if batch.means]
    if scored and result.task.outputs == 1:
        means = [Estimate(batch.means[0][1], 0) for batch in scored]
        before = scored[0].means[0][0]
        caption = f"The mean prediction is {figure(means[-1].value)} in {scored[-1].label}; it was {figure(before)}."
        parts.append(Chart(drift.over_time([b.label for b in scored], means, before, "mean prediction"), caption))
    return [*parts, *_levels(result), Table(_readable(result.periods()))]


def _levels(result: Monitoring) -> list[Part]:
    """The outcomes, period by period."""
    parts: list[Part] = []
    known = {b.label: (*b.concept.levels[:3], b.concept.loss) for b in result.by_period if b.concept}
    for levels in zip(*known.values(), strict=True):
        last = levels[-1]
        caption = (
            f"The {last.label} is {figure(last.now.value)} in {list(known)[-1]}, against a {result.source} "
            f"{figure(last.before.value)}. Bars are 95% intervals."
        )
        parts.append(
            Chart(drift.over_time(list(known), [v.now for v in levels], last.before.value, last.label), caption)
        )
    return parts


def _columns(result: Monitoring) -> list[Part]:
    ranked = sorted(result.whole.columns, key=lambda shift: (not shift.reasons, -shift.psi))
    shown = ranked[: min(max(sum(bool(shift.reasons) for shift in ranked), 3), _MAX_CHARTS)]
    return [
        Text(
            "`psi` is the population stability index, less what noise adds to it. `unseen` is the share with a new "
            "level or a number out of range. `effect` is how far that shift alone moves the mean prediction."
        ),
        Table(_readable(result.columns().sort("alarm", "psi", descending=True, maintain_order=True))),
        *map(_shares, (*shown, *result.whole.predictions[:3])),
    ]


def _shares(shift: Shift) -> Chart:
    verdict = "has moved with the time" if shift.is_later else "shows no shift that is clear and large"
    if shift.reasons:
        verdict = f"has moved: {'; '.join(shift.reasons)}"
    numbers = pl.DataFrame({"bin": shift.labels, "training": shift.before, "new rows": shift.now})
    return Chart(drift.shares(shift), f"`{shift.name}` {verdict}.", numbers)


def _rules(result: Monitoring) -> list[Part]:
    limits = result.limits
    return [
        Text(
            f"An alarm needs a p-value under {limits.alpha:g}, after Bonferroni's adjustment for every test here, and "
            f"a size that matters: a PSI of {limits.psi:g}, {limits.share:.0%} of the exposure with values that are "
            f"newly missing or unseen, a calibration error or a move of the mean prediction of {limits.tolerance:.0%}, "
            f"or a loss that is {2 * limits.tolerance:.0%} higher."
        )
    ]
