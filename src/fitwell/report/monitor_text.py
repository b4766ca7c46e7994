"""A monitoring run in a few lines of plain text."""

from fitwell.core.words import counted, figure
from fitwell.deploy.monitor.results import Level, Monitoring
from fitwell.report.terminal import paragraphs, plain_table

_MAX_FINDINGS = 8  # which keeps the text to about one screen


def scope(result: Monitoring) -> str:
    whole = result.whole
    known = f", {whole.concept.rows:,} with outcomes," if whole.concept else ""
    columns = counted(len(whole.columns), "column")
    return f"{counted(whole.rows, 'new row')}{known} against the training rows, in {columns}."


def monitor_text(result: Monitoring) -> str:
    lines = [f"{result.advice.upper()}. {result.reason}", scope(result)]
    if concept := result.whole.concept:
        lines += [f"  {_beside(level, result.source)}" for level in (*concept.levels[:6], concept.loss)]
    for name, part in result.parts.items():
        assert part.whole.concept is not None
        lines.append(f"  {name}, {_beside(part.whole.concept.levels[0], part.source)}")
    if result.findings:
        lines += ["", *(f"{finding.code}: {finding.message}" for finding in result.findings[:_MAX_FINDINGS])]
    if len(result.findings) > _MAX_FINDINGS:
        lines.append(f"The report has {counted(len(result.findings) - _MAX_FINDINGS, 'more finding')}.")
    if not result.by_period:
        return paragraphs(lines)
    table = result.periods().tail(12)
    return f"{paragraphs(lines)}\n\n{plain_table(table.select(c for c in table if c.null_count() < len(c)))}"


def _beside(level: Level, source: str) -> str:
    now = level.now
    interval = f"{figure(now.low, 4)} to {figure(now.high, 4)}"
    return f"{level.label}: {figure(now.value, 4)} ({interval}); {source} {figure(level.before.value, 4)}"
