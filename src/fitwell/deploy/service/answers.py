"""From a request's body to the body of its answer."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_json

from fitwell.core.arrays import Floats
from fitwell.deploy.scoring import scored
from fitwell.deploy.service.fields import Field, fields_of
from fitwell.deploy.service.refusal import Refusal, RequestLimits
from fitwell.deploy.service.rows import framed, parse
from fitwell.fitted.model import Model
from fitwell.table.source import OFFSET
from fitwell.table.values import numbers


@dataclass(frozen=True)
class ServedModel:
    """A model under the name that its users see. It holds no state, so any number of threads may share it."""

    model: Model
    name: str
    limits: RequestLimits

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return fields_of(self.model)

    @property
    def example(self) -> dict[str, Any]:
        return {field.name: field.example for field in self.fields}

    @property
    def link(self) -> str:
        return self.model.task.family.link

    def answer(self, body: bytes, explain: bool) -> bytes:
        """For each row, the columns that `fitwell predict` adds. A number that is not finite is null."""
        rows, is_batch = parse(body)
        if len(rows) > (most := self.limits.explained_rows if explain else self.limits.rows):
            verb = "explained" if explain else "scored"
            raise Refusal(413, f"The batch has {len(rows):,} rows, and at most {most:,} are {verb} at once. Split it.")
        if not rows:
            return b"[]"
        frame, written = self.conformed(rows)
        results = scored(self.model, frame, written).to_dicts()
        if explain:
            for result, explanation in zip(results, self._explanations(frame), strict=True):
                result["explanation"] = None if result["prediction"] is None else explanation
        return to_json(results if is_batch else results[0], inf_nan_mode="null")

    def conformed(self, rows: list[object]) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        """Parsed rows as the model reads them, and each field as it was written."""
        block, written = framed(rows, self.fields, self.model.inputs.kinds)
        return self.model.conform(block, {field.name: field.name for field in self.fields}), written

    def warm(self) -> None:
        """Load and compile what scoring needs, so that the first request does not wait for it."""
        self.answer(json.dumps(self.example).encode(), explain=True)

    def _explanations(self, frame: pl.DataFrame) -> list[dict[str, Any]]:
        """On the scale of the link, base + Σ contributions + offset is the prediction."""
        task = self.model.task
        shape = (len(frame), len(task.classes)) if task.linear_predictors > 1 else (len(frame),)

        def by_row(values: Floats) -> list[Any]:
            rows: list[Any] = np.broadcast_to(values, shape).tolist()
            return [dict(zip(task.classes, row, strict=True)) for row in rows] if task.linear_predictors > 1 else rows

        with np.errstate(all="ignore"):
            taken_apart = self.model.predictor.contributions(frame)
        base = by_row(taken_apart.base)
        offsets = numbers(frame.get_column(OFFSET)).tolist()
        parts = {label: by_row(part) for label, part in taken_apart.parts.items()}
        return [
            {
                "link": self.link,
                "base": base[row],
                "contributions": {label: part[row] for label, part in parts.items()},
                "offset": offsets[row],
            }
            for row in range(len(frame))
        ]
