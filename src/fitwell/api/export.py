"""Taking a model to a database, a spreadsheet or another runtime."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitwell.api.given import loaded
from fitwell.api.saved import Study, StudyModel
from fitwell.core.errors import FitwellError, FitwellWarning
from fitwell.core.outputs import write_text, written_whole
from fitwell.fitted.model import Model
from fitwell.fitted.rating import Rating
from fitwell.fitted.survival import over_follow_up
from fitwell.table.source import where
from fitwell.workflow.folder import Folder
from fitwell.workflow.verdict import percent

if TYPE_CHECKING:
    from fitwell.deploy.rate_tables.files import RateTables


def to_sql(
    model: Any,
    path: str | Path | None = None,
    *,
    dialect: str = "duckdb",
    table: str = "data",
    columns: Sequence[str] | None = None,
) -> str:
    """One SELECT that gives the columns of a table, and then the model's `prediction`.

    Parameters
    ----------
    model
        A study or its folder, a model or its file, or a fitted estimator.
    path
        A file to write the query to as well.
    dialect
        duckdb, postgres, sqlite, spark, snowflake, bigquery or tsql (SQL Server).
    table
        The table or view to score, as name or schema.name.
    columns
        The table's columns to keep in the result; by default all. One called `prediction` becomes `prediction_input`
        if it is listed, or in DuckDB. Otherwise the result may have that name twice, with the model's last.

    Returns
    -------
    str
        The query.

    Notes
    -----
    Besides their own types, numbers may be plain numerals as text, and dates ISO text. A boolean may be a word such as
    "yes" or "t", and a value with a label its code or its label. A duration may be days, or text such as
    "2 days 03:00:00", and a time of day hours, or text such as "07:30". A negative exposure gives NULL.

    A time zone's offsets from 1900 to 2099 are written into the query, so export again if its rules change. No function
    raises an error at any argument, but a product past 1e308 can.

    - DuckDB renames the second of `x` and `X` as it loads a file, so drop the one that the model does not know.
    - PostgreSQL cuts names at 63 bytes. It, SQLite and SQL Server hold 1,600, 2,000 and 4,096 values at once.
    - SQLite needs dates as ISO text.
    - Spark reads a TIMESTAMP by the session's clock if training had no time zone.
    - Snowflake stores unquoted names in capitals, so score a view that spells them as in training.
    - BigQuery takes a query of 1,048,576 characters, and a duration as text only in the form "51:00:00".
    - SQL Server takes 65,535 names and constants. It has no infinity, so the log of 0 counts as missing, and it takes a
      REAL of over six digits at its exact value. There and in Snowflake, a duration as text must be under a day.

    Examples
    --------
    >>> fw.to_sql(model, dialect="postgres", table="quotes")
    """
    from fitwell.deploy.sql.query import select
    from fitwell.deploy.sql.sizes import QueryTooLargeError

    frozen = loaded(model)
    write = partial(select, dialect=dialect, table=table, columns=[columns] if isinstance(columns, str) else columns)
    try:
        query = write(frozen)
    except QueryTooLargeError as error:
        if isinstance(frozen, StudyModel) and (offer := _best_that_fits(frozen, write)):
            raise FitwellError(f"{error.reason} {offer}") from None
        raise
    if path is not None:
        write_text(path, query)
    return query


def _best_that_fits(model: StudyModel, write: Callable[[Model], str]) -> str:
    """Offers the most accurate of the study's smaller models whose query can be written."""
    from fitwell.deploy.sql.sizes import MANY_BRANCHES, QueryTooLargeError

    own = model.record.model(model.name)
    for other in sorted(model.record.compared, key=lambda other: other.cv_loss):
        if own.task is None and other.parameters < min(own.parameters, MANY_BRANCHES):
            with suppress(QueryTooLargeError), warnings.catch_warnings(action="ignore", category=FitwellWarning):
                write(model.folder.model(model.record, other.name))
                return (
                    f"The study's most accurate model that fits is `{other.name}`, with a cross-validated skill of "
                    f"{percent(other.cv.skill.value)} against {percent(own.cv.skill.value)}. Export it with "
                    f"--model {other.name}, or score with `fitwell predict`."
                )
    return ""


def to_onnx(model: Any, path: str | Path | None = None) -> bytes:
    """A model with its preparation as ONNX, which gives the predictions of `predict` in onnxruntime.

    It has an input for each of the model's columns, with a value for each row: strings for text, and otherwise doubles,
    with dates as days from 1970. Empty text and NaN are missing. Its first output is `prediction`.

    Parameters
    ----------
    model
        A study or its folder, a model or its file, or a fitted estimator.
    path
        A file to write it to as well.

    Returns
    -------
    bytes
        The content of the file.

    Notes
    -----
    A boolean is 1 or 0, a value with a label its code, a duration days, and a time of day hours. A date is by the clock
    of training's time zone, with its time as a fraction. Each input's `doc_string` says what it holds. A column with
    an output's name gains `_input`, and a model that reads no column has the input `rows`, of any numbers. A row that
    cannot be scored gets NaN or empty text, as does a mean that is too large for a double.

    onnxruntime turns None into the text "None", so fill missing text with "" first. Convert a 4-byte float through its
    text, since a cast makes 0.7 into 0.69999999, which may lie in another band.

    The file uses the operator sets ai.onnx 21 and ai.onnx.ml 5, in double precision, and holds at most 2 GB. It is
    tested in onnxruntime 1.32 on the CPU. Score some ten thousand rows a call, since each step is held for them all.

    Examples
    --------
    >>> session = onnxruntime.InferenceSession(fw.to_onnx(model))
    >>> session.run(["prediction"], {"age": np.array([41.0]), "region": np.array(["north"])})
    """
    from fitwell.deploy.onnx.export import serialised

    content = serialised(loaded(model))
    if path is not None:
        with written_whole(Path(path)) as file:
            file.write(content)
    return content


def to_xlsx(model: Any, path: str | Path, data: Any = None) -> None:
    """Write a linear model's rating tables, and a calculator whose formulas price a row from them.

    Parameters
    ----------
    model
        A study or its folder, a model or its file, or a fitted estimator.
    path
        The workbook to write.
    data
        The training rows, which give the tables their exposure, observed rates and intervals. A study's models have
        these already.

    Notes
    -----
    Rating tables can only approach a smooth curve, so with one the calculator reads the sheet Coefficients instead. The
    tables of a model of log(y) or sqrt(y) are on that scale, and the calculator also gives the mean of y.

    An empty input is missing, and text that is not in a drop-down is an unseen level. Type a duration in days, and a
    time by the clock of the zone that its note names. A spreadsheet keeps about 15 digits, has no dates before 1900,
    and has no infinity, so the log of 0 counts as missing.

    The first 200 tables get a chart if they have one or two variables, at most 60 points across and at most 8 series. A
    model whose tables need more than a sheet's 1,048,576 rows is refused, as is a GLM's table of over 200,000 cells.

    Examples
    --------
    >>> fw.to_xlsx(model, "tariff.xlsx", data=policies)
    """
    from fitwell.deploy.excel.workbook import write_workbook

    frozen = loaded(model)
    rating = _rating(frozen, data)
    with written_whole(Path(path)) as file:
        write_workbook(frozen, rating, file)


def to_csv(
    model: Any, path: str | Path | None = None, data: Any = None, *, tolerance: float | None = None
) -> "RateTables":
    """A linear model as plain tables for a rating engine, with its curves in bands, and with test quotes.

    Parameters
    ----------
    model
        A study or its folder, a model or its file, or a fitted estimator.
    path
        A folder to write the files into: a new one, or an earlier export's, whose tables are replaced.
    data
        The training rows of a model that is neither a study's nor a readable one.
    tolerance
        The largest error in each table, as a share. By default a curve of whole numbers has none, and any other 0.005.
        For effects that add, it is a share of the widest table's range.

    Returns
    -------
    RateTables
        With the frames `base`, `index` and `quotes`, the `tables` by name, and `files()`.

    Notes
    -----
    A table that would need over 100,000 lines to be exact is put in bands, and one of over 2,000,000 is refused. A
    place has a line for each postcode, and bands of longitude and latitude for all others. A spline's table is level
    outside the training range, where the model's curve goes on, and a spline that interacts is refused. Text that
    begins as a spreadsheet's formula does gets an apostrophe before it, with a warning.

    Examples
    --------
    >>> fw.to_csv("motor", "rates").tables["age"]
    """
    from fitwell.deploy.rate_tables.files import rate_tables

    frozen = loaded(model)
    tables = rate_tables(frozen, _rating(frozen, data), tolerance)
    if path is not None:
        tables.write(Path(path))
    return tables


def to_docx(study: str | PathLike[str] | Study, path: str | Path, *, run: int | None = None) -> None:
    """Write a study's model document: a Word file for a person to complete and sign. It needs no data.

    Parameters
    ----------
    study
        A study, or its folder. The document is of its chosen model.
    path
        The file to write.
    run
        The number of a run; by default the latest.

    Examples
    --------
    >>> fw.to_docx("motor", "motor.docx")
    """
    from fitwell.report.document.contents import model_document
    from fitwell.workflow.assessment import SavedRun

    if isinstance(study, Study):
        return to_docx(study.path, path, run=study.record.run if run is None else run)
    if not isinstance(study, str | PathLike) or Path(study).is_file():
        raise FitwellError("A model document needs a study, which a model alone is not. Name the study's folder.")
    folder = Folder(Path(study))
    saved = SavedRun.open(folder, run)
    before = SavedRun.open(folder, saved.record.run - 1) if saved.record.run > 1 else None
    with written_whole(Path(path)) as file:
        file.write(model_document(saved, before))
    return None


def _rating(model: Model, data: Any) -> Rating | None:
    from fitwell.deploy.excel.workbook import require_linear
    from fitwell.fitted.tabulation import rating_tables

    require_linear(model)
    if data is None:
        return model.rating
    judged = over_follow_up(model)
    return rating_tables(judged, where(judged.rows(data, outcomes=True), judged.scorable))
