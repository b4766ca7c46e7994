"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fitwell.core.errors import FitwellError
from fitwell.core.outputs import protect, require_replaceable


def _column(text: str) -> Any:
    return Option(help=text, metavar="COLUMN")


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, Parquet, Excel, SAS, Stata or SPSS file, or a folder or quoted pattern of CSV or Parquet files.",
    ),
]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="The memory to plan for, by default 4GB. Larger tables are streamed.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")]
StudyFolder = Annotated[Path, Argument(metavar="DIR", help="A study folder.")]
ModelName = Annotated[
    str | None, Option("--model", metavar="NAME", help="A model of the study; by default the chosen.")
]
RunNumber = Annotated[int | None, Option("--run", metavar="N", help="An earlier run; by default the latest.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Family = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="gaussian, binomial, quasibinomial, multinomial, ordinal, poisson, quasipoisson, negative_binomial, "
        "gamma, inverse_gaussian or tweedie.",
    ),
]
Link = Annotated[str | None, Option(metavar="NAME", help="The link, if not the family's usual one.")]
Positive = Annotated[str | None, Option(metavar="CLASS", help="The class that is the event.")]
Event = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Says whether the target, a duration, ended in the event or was censored."),
]
Horizon = Annotated[float | None, Option(metavar="TIME", help="Predict the chance of the event by this time.")]
Exposure = Annotated[str | None, _column("What multiplies the mean, such as years insured.")]
Offset = Annotated[str | None, _column("What is added to the linear predictor.")]
Weights = Annotated[str | None, _column("Prior weights: precisions, or the trials of a proportion.")]
Group = Annotated[str | None, _column("Rows of one group stay on one side of every split.")]
Time = Annotated[str | None, _column("Models are tested on rows later than those that train them.")]
Target = Annotated[str | None, _column("What a study predicts.")]
Drop = Annotated[list[str] | None, _column("Leave a column out. Repeat it, or use commas.")]
Keep = Annotated[list[str] | None, _column("Keep a column whatever the audit says.")]
Categorical = Annotated[list[str] | None, _column("A column whose numbers are codes, to be used as levels.")]
Protected = Annotated[list[str] | None, _column("A trait that a study keeps out, and reports by.")]
Losses = Annotated[str | None, Option(metavar="FILE", help="A file with a row for each claim, and its amount.")]
Key = Annotated[list[str] | None, _column("What matches the losses to their policies. Repeat it, or use commas.")]
TestSize = Annotated[float | None, Option(help="The share of rows that a study seals; by default 0.2.")]
Seed = Annotated[int | None, Option(help="Seeds every split and sample; by default 0.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="A study's options; flags override.")]

# The help for the options of reading, which every command that reads a table takes.
_READING = {
    "sheet": "The workbook's sheet, by name or number.",
    "separator": "The character between fields, or tab or space.",
    "encoding": "The file's encoding, such as cp1252.",
    "decimal": "The decimal mark: . or ,",
    "dates": "day-first or month-first.",
    "header_line": "The line that names the columns; 0 for none.",
    "missing": "Words that mean missing, such as NA,?",
    "ragged": "pad or skip rows with the wrong number of fields.",
    "extra_rows": "keep or drop rows that look like totals or units.",
    "text": "Columns to read as text, whatever they look like.",
}
_TYPES: dict[str, type] = {"header_line": int}  # those of them that are not text


def require_other_file(out: Path, source: str, is_model: bool = False) -> None:
    """Refuse, before the work is done, an output that would be refused after it."""
    from fitwell.table.reading.listing import several_files

    protect(source)
    with suppress(FitwellError):  # the reader says so if there is nothing to read
        several_files(source)  # which protects them
    require_replaceable(out, is_model)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `ReadOptions`, which reach it as the dictionary `reading`."""

    @wraps(command)
    def gathered(**values: Any) -> None:
        reading = {name: value for name in _READING if (value := values.pop(name)) is not None}
        command(**values, reading=reading)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"]
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[_TYPES.get(name, str) | None, Option(help=f"Reading: {text}")],
        )
        for name, text in _READING.items()
    ]
    gathered.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return gathered
