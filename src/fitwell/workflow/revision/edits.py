"""Edits as plain data, and their TOML."""

import tomllib
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, ValidationError

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.words import exact, listed

MAX_EDITS = 500  # of one draft; a rate review has a few dozen

_MAX_MARKS = 500  # bands or points, as for the readable model's own `bands`
_MAX_REASON = 2000  # letters, which is a page


def _label(value: object) -> object:
    """Lines and levels are named as the tables show them, but may be given as numbers, dates or a cell's tuple."""
    if isinstance(value, tuple):
        return "; ".join(str(_label(part)) for part in value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    return exact(value) if isinstance(value, int | float) else value


def _listed(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, range) else value


Label = Annotated[str, BeforeValidator(_label)]
Marks = Annotated[list[FiniteFloat | date], BeforeValidator(_listed), Field(max_length=_MAX_MARKS)]


class Edit(BaseModel):
    """The changes to one `table`, which are made in the order of these fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    table: str
    part: Literal["frequency", "severity"] | None = None
    add: bool = False
    bands: Marks | dict[str, Marks] | None = None
    points: Marks | dict[str, Marks] | None = None
    groups: list[list[Label]] | None = None
    merge: list[list[Label]] | None = None
    split: list[Label] | None = None
    monotone: Literal["increasing", "decreasing", "none"] | None = None
    smooth: Annotated[float, Field(gt=0, lt=1)] | None = None
    straight: bool = False
    base: Label | None = None
    set: dict[Label, FiniteFloat] | None = None
    round: Annotated[int, Field(ge=-12, le=12)] | None = None
    freeze: bool = False
    drop: bool = False
    reason: Annotated[str, Field(min_length=1, max_length=_MAX_REASON)]

    @property
    def changes(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True, exclude={"table", "part", "reason"})

    @property
    def described(self) -> str:
        """What was changed, in words."""
        return "; ".join(_described(name, value) for name, value in self.changes.items())


def _described(name: str, value: Any) -> str:
    def marks(values: Sequence[object]) -> str:
        return ", ".join(str(_label(mark)) for mark in values)

    match name:
        case "bands" | "points" if isinstance(value, dict):
            return "; ".join(f"{name} of {side} at {marks(own)}" for side, own in value.items())
        case "bands" | "points":
            return f"{name} at {marks(value)}"
        case "groups" | "merge":
            return f"{'grouped' if name == 'groups' else 'merged'} " + ", ".join(f"[{marks(own)}]" for own in value)
        case "split":
            return f"split off {marks(value)}"
        case "monotone":
            return "free to turn" if value == "none" else f"made {value}"
        case "smooth":
            return f"smoothed by {value:.0%}"
        case "base":
            return f"based on {value}"
        case "set":
            return "set " + ", ".join(f"{line} to {exact(own)}" for line, own in value.items())
        case "round":
            return f"rounded to {exact(10.0**-value)}"
    return {"add": "added", "straight": "made straight", "freeze": "frozen", "drop": "dropped"}[name]


def edit_of(given: Mapping[str, Any], where: str = "An edit") -> Edit:
    try:
        edit = Edit.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0]) if fault["loc"] else "edit"
        if fault["type"] == "extra_forbidden":
            raise FitwellError(f"{where} has no option `{name}`. {suggestion(name, Edit.model_fields)}") from None
        if name == "reason" and fault["type"] in ("missing", "string_too_short"):
            raise FitwellError(f"{where} needs a `reason`, which goes on the record.") from None
        if fault["type"] == "missing":
            raise FitwellError(f"{where} needs a `{name}`.") from None
        raise FitwellError(f"{where} cannot have that `{name}`. {fault['msg']}.") from None
    if not edit.changes:
        kinds = [name for name in Edit.model_fields if name not in ("table", "part", "reason")]
        raise FitwellError(f"{where} changes nothing. Give one of {listed(kinds, len(kinds))}.")
    if edit.drop and len(edit.changes) > 1:
        raise FitwellError(f"{where} cannot both drop `{edit.table}` and change it.")
    if sum(name in edit.changes for name in ("groups", "merge", "split")) > 1:
        raise FitwellError(f"{where} can have only one of `groups`, `merge` and `split`.")
    return edit


def as_toml(edits: Sequence[Edit]) -> str:
    return "\n".join(f"[[edit]]\n{_body(edit)}" for edit in edits)


def _body(edit: Edit) -> str:
    """A table within an edit is written under the edit's own name."""
    text = tomli_w.dumps({"edit": edit.model_dump(exclude_defaults=True)})
    return text.removeprefix("[edit]\n")


def read_edits(path: Path) -> list[Edit]:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FitwellError(f"The edits `{path}` cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise FitwellError(f"The edits `{path}` are not valid TOML in UTF-8: {error}.") from None
    given = content.pop("edit", [])
    if content or not isinstance(given, list):
        raise FitwellError(f"In `{path}`, each edit must stand under its own line `[[edit]]`.")
    if len(given) > MAX_EDITS:
        raise FitwellError(f"`{path}` has {len(given):,} edits, and the most is {MAX_EDITS}.")
    return [edit_of(one, f"Edit {number} in `{path}`") for number, one in enumerate(given, 1)]
