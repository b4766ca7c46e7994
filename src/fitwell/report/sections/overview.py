"""What was studied, within what limits, and how to do it again."""

import polars as pl

from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.fitted.survival import horizon_task
from fitwell.report import sentences
from fitwell.report.canvas import named
from fitwell.report.page import Findings, Part, Table, Text
from fitwell.workflow.options import Options
from fitwell.workflow.record import Record

# The heading of each field of `About`.
_ABOUT = {
    "purpose": "Purpose",
    "minimum_skill": "Least useful skill",
    "origin": "Origin of the data",
    "terms_of_use": "Terms of use",
    "sampling_bias": "Known bias in sampling",
    "measurement_bias": "Known bias in measurement",
}
# The assumption of independent censoring, in plain words.
_OF_CENSORING = (
    "Censored rows are taken to fare as rows like them do that were followed for longer. That fails if rows leave "
    "because the event is near, or through another event that rules it out."
)
# What scoring does with each kind of unusual value.
_RULES = (
    (
        "A number is missing",
        "It is scored by what was learned from missing values or, if training had none, as a typical value.",
        "missing",
    ),
    (
        "A level is missing",
        "It is a level of its own if training had enough such rows, and is otherwise scored as an unseen level.",
        "missing",
    ),
    (
        "A level was never seen",
        "It is scored with the rare levels or, if there were too few, as the largest level.",
        "unseen level",
    ),
    (
        "A number is outside the training range",
        "The readable model and the trees hold their last value. The plain GLMs extend their line.",
        "out of range",
    ),
    ("A column is absent", "Nothing is scored, and the message names the column.", ""),
)


def title(options: Options, record: Record) -> str:
    return options.about.title or f"A model of {named(record.task.outcome, 50)}"


def statements(options: Options) -> dict[str, Text]:
    """What the user wrote under `[about]`, by its key."""
    given = {name: value for name in _ABOUT if (value := getattr(options.about, name))}
    texts = {name: f"{value:.1%}" if isinstance(value, float) else value for name, value in given.items()}
    return {name: Text(f"{_ABOUT[name]}: {text}") for name, text in texts.items()}


def column_notes(options: Options) -> list[Part]:
    rows = [(name, note.label, note.unit, note.known) for name, note in options.columns.items()]
    return [Table(pl.DataFrame(rows, ["column", "label", "unit", "becomes known"], orient="row"))] if rows else []


def undated(options: Options, record: Record) -> list[str]:
    """The predictors of which no one has said when they become known."""
    return [name for name in record.features if not (name in options.columns and options.columns[name].known)]


def about(options: Options, record: Record) -> list[Part]:
    """What only a person can write, and a single list of what they have not."""
    given = statements(options)
    parts: list[Part] = [*given.values(), *column_notes(options)]
    open_points = [_ABOUT[name].lower() for name in _ABOUT if name not in given]
    if unknown := undated(options, record):
        which = listed(unknown, 3) if len(unknown) < len(record.features) else "each column"
        open_points.append(f"when {which} becomes known")
    if open_points:
        remedy = "Only a person can say these. They go under `[about]` and `[columns]` in the `--config` file."
        parts.append(Text(f"Open: {'; '.join(open_points)}. {remedy}", "note"))
    return parts


def data(record: Record, findings: list[Finding]) -> list[Part]:
    seal = record.seal
    task = record.task
    if seal.time:
        how = f"the latest by `{seal.time}`" + (f", in whole groups of `{seal.group}`" if seal.times_by_group else "")
    else:
        how = f"whole groups of `{seal.group}`, at random" if seal.group else f"at random, in strata of `{seal.target}`"
    sealed = (
        f"{record.test.rows:,} were sealed before anything was learned ({how})"
        if record.test.rows
        else "none were sealed"
    )
    left = record.rows_read - record.rows_trained - record.test.rows
    left_out = f"{left:,} were left out, " if left else ""
    roles = "".join(f" The {role} is `{name}`." for role, name in horizon_task(task).roles.items())
    return [
        Text(
            f"Of {counted(record.rows_read, 'row')} read, {sealed}, {left_out}and "
            f"{record.rows_trained:,} trained the models.{roles} The models may use {listed(record.features, 15)}."
        ),
        Findings(sentences.worst_first(findings)),
    ]


def limits(options: Options, record: Record) -> list[Part]:
    task = record.task
    rules = list(_RULES)
    if scale := task.offset if task.survival else task.exposure or task.offset:
        rules.append((f"{scale} is missing", "The row gets no prediction. No value is assumed.", "not scored"))
    if not options.preparation._only_pools:
        rules.insert(0, ("Any row", "The preparation in this run's options comes first.", ""))
    future = "later rows" if task.time else "new groups" if task.group else "new rows"
    return [
        Text(
            f"The scores hold for {future} that arise as these did. They describe what goes with the target, and not "
            "what would happen if a column were changed. They also assume that every column is known, with the same "
            "meaning, at the moment when a prediction is needed."
        ),
        *([Text(_OF_CENSORING)] if task.survival else []),
        Table(pl.DataFrame(rules, ["In a new row", "What happens", "Flag"], orient="row")),
    ]


def reproduction(options: Options, record: Record) -> list[Part]:
    return [*replay(record), Text("The options in that file:", "note"), Text(options.toml(), "code")]


def replay(record: Record) -> list[Part]:
    run = f"DIR/runs/{record.run}"
    data = "DATA --losses LOSSES" if record.claims and record.claims.losses else "DATA"
    commands = [f"fitwell study {data} --config {run}/options.toml --out NEW_DIR"]
    if record.revisions:
        commands.append(f"fitwell revise NEW_DIR {data} --edits {run}/edits.toml")
    return [
        Text(
            f"Fitwell {record.version} gives the same models from the same table and options. The fingerprint of this "
            f"run's saved models is `{record.fingerprint}`."
        ),
        Text("\n".join(commands), "code"),
    ]
