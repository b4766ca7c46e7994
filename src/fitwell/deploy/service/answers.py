"""From a request's body to the body of its answer."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_json

from fitwell.core.arrays import Floats
from fitwell.deploy.scoring import scored
from fitwell.deploy.service.fields import Field, Value, fields_of
from fitwell.deploy.service.refusal import Refusal, RequestLimits
from fitwell.deploy.service.rows import framed, parse, values_of
from fitwell.fitted.model import Model
from fitwell.table.source import OFFSET
from fitwell.table.values import numbers


@dataclass(frozen=True, eq=False)
class Query:
    """Each field's `values` in a request's `count` rows, which came as an array if it `is_batch`."""

    values: dict[str, list[Value]]
    count: int
    is_batch: bool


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
        return self.answers([self.read(body, explain)], explain)[0]

    def read(self, body: bytes, explain: bool = False) -> Query:
        rows, is_batch = parse(body)
        if len(rows) > (most := self.limits.explained_rows if explain else self.limits.rows):
            verb = "explained" if explain else "scored"
            raise Refusal(413, f"The batch has {len(rows):,} rows, and at most {most:,} are {verb} at once. Split it.")
        return Query(values_of(rows, self.fields, self.model.inputs.kinds), len(rows), is_batch)

    def answers(self, queries: Sequence[Query], explain: bool) -> list[bytes]:
        """They are scored together, since no row's result depends on another row."""
        if not any(query.count for query in queries):
            return [b"[]"] * len(queries)
        frame, written = self.conformed(queries)
        results = scored(self.model, frame, written).to_dicts()
        if explain:
            for result, explanation in zip(results, self._explanations(frame), strict=True):
                result["explanation"] = None if result["prediction"] is None else explanation
        left = iter(results)
        parts = (list(islice(left, query.count)) if query.is_batch else next(left) for query in queries)
        return [to_json(part, inf_nan_mode="null") for part in parts]

    def conformed(self, queries: Sequence[Query]) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        """Their rows as the model reads them, and each field as it was written."""
        names = [field.name for field in self.fields]
        values = {name: [value for query in queries for value in query.values[name]] for name in names}
        block, written = framed(values, sum(query.count for query in queries), self.fields)
        return self.model.conform(block, {name: name for name in names}), written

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
