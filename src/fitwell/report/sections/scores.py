"""How the models compare, in cross-validation and on the sealed rows."""

from collections.abc import Sequence
from math import inf, isnan

import polars as pl

from fitwell.assess.calibration import Band
from fitwell.core.metrics import Estimate
from fitwell.core.words import figure, listed
from fitwell.report import sentences
from fitwell.report.canvas import WIDTH
from fitwell.report.labels import Terms
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot.calibration import calibration_bands
from fitwell.report.plot.scores import interval_chart
from fitwell.report.sections import survival
from fitwell.workflow.record import Record, Scores

# Explains any loss that is not listed below.
_DEVIANCE = "which measures how far outcomes fall from predictions, allowing for the family's spread"
# Each loss in plain words.
_LOSSES = {
    "log loss": "which grows as less probability is given to what happened",
    "mean squared error": "the average of (actual - predicted)²",
}


def comparison(record: Record) -> list[Part]:
    models = sorted(record.compared, key=lambda model: (_behind(model.cv), model.cv_loss))
    scores = {model.name: model.cv for model in models}
    baseline = record.model("baseline").cv_loss
    # A model far worse than the baseline would squeeze all the others into a point.
    unshown = {"baseline"} | ({"best"} if record.model("best").file != "best" else set())
    shown = {n: s for n, s in scores.items() if n == record.chosen or (n not in unshown and s.skill.value > -0.5)}
    gaps = {name: Estimate(s.gap.value / baseline, s.gap.se / baseline) for name, s in shown.items()}
    beaters = [name for name, score in shown.items() if score.skill.low > 0]
    close = [
        name for name, gap in gaps.items() if gap.low <= 0 and record.model(name).file != record.model("best").file
    ]
    loss = record.task.loss_name
    how_many = "all" if len(beaters) == len(shown) else len(beaters) or "none"
    by_fold = pl.DataFrame({"fold": range(1, len(models[0].fold_losses) + 1)} | {m.name: m.fold_losses for m in models})
    return [
        Text(
            f"The training rows were cut into {record.folds} folds. Each model was learned again without each fold, "
            f"with all of its preparation and selection, and scored on that fold. The loss is the {loss}, "
            f"{_LOSSES.get(loss, _DEVIANCE)}, so lower is better. Skill is the share of the baseline's loss "
            f"that a model removes. {sentences.baseline(record, record.forward)} A difference is within noise "
            "if its 95% interval includes 0."
        ),
        *([Text(_chosen_by(record.metrics[record.metric]))] if record.metric else []),
        Table(_table(record, scores)),
        Chart(
            interval_chart({name: score.skill for name, score in shown.items()}, record.chosen, "Skill"),
            f"Of the {len(shown)} models drawn, {how_many} beat the baseline beyond noise.",
        ),
        Chart(
            interval_chart(gaps, record.chosen, "Skill lost against the best"),
            "Models are compared on the same rows, so these intervals are narrower. "
            + (
                f"Within noise of `best`: {listed(close)}."
                if close
                else "Every other model is behind `best` beyond noise."
            ),
        ),
        Table(by_fold, fold="The loss in each fold"),
    ]


def _behind(scores: Scores) -> float:
    """In the user's metric. A model that has no value comes last."""
    gap = scores.metric_gap
    return inf if gap is None or isnan(gap.value) else gap.value


def _chosen_by(label: str) -> str:
    return (
        f"The models are ranked by their {label}, which also decided which is `best`, and which was chosen. Each was "
        "fitted by the loss, and the charts are of that."
    )


def calibration(record: Record, bands: Sequence[Band], size: tuple[float, float] = (WIDTH, 3.6)) -> Chart:
    task = record.task
    what = "share" if task.survival else Terms.of(task).rate
    if not bands:
        return Chart(
            calibration_bands(bands, what, size),
            f"Too few rows {'reach the horizon' if task.survival else 'are there'} to make a band.",
        )
    off = sum(not band.actual.low <= band.predicted <= band.actual.high for band in bands)
    low, high = (f"{b.actual.value:.1%}" if what == "share" else figure(b.actual.value) for b in (bands[0], bands[-1]))
    by_when = f" with the event {task.survival.by_horizon}, by Kaplan-Meier," if task.survival else ""
    caption = (
        f"From the lowest band of predictions to the highest, the actual {what}{by_when} goes from {low} to {high}. "
        f"Of {len(bands)} bands, {len(bands) - off if off else 'all'} meet the line within noise."
    )
    rows = [(b.rows, b.volume, b.predicted, b.actual.value, b.actual.low, b.actual.high) for b in bands]
    numbers = pl.DataFrame(rows, ["rows", "exposure", "predicted", "actual", "from", "to"], orient="row")
    if len(bands) == 1:
        caption = "The model gives every row the same prediction, so there is one band."
    return Chart(
        calibration_bands(bands, what, size),
        caption,
        numbers if task.exposure and not task.survival else numbers.drop("exposure"),
    )


def looks(record: Record) -> list[Part]:
    parts: list[Part] = [Text(sentences.looks(record))]
    if record.test.looks:
        rows = [
            {
                "look": number,
                "when": f"{look.when:%Y-%m-%d %H:%M} UTC",
                "by": look.by,
                "run": look.run,
                "model": look.chosen,
                "fingerprint": look.fingerprint,
                "changed since an earlier look": look.changed,
                "skill (95% interval)": _skill(look.scores[look.chosen]) if look.scores else "–",
            }
            for number, look in enumerate(record.test.looks, 1)
        ]
        parts.append(Table(pl.DataFrame(rows)))
    if record.look:
        parts += [
            Text("Every model on the sealed rows. The choice was made before they were opened, and stands.", "note"),
            Table(
                _table(record, {one.name: record.look.scores[one.name] for one in record.compared}).drop("what it is")
            ),
            *([Table(part_scores(record, record.look.scores))] if "severity" in record.look.scores else []),
            *survival.sealed(record),
            calibration(record, record.look.calibration),
        ]
    return parts


def part_scores(record: Record, scores: dict[str, Scores]) -> pl.DataFrame:
    """Of frequency and severity, each by its own loss."""
    table = _table(record, {model.name: scores[model.name] for model in record.parts})
    return table.insert_column(2, pl.Series("family", [model.task.family.name for model in record.parts if model.task]))


def _skill(scores: Scores) -> str:
    return sentences.percent_with_interval(scores.skill) if scores.skill.se else "0"


def _table(record: Record, scores: dict[str, Scores]) -> pl.DataFrame:
    rows = [
        {
            "model": f"{name} (chosen)" if name == record.chosen else name,
            "skill (95% interval)": _skill(score),
            "loss": score.loss.value,
            "standard error": score.loss.se,
        }
        | (sentences.metrics(record, score) if record.model(name).task is None else {})
        | ({"actual ÷ predicted": f"{ratio.value:.3f}"} if (ratio := score.actual_to_expected) else {})
        | {"size": record.model(name).size, "what it is": record.model(name).description.replace("`", "")}
        for name, score in scores.items()
    ]
    return pl.DataFrame(rows)
