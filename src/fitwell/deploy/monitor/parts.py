"""Monitoring the cost of claims, with their frequency and their severity, to say which of them moved."""

from dataclasses import replace

from fitwell.core.finding import Finding
from fitwell.deploy.monitor.alarms import URGENCY
from fitwell.deploy.monitor.results import AlarmLimits, Monitoring
from fitwell.deploy.monitor.run import monitor
from fitwell.fitted.model import Model
from fitwell.fitted.product import claims_of
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.schema import match_column

_RUNS = 3  # the cost, the frequency and the severity, which share the chance of a false alarm


def monitor_with_parts(
    model: Model, table: OpenedTable, limits: AlarmLimits, time: str | None, period: str | None
) -> Monitoring:
    """As `monitor`. The parts are judged by their outcomes alone, since their columns are those of the cost."""
    if not model.parts:
        return monitor(model, table, limits, time, period)
    count = claims_of(model.task).count
    if not match_column(count, table.schema):
        cost = monitor(model, table, limits, time, period)
        lacking = [_lacking(count)] if match_column(model.task.target, table.schema) else []
        return replace(cost, findings=(*cost.findings, *lacking))
    cost = monitor(model, table, limits, time, period, _RUNS)
    parts = {"frequency": monitor(model.parts["frequency"], table, limits, time, period, _RUNS)}
    counted = parts["frequency"].whole.concept
    if counted and counted.levels[0].now.value > 0:
        parts["severity"] = monitor(model.parts["severity"], table, limits, time, period, _RUNS)
    return _together(cost, {name: part for name, part in parts.items() if part.whole.concept})


def _together(cost: Monitoring, parts: dict[str, Monitoring]) -> Monitoring:
    """The advice is the most urgent. A part can show a change that is lost in the noise of the cost."""
    alarms = {name: [one for one in part.findings if one.code == "concept-drift"] for name, part in parts.items()}
    findings = [
        replace(finding, code="part-moved", message=f"{name.capitalize()}: {finding.message}")
        for name, own in alarms.items()
        for finding in own
    ]
    moved = {name: part for name, part in parts.items() if alarms[name]}
    advice = max([cost.advice, *(part.advice for part in moved.values())], key=URGENCY.index)
    sentences = [cost.reason] if advice == cost.advice else []
    sentences += [f"{name.capitalize()} moved. {part.reason}" for name, part in moved.items()]
    if advice != "keep" and (steady := [name for name in parts if name not in moved]):
        sentences.append(f"There is no clear change in {' or '.join(steady)}.")
    return replace(cost, findings=(*findings, *cost.findings), advice=advice, reason=" ".join(sentences), parts=parts)


def _lacking(count: str) -> Finding:
    message = f"The new rows lack the count of claims `{count}`, so frequency and severity cannot be told apart."
    remedy = "Add it, or give the file of claims with --losses and --key. Under a cap, the cost needs it too."
    return Finding("counts-absent", "info", message, remedy, (count,))
