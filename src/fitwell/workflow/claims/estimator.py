"""A study's readable model of the cost of claims: that of their frequency times that of their severity."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from fitwell.core.finding import Finding
from fitwell.design.nodes import call
from fitwell.design.underlying import swapped
from fitwell.fitted.common_lines import number_of
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.model import Model
from fitwell.fitted.tariff import Tariff
from fitwell.learn.claims import part_trainings, product_model
from fitwell.learn.readable.estimator import Readable
from fitwell.learn.training import Training

MIN_SEVERITY_ROWS = 50  # with claims; fewer cannot show their own scatter, against which a table would be judged


@dataclass(eq=False, repr=False)
class FrequencySeverity(Readable):
    """The options are those of both parts, except that severity is forced to have no table. It has its own, which
    override them, in `severity`. `sizes()` is that of the frequency.
    """

    severity: Mapping[str, Any] | None = None

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        trainings = part_trainings(replace(training, findings=()))
        shared = Readable(**{option.name: getattr(self, option.name) for option in fields(Readable)})
        frequency = shared.refit(trainings["frequency"])
        severity = self._severity(shared, trainings["severity"])
        self.sizes_ = frequency.sizes()
        findings = [
            replace(finding, message=f"`{name}`: {finding.message}")
            for name, part in zip(trainings, (frequency, severity), strict=True)
            for finding in part.findings_
        ]
        aligned = replace(severity.model, predictor=_with_fills(severity.tariff, frequency.tariff, training))
        return product_model(training, frequency.model, aligned), findings

    def _severity(self, shared: Readable, claims: Training) -> Readable:
        """Given lines force a table, so severity gets them only for the variables that it would have chosen."""
        if claims.count < MIN_SEVERITY_ROWS:
            return Readable().refit(replace(claims, formula=claims.formula.with_terms(())))
        own = dict(self.severity or {})
        free = replace(replace(shared, force=None, bands=None, groups=None), **own).refit(claims)
        chosen = free.model.predictor.columns
        lines = {name: dict(getattr(self, name) or {}) for name in ("bands", "groups") if name not in own}
        taken: dict[str, Any] = {
            name: {key: given[key] for key in given if key in chosen} for name, given in lines.items()
        }
        if not any(taken.values()):
            return free
        unchosen = [key for given in lines.values() for key in given if key not in chosen]
        forbid = [free.forbid] if isinstance(free.forbid, str) else free.forbid or []
        return replace(free, forbid=[*forbid, *unchosen], **taken).refit(claims)


def _with_fills(severity: Tariff, frequency: Tariff, training: Training) -> Tariff:
    """Each part takes a missing number for its own median, which would give the product a line for missing values.

    Where training had none, the severity takes the frequency's instead. That changes no training row's prediction.
    """
    numbers = [side for table in frequency.plan.tables for side in table.dimensions if side.kind != "levels"]
    fills = {number: (fill, side.note) for side in numbers for number, fill in [number_of(side)] if fill is not None}

    def aligned(side: Dimension) -> Dimension:
        if side.kind == "levels":
            return side
        number, own = number_of(side)
        if own is None or number not in fills or training.column_stats.value_counts(number).missing:
            return side
        fill, note = fills[number]
        return replace(
            side, value=swapped(side.value, call("fill", number, own), call("fill", number, fill)), note=note
        )

    tables = tuple(replace(table, dimensions=tuple(map(aligned, table.dimensions))) for table in severity.plan.tables)
    return replace(severity, plan=replace(severity.plan, tables=tables))
