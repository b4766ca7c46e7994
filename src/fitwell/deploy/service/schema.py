"""What the service says of itself: its OpenAPI document, and the description from which the page is drawn.

The document is written here, since a column may have any name, which a field of a Pydantic model may not.
"""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from fitwell.deploy.scoring import predicted_quantity, transformed_column
from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.fields import NUMBER_FORMS, Field

Json = dict[str, Any]

_MAX_LEVELS = 1_000  # listed for a field, which keeps the description small
# Each HTTP status, as the OpenAPI document explains it.
_REFUSALS = {
    "400": "The body is not JSON, or the Host header is not allowed.",
    "408": "The body came too slowly.",
    "413": "The body or the batch is too large.",
    "415": "The Content-Type is not application/json.",
    "422": "A row or a parameter is wrong. Nothing was scored.",
}


def description(scorer: ServedModel) -> Json:
    task = scorer.model.task
    fields = [
        {
            "name": f.name,
            "kind": f.kind,
            "type": f.notation.type,
            "zone": f.notation.zone,
            "role": f.role,
            "levels": f.levels[:_MAX_LEVELS],
            "range": f.bounds,
        }
        for f in scorer.fields
    ]
    return {
        "name": scorer.name,
        "target": task.target,
        "predicted": predicted_quantity(scorer.model),
        "family": task.family.name,
        "link": scorer.link,
        "classes": task.classes,
        "cutoff": scorer.model.cutoff,
        "fields": fields,
        "example": scorer.example,
        "limits": asdict(scorer.limits),
    }


def openapi(scorer: ServedModel, has_token: bool) -> Json:
    limits = scorer.limits
    refusals = _REFUSALS | ({"401": "The token is missing or wrong."} if has_token else {})
    explain = f"Add each row's explanation, for at most {limits.explained_rows:,} rows."
    predict = {
        "operationId": "predict",
        "summary": "Score one row, or an array of rows in order",
        "parameters": [
            {"name": "explain", "in": "query", "description": explain, "schema": {"type": "boolean", "default": False}}
        ],
        "requestBody": {"required": True}
        | _body(f"At most {limits.body_bytes:,} bytes.", _one_or_many("Row", limits.rows)),
        "responses": {"200": _body("A result for each row.", _one_or_many("Result", limits.rows))}
        | {status: _body(text, _named("Refusal")) for status, text in refusals.items()},
    }
    about = {"200": _body("The target, the fields and the limits.", {"type": "object"})}
    health = {"200": _body("The model is loaded.", _object({"status": {"const": "ok"}}))}
    problem = _object({"row": {"type": "integer"}, "field": _or_null("string"), "message": {"type": "string"}})
    refusal = _object({"message": {"type": "string"}, "problems": {"type": "array", "items": problem}})
    components: Json = {"schemas": {"Row": _row(scorer), "Result": _result(scorer), "Refusal": refusal}}
    if has_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": f"Fitwell: {scorer.name}", "version": version("fitwell")},
        "security": [{"token": []}] if has_token else [],
        "paths": {
            "/predict": {"post": predict},
            "/model": {"get": {"operationId": "model", "summary": "Describe the model", "responses": about}},
            "/health": {"get": {"operationId": "health", "summary": "Health", "security": [], "responses": health}},
        },
        "components": components,
    }


def _row(scorer: ServedModel) -> Json:
    row: Json = _object({field.name: _field(field) for field in scorer.fields}) | {"examples": [scorer.example]}
    for name in scorer.model.inputs.kinds:
        row["properties"].setdefault(name, {"description": "Not used by this model."})
    return row


def _field(field: Field) -> Json:
    seen = "Training saw {} to {}.".format(*field.bounds) if field.bounds else ""
    if field.role:
        least = {"minimum": 0} if field.role == "exposure" else {}
        types = ["number", "string"] if field.notation.type == "duration" else "number"
        return {"type": types, "description": f"The model's {field.role}.", **least}
    if field.kind == "text":
        codes = ["number", "boolean"] if field.takes_codes else []
        return {"type": ["string", *codes, "null"], "examples": field.levels[:_MAX_LEVELS]}
    if field.kind == "date":
        return _or_null("string") | {"description": f"An ISO 8601 date, with or without a time. {seen}".strip()}
    if field.notation.type or field.notation.labels:
        form = NUMBER_FORMS[field.notation.type] if field.notation.type else "a number, or its label"
        return {"type": ["number", "boolean", "string", "null"], "description": f"Give {form}. {seen}".strip()}
    return {"type": ["number", "boolean", "null"]} | ({"description": seen} if seen else {})


def _result(scorer: ServedModel) -> Json:
    task = scorer.model.task
    part = _or_null("number")
    label = _or_null("string") | {"enum": [*(task.classes or ("0", "1")), None]}
    columns = {"prediction": part}
    if task.outputs > 1:
        columns = {"prediction": label} | {f"probability_{name}": part for name in task.classes}
    elif scorer.model.cutoff is not None:
        columns["predicted_class"] = label
    elif transformed := transformed_column(scorer.model):
        columns[transformed] = part
    if task.linear_predictors > 1:
        part = _object(dict.fromkeys(task.classes, part))
    flags = _or_null("string") | {"examples": ["missing: age; scored as: age = 41"]}
    parts = {"type": "object", "additionalProperties": part}
    explanation = {"link": {"const": scorer.link}, "base": part, "contributions": parts, "offset": _or_null("number")}
    result = _object(columns | {"flags": flags})
    result["properties"]["explanation"] = _object(explanation) | _or_null("object")
    return result


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _or_null(kind: str) -> Json:
    return {"type": [kind, "null"]}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(name: str, most: int) -> Json:
    return {"oneOf": [_named(name), {"type": "array", "items": _named(name), "maxItems": most}]}


def _body(text: str, schema: Json) -> Json:
    return {"description": text, "content": {"application/json": {"schema": schema}}}
