"""Results as plain text."""

import re
import shlex
import textwrap
from pathlib import Path

import polars as pl

from fitwell.core.words import counted, figure
from fitwell.report import sentences
from fitwell.workflow.record import Record

_MOST_FINDINGS, _WIDTH = 6, 110


def study_text(record: Record, path: Path) -> str:
    """The verdict in a few lines, and the next command to run."""
    lines = [f"{record.verdict.upper()}. {record.reason}", sentences.modelled(record), ""]
    scores = {model.name: record.scores(model.name) for model in record.models}
    table = {
        "model": [f"{name} *" if name == record.chosen else name for name in scores],
        "parameters": [model.parameters for model in record.models],
        record.task.loss_name: [figure(score.loss.value, 5) for score in scores.values()],
        "skill (95% interval)": [
            sentences.percent_with_interval(s.skill) if s.skill.se else "0" for s in scores.values()
        ],
    }
    scored = plain_table(pl.DataFrame(table))
    lines += [f"Scores {sentences.source(record)}:", scored]
    lines += [f"* Chosen, because {record.choice}.", *([sentences.looks(record)] if record.test.opened else [])]
    serious = sentences.merged([f for f in record.findings if f.severity != "info" or f.code == "possible-leak"])
    if serious:
        lines += ["", *(f"{finding.severity}: {finding}" for finding in serious[:_MOST_FINDINGS])]
    if len(serious) > _MOST_FINDINGS:
        lines.append(f"The report has {counted(len(serious) - _MOST_FINDINGS, 'more finding')} like these.")
    wrapped = [line if line is scored else filled(line) for line in lines]
    folder = shlex.quote(str(path))
    step = f"fitwell predict {folder} NEW.csv -o scored.csv"
    if record.verdict == "unusable":
        step = "add rows or columns, and study again"
    elif record.test.rows and not record.look:
        step = f"fitwell finalize {folder}    (opens the test rows: do it once, when the model is settled)"
    return "\n".join([*wrapped, "", f"Report: {path / 'report.html'}", f"Next:   {step}"])


def filled(text: str) -> str:
    """Wrapped, but never inside a name or a flag, so that these can be copied."""
    text = re.sub("`[^`]*`", lambda name: name[0].replace(" ", "\0"), _printable(text))
    wrapped = textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return wrapped.replace("\0", " ")


def plain_table(frame: pl.DataFrame) -> str:
    """Columns lined up, with numbers to the right."""
    columns = []
    for column in frame:
        cells = [column.name, *(_cell(value) for value in column)]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if column.dtype.is_numeric() else cell.ljust(width) for cell in cells])
    return "\n".join("  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return figure(value, 4)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else _printable(str(value))


def _printable(text: str) -> str:
    """A control character in a user's label must not reach the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
