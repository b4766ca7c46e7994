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


def description(served: ServedModel) -> Json:
    """The answer to GET /model, from which the scoring page builds its form."""
    task = served.model.task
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
        for f in served.fields
    ]
    return {
        "name": served.name,
        "target": task.target,
        "predicted": predicted_quantity(served.model),
        "family": task.family.name,
        "link": served.link,
        "classes": task.classes,
        "cutoff": served.model.cutoff,
        "fields": fields,
        "example": served.example,
        "limits": asdict(served.limits),
    }


def openapi(served: ServedModel, has_token: bool) -> Json:
    """The OpenAPI 3.1 document of the three routes."""
    limits = served.limits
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
        | {status: _body(text, _reference("Refusal")) for status, text in refusals.items()},
    }
    about = {"200": _body("The target, the fields and the limits.", {"type": "object"})}
    health = {"200": _body("The model is loaded.", _object({"status": {"const": "ok"}}))}
    problem = _object({"row": {"type": "integer"}, "field": _or_null("string"), "message": {"type": "string"}})
    refusal = _object({"message": {"type": "string"}, "problems": {"type": "array", "items": problem}})
    components: Json = {"schemas": {"Row": _row(served), "Result": _result(served), "Refusal": refusal}}
    if has_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": f"Fitwell: {served.name}", "version": version("fitwell")},
        "security": [{"token": []}] if has_token else [],
        "paths": {
            "/predict": {"post": predict},
            "/model": {"get": {"operationId": "model", "summary": "Describe the model", "responses": about}},
            "/health": {"get": {"operationId": "health", "summary": "Health", "security": [], "responses": health}},
        },
        "components": components,
    }


def _row(served: ServedModel) -> Json:
    """The JSON Schema of a row to score. A column that training had and the model does not use is allowed."""
    row: Json = _object({field.name: _field(field) for field in served.fields}) | {"examples": [served.example]}
    for name in served.model.inputs.kinds:
        row["properties"].setdefault(name, {"description": "Not used by this model."})
    return row


def _field(field: Field) -> Json:
    """The JSON Schema of one field: an exposure or offset, text, a date, a number with other spellings, or a number."""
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


def _result(served: ServedModel) -> Json:
    """The JSON Schema of one row's result, whose columns are those that `fitwell predict` writes."""
    task = served.model.task
    number = _or_null("number")
    label = _or_null("string") | {"enum": [*(task.classes or ("0", "1")), None]}
    columns = {"prediction": number}
    if task.outputs > 1:
        columns = {"prediction": label} | {f"probability_{name}": number for name in task.classes}
    elif served.model.cutoff is not None:
        columns["predicted_class"] = label
    elif transformed := transformed_column(served.model):
        columns[transformed] = number
    effect = _object(dict.fromkeys(task.classes, number)) if task.linear_predictors > 1 else number
    flags = _or_null("string") | {"examples": ["missing: age; scored as: age = 41"]}
    contributions = {"type": "object", "additionalProperties": effect}
    explanation = {"link": {"const": served.link}, "base": effect, "contributions": contributions, "offset": number}
    result = _object(columns | {"flags": flags})
    result["properties"]["explanation"] = _object(explanation) | _or_null("object")
    return result


def _object(properties: Json) -> Json:
    """An object with exactly these properties."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _or_null(kind: str) -> Json:
    return {"type": [kind, "null"]}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(name: str, most: int) -> Json:
    return {"oneOf": [_reference(name), {"type": "array", "items": _reference(name), "maxItems": most}]}


def _body(text: str, schema: Json) -> Json:
    """A request's or a response's JSON body."""
    return {"description": text, "content": {"application/json": {"schema": schema}}}
