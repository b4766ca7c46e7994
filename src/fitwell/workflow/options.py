"""A study's options, from Python, the command line or a TOML file."""

import tomllib
from contextlib import suppress
from math import inf
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fitwell.core.errors import FitwellError, suggestion
from fitwell.design.preparation import Preparation
from fitwell.table.reading.read import ReadOptions
from fitwell.table.splits.seal import Seal

Effort = Literal["quick", "normal", "thorough"]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]

# Options that change which rows are sealed.
_DECIDE_THE_SEAL = {"target", "event", "test_size", "seed", "group", "time"}


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _split_classes(value: object) -> object:
    return list(map(str, value)) if isinstance(value, list | tuple) else _split(value)


def _cap(value: Any) -> object:
    with suppress(TypeError, ValueError):
        if value in (None, "auto") or (not isinstance(value, bool) and 0 < (value := float(value)) < inf):
            return value
    raise FitwellError(f"The cap must be a positive amount, such as 50000, or `auto`, not {value!r}.")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class About(_Strict):
    """What only a person can say. `minimum_skill` is the least share of the baseline's loss worth removing."""

    title: str = ""
    purpose: str = ""
    minimum_skill: Annotated[float, Field(gt=0, lt=1)] | None = None
    origin: str = ""
    terms_of_use: str = ""
    sampling_bias: str = ""
    measurement_bias: str = ""


class ColumnNote(_Strict):
    """How a report names a column, when its value becomes `known`, and the `kind` that the models take it for."""

    label: str = ""
    unit: str = ""
    known: str = ""
    kind: Literal["categorical", "text", "number"] | None = None


class Options(_Strict):
    target: str
    family: str | None = None
    link: str | None = None
    power: float | None = None
    order: Annotated[Names, BeforeValidator(_split_classes)] = ()
    positive: str | bool | int | float | None = None
    event: str | None = None
    horizon: float | None = None
    exposure: str | None = None
    offset: str | None = None
    weights: str | None = None
    group: str | None = None
    time: str | None = None
    drop: Names = ()
    keep: Names = ()
    categorical: Names = ()
    location: Annotated[Names | None, BeforeValidator(_split)] = None
    protected: Names = ()
    control: Names = ()
    current: str | None = None
    claims: str | None = None
    key: Names = ()
    cap: Annotated[float | Literal["auto"] | None, BeforeValidator(_cap)] = None
    goal: Literal["auto", "explain", "predict"] = "auto"
    metric: str | None = None
    effort: Effort = "normal"
    test_size: Annotated[float, Field(ge=0, le=0.9)] = 0.2
    balance: Literal["none", "oversample", "undersample"] = "none"
    cutoff: str | float | None = None
    seed: Annotated[int, Field(ge=0, lt=2**30)] = 0
    final: bool = False
    save_predictions: bool = False
    reading: ReadOptions = ReadOptions()
    preparation: Preparation = Preparation()
    readable: dict[str, Any] = {}
    severity: dict[str, Any] = {}
    losses_reading: ReadOptions | None = None
    about: About = About()
    columns: dict[str, ColumnNote] = {}
    seal: Seal | None = None  # written by a run that was handed its seal, so that a replay seals the same rows

    def toml(self) -> str:
        """The options that decide the models, for `--config`. A replay does not open the test rows unasked."""
        chosen = self.model_dump(mode="json", exclude_defaults=True, exclude_none=True, exclude={"final"})
        return tomli_w.dumps(chosen | self.model_dump(include={"goal", "effort", "test_size", "seed"}))


def named_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a function's arguments that are options of a study or of reading."""
    known = Options.model_fields.keys() | ReadOptions.__dataclass_fields__.keys()
    return {name: value for name, value in arguments.items() if name in known}


def read_options(given: dict[str, Any], config: str | Path | None = None, needs_target: bool = True) -> Options:
    """Options that are given, and not None, override those of the config file."""
    values = _read_config(Path(config)) if config else {}
    if not needs_target:
        values.setdefault("target", "")
    given = {name: value for name, value in given.items() if value is not None}
    if any(given[name] != values.get(name) for name in _DECIDE_THE_SEAL & given.keys()):
        values.pop("seal", None)
    reading = {name: given.pop(name) for name in ReadOptions.__dataclass_fields__ if name in given}
    if reading:
        given["reading"] = dict(values.get("reading", {})) | reading
    try:
        return Options(**(values | given))
    except ValidationError as error:
        fault = error.errors()[0]
        *above, name = map(str, fault["loc"])
        if isinstance(cause := fault.get("ctx", {}).get("error"), FitwellError):
            raise cause from None
        if fault["type"] == "missing":
            raise FitwellError("There is no target. Name the column to predict with --target.") from None
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise FitwellError(f"There is no option `{name}`. {suggestion(name, _known(above))}") from None
        where = ".".join([*above, name])
        raise FitwellError(f"The option `{where}` cannot be {fault['input']!r}. {fault['msg']}.") from None


def _known(above: list[str]) -> list[str]:
    section: Any = Options.model_fields[above[0]].annotation if above else Options
    section = next((one for one in get_args(section)[::-1] if one is not NoneType), section)
    return list(getattr(section, "model_fields", None) or getattr(section, "__dataclass_fields__", {}))


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FitwellError(f"The config file `{path}` cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise FitwellError(f"The config file `{path}` is not valid TOML in UTF-8: {error}.") from None
    return {name.replace("-", "_"): value for name, value in values.items()}
