"""New rows of a model of the cost of claims, with their claims counted as those of its study were."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fitwell.core.errors import FitwellError
from fitwell.core.task import Task
from fitwell.table.reading.read import ReadOptions
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.schema import match_column
from fitwell.table.source import ROW, Rows
from fitwell.workflow.claims.losses import for_losses
from fitwell.workflow.claims.reconciliation import reconcile


def with_reconciled_claims(
    task: Task, table: OpenedTable, losses: Any, key: Sequence[str], reading: ReadOptions
) -> OpenedTable:
    """With each claim capped, and with the reconciliation's findings. A table that has no claims yet is left alone."""
    if task.claims is None:
        if losses is not None or key:
            raise FitwellError("--losses and --key are for a model of the cost of claims, which --claims makes.")
        return table
    count = task.claims.count
    cap = task.claims.cap
    if losses is None and not key and not all(_has_values(table, name) for name in (task.target, count)):
        return table
    reconciled = reconcile(table, task.target, count, losses, key, task.exposure, for_losses(reading))

    def rows(names: list[str]) -> Rows:
        whole = reconciled.table.rows(list(dict.fromkeys([*names, reconciled.target, reconciled.count])))
        return reconciled.capped(whole, cap).map(lambda frame: frame[list(dict.fromkeys([*names, ROW]))])

    return replace(reconciled.table, rows=rows, findings=(*table.findings, *reconciled.findings))


def _has_values(table: OpenedTable, name: str) -> bool:
    found = match_column(name, table.schema)
    return found is not None and table.rows([found]).reduce(lambda frame: frame[found].count()) > 0
