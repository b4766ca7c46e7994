"""How a run's model is built, and what it assumes."""

from fitwell.core.task import Task
from fitwell.core.words import counted, figure, listed
from fitwell.fitted.tariff import Tariff
from fitwell.report import sentences
from fitwell.report.document.prompts import prompt
from fitwell.report.page import Part, Text
from fitwell.workflow.assessment import SavedRun
from fitwell.workflow.record import Record

# The readable model's method, a step to a bullet.
_SEARCH = (
    "Each table is first estimated in fine cells, from what the others leave: a number as a smooth curve, and levels "
    "with Bühlmann-Straub credibility. It is kept only if it is beyond noise, allowing for the number of candidates, "
    "and an interaction needs more evidence than a single variable.",
    "Each table is then cut down to the few bands, points or groups that are worth a fixed penalty for each line.",
    "All the tables are fitted together by penalised likelihood, which shrinks a thinly supported line towards the "
    "others. The base is set so that the predictions add up to the training rows' total.",
)


def method(run: SavedRun) -> list[Part]:
    record = run.record
    parts: list[Part] = [Text(_form(record))]
    if record.parts:
        parts.append(Text(_two_parts(record.task)))
    if run.shown != record.chosen:
        parts.append(Text(f"The chosen model, `{record.chosen}`, is {record.model().description}."))
    if isinstance(run.model.predictor, Tariff):
        parts.append(Text(f"`{run.shown}` is a base value and {record.model(run.shown).size}. They are found so:"))
        parts += [Text(step, "bullet") for step in _SEARCH]
        if record.revisions:
            edits = counted(len(record.revisions), "edit")
            parts.append(Text(f"The result, `readable`, was then revised with {edits} by hand.", "bullet"))
    else:
        parts.append(Text(f"`{run.shown}` is {record.model(run.shown).description}."))
    return [
        *parts,
        Text("Assumptions", "heading"),
        *(Text(assumption, "bullet") for assumption in _assumptions(run)),
        prompt("Why this form of model and these assumptions suit the purpose, and what else was considered."),
        prompt(f"How far you relied on models that others made, Fitwell {record.version} among them, and on experts."),
    ]


def _form(record: Record) -> str:
    task = record.task
    family = task.family
    if task.survival:
        return (
            f"The model predicts {sentences.target_phrase(record)}, from a piecewise-constant baseline hazard times "
            "each row's hazard ratio. Models are judged by their deviance, on rows that they had not seen."
        )
    return (
        f"The model predicts {sentences.target_phrase(record)}, through the {family.link} link. Models are judged by "
        f"the {task.loss_name} of the {family.name.replace('_', ' ')} family, on rows that they had not seen."
    )


def _two_parts(task: Task) -> str:
    assert task.claims is not None
    text = (
        f"The cost has two parts. Frequency is a Poisson model of `{task.claims.count}`. Severity is a gamma "
        "model of the cost of one claim, weighted by the number of claims. The rating tables are their product."
    )
    if task.claims.cap is None:
        return text
    return (
        f"{text} Each claim is capped at {task.claims.cap:,.10g}, and the excess is loaded back on every row by a "
        f"factor of {figure(task.claims.loading, 4)}. Scores and actual costs are of these capped and loaded amounts."
    )


def _assumptions(run: SavedRun) -> list[str]:
    task = run.record.task
    unit = f"Groups of rows by `{task.group}`" if task.group else "Rows"
    assumptions = [f"{unit} are independent, given the columns that the model reads."]
    if task.survival:
        assumptions.append(f"The hazard ratios are the same at every `{task.survival.duration}`.")
        assumptions.append("Censoring says nothing of the event beyond what the columns do.")
    elif task.exposure:
        assumptions.append(f"The expected `{task.target}` is in proportion to `{task.exposure}`.")
    if run.shown == run.record.chosen:
        combine = "multiply" if task.family.link == "log" else f"add on the {task.family.link} scale"
        assumptions.append(f"The factors' effects {combine}, except where a table crosses them.")
    if task.claims:
        assumptions.append("The size of a claim does not depend on the number of claims, given the factors.")
        assumptions.append("Amounts are as they stand in the data: nothing is added for development or inflation.")
    if task.claims and task.claims.cap is not None:
        assumptions.append("The excess over the cap is the same share of the cost in every row.")
    if controls := [*run.options.control, *run.options.readable.get("control", ())]:
        assumptions.append(f"The base is for the training rows' mix of {listed(controls)}, which get no table.")
    return [*assumptions, "New rows will arise as the training rows did."]
