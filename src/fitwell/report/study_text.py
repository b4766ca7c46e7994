"""A study in a few lines of plain text."""

import shlex
from pathlib import Path

import polars as pl

from fitwell.core.words import counted, figure
from fitwell.report import sentences
from fitwell.report.terminal import filled, plain_table
from fitwell.workflow.record import Record

_MAX_FINDINGS = 6  # which keeps the text to about one screen


def study_text(record: Record, path: Path) -> str:
    """The verdict in a few lines, and the next command to run."""
    lines = [f"{record.verdict.upper()}. {record.reason}", sentences.modelled(record), ""]
    scores = {model.name: record.scores(model.name) for model in record.compared}
    table = {
        "model": [f"{name} *" if name == record.chosen else name for name in scores],
        "size": [model.size for model in record.compared],
        record.task.loss_name: [figure(score.loss.value, 5) for score in scores.values()],
        "skill (95% interval)": [
            sentences.percent_with_interval(s.skill) if s.skill.se else "0" for s in scores.values()
        ],
    }
    if name := next(iter(record.metrics), None):
        values = (score.metrics.get(name) for score in scores.values())
        table[name] = [figure(value.value, 4) if value else "–" for value in values]
    scored = plain_table(pl.DataFrame(table))
    lines += [f"Scores {sentences.source(record)}:", scored]
    lines += [f"* Chosen, because {record.choice}.", *([sentences.looks(record)] if record.test.opened else [])]
    lines += [f"Its {label} is {value}." for label, value in sentences.survival_metrics(record).items()]
    lines += [sentences.part(record, part) for part in record.parts]
    serious = [*sentences.serious(record), *sentences.leak_questions(record)]
    if serious:
        lines += ["", *(f"{finding.severity}: {finding}" for finding in serious[:_MAX_FINDINGS])]
    if len(serious) > _MAX_FINDINGS:
        lines.append(f"The report has {counted(len(serious) - _MAX_FINDINGS, 'more finding')} like these.")
    wrapped = [line if line is scored else filled(line) for line in lines]
    folder = shlex.quote(str(path))
    step = f"fitwell predict {folder} NEW.csv -o scored.csv"
    if record.verdict == "unusable":
        step = "add rows or columns, and study again"
    elif record.test.rows and not record.look:
        step = f"fitwell finalize {folder}    (opens the test rows: do it once, when the model is settled)"
    return "\n".join([*wrapped, "", f"Report: {path / 'report.html'}", f"Next:   {step}"])
