"""The files that a rating engine is given, and writing them into a folder."""

import re
import textwrap
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, warn
from fitwell.core.outputs import written_whole
from fitwell.core.words import counted, figure
from fitwell.deploy.rate_tables.quotes import quotes_of
from fitwell.deploy.rate_tables.readme import readme, table_note
from fitwell.deploy.rate_tables.sources import sources_of
from fitwell.deploy.rate_tables.tables import flat_table
from fitwell.fitted.model import Model
from fitwell.fitted.plan import measure_of
from fitwell.fitted.rating import Rating

TOLERANCE = 0.005  # of each table: about 100 bands for a curve that triples, and far within its standard errors
MIN_TOLERANCE = 1e-5  # which already takes 50,000 bands for that curve
MAX_STEM = 60  # letters of a file's name, so that its path suits Windows
INDEX = "index.csv"  # lists the tables' files

# What a spreadsheet would run. A number, and a sign alone, are safe.
_FORMULA = r"^'*([=@\t\r]|[-+].)"
_NUMBER = r"^[-+]\d*\.?\d+([eE][-+]?\d+)?$"  # a signed number, which begins like a formula
_DEVICE = re.compile(r"(?i)con|prn|aux|nul|com\d|lpt\d")  # names that no file on Windows can have


@dataclass(frozen=True, eq=False, repr=False)
class RateTables(Result):
    """`base`, the `tables` by name, their `index`, the test `quotes`, and the `readme` that says how to use them."""

    base: pl.DataFrame
    tables: dict[str, pl.DataFrame]
    index: pl.DataFrame
    quotes: pl.DataFrame
    readme: str
    summary: str

    def files(self) -> dict[str, bytes]:
        """The content of each file, by its path in the folder."""
        frames = {"base.csv": self.base, INDEX: self.index, "quotes.csv": self.quotes}
        frames |= dict(zip(self.index["file"], self.tables.values(), strict=True))
        safe = {path: _as_text(frame) for path, frame in frames.items()}
        if any(not safe[path].equals(frame) for path, frame in frames.items()):
            warn(
                "Some names or levels begin as a formula does, with =, +, - or @. The files have an apostrophe before "
                "each, so that a spreadsheet will not run it. Remove that when you load them."
            )
        contents = {path: frame.write_csv(datetime_format="%Y-%m-%d %H:%M:%S") for path, frame in safe.items()}
        return {path: text.encode() for path, text in (contents | {"README.txt": self.readme}).items()}

    def write(self, folder: Path) -> None:
        """No file is replaced until all are written. The tables of an earlier export go, since an engine might load
        them.
        """
        files = {folder / path: content for path, content in self.files().items()}
        earlier = _earlier_tables(folder)
        present = {*filter(Path.exists, files), *folder.glob("tables/*.csv")}
        if foreign := present if earlier is None else present - earlier - files.keys():
            raise FitwellError(f"`{min(foreign)}` is no part of an earlier export. Move it, or name a new folder.")
        try:
            (folder / "tables").mkdir(parents=True, exist_ok=True)
            with ExitStack() as drafts:
                for path, content in files.items():
                    file = drafts.enter_context(written_whole(path))
                    file.write(content)
                    file.flush()
            for path in present - files.keys():
                # On a disk that ignores case, it may be a new file under its old name.
                if not any(map(path.samefile, files)):
                    path.unlink()
        except OSError as error:
            raise FitwellError(f"The tables cannot be written to `{folder}`: {error.strerror}.") from None

    def _view(self) -> View:
        return [self.summary, self.index.drop("note")]


def rate_tables(model: Model, rating: Rating | None = None, tolerance: float | None = None) -> RateTables:
    """With a `tolerance`, even a curve of whole numbers gets bands that are as wide as that allows."""
    if tolerance is not None and not (isinstance(tolerance, Real) and MIN_TOLERANCE <= tolerance < 1):
        raise FitwellError(
            f"The tolerance is a share from {MIN_TOLERANCE:.5f} up to 1, such as 0.01, not {tolerance!r}."
        )
    task = model.task
    is_ratio = measure_of(task) != "effect"
    base, sources = sources_of(model, rating)
    spread = max((float(np.nanmax(one.effects) - np.nanmin(one.effects)) for one in sources), default=0) or 1.0
    share = tolerance or TOLERANCE
    allowed = float(np.log1p(share)) if is_ratio else share * spread
    tables = [flat_table(source, model, allowed, tolerance is None) for source in sources]

    def stated(error: float) -> float:
        return float(np.expm1(error)) if is_ratio else error

    names = [table.source.name for table in tables]
    index = {
        "table": pl.Series(names, dtype=pl.String),
        "file": pl.Series([f"tables/{stem}.csv" for stem in _stems(names)], dtype=pl.String),
        "lines": pl.Series([len(table.lines) for table in tables], dtype=pl.Int64),
        "largest_error": pl.Series([stated(table.error) for table in tables], dtype=pl.Float64),
        "note": pl.Series([table_note(table, model) or None for table in tables], dtype=pl.String),
    }
    error = stated(sum(table.error for table in tables))
    quotes = quotes_of(model, base, tables)
    summary = f"{counted(len(tables), 'table')} of {counted(int(index['lines'].sum()), 'line')}, and "
    summary += f"{counted(len(quotes), 'test quote')}. {_accuracy(error, measure_of(task))}"
    text = "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in readme(model, summary)) + "\n"
    lines = dict(zip(_distinct(names), (table.lines for table in tables), strict=True))
    return RateTables(_base(model, base, error), lines, pl.DataFrame(index), quotes, text, summary)


def _accuracy(error: float, measure: str) -> str:
    if not error:
        return "They give the model's predictions exactly."
    if measure == "effect":
        return f"Curves are in bands, so a sum of effects is off the model's by at most {figure(error, 2)}."
    what = {"relativity": "a prediction is", "hazard ratio": "the hazard is"}.get(measure, "the odds are")
    return f"Curves are in bands, so {what} off the model's by at most {np.ceil(1e4 * error) / 1e4:.2%}."


def _base(model: Model, base: Floats, error: float) -> pl.DataFrame:
    task = model.task
    columns: dict[str, object] = {"class": task.classes} if task.outputs > 1 else {}
    columns["base"] = task.family.mean(base[None] if len(base) > 1 else base).ravel()
    if task.family.is_ordered:
        columns["odds_above"] = np.exp(base - np.r_[task.family.thresholds, np.inf])
        return pl.DataFrame(columns | {"link": task.family.link, "largest_error": error})
    if measure_of(task) == "odds ratio":
        columns["odds"] = np.exp(base)
    if task.survival:
        columns["hazard"] = np.exp(base)
    return pl.DataFrame(columns | {"linear_predictor": base, "link": task.family.link, "largest_error": error})


def _stems(names: Sequence[str]) -> list[str]:
    stems = [re.sub(r"\W+", "_", name.replace(":", "_by_")).strip("_")[:MAX_STEM] or "table" for name in names]
    return _distinct([f"{stem}_table" if _DEVICE.fullmatch(stem) else stem for stem in stems])


def _distinct(names: Sequence[str]) -> list[str]:
    """Even where case is ignored."""
    found: dict[str, str] = {}
    for name in names:
        while name.casefold() in found:
            name += "_"
        found[name.casefold()] = name
    return list(found.values())


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    def marked(texts: pl.Series) -> pl.Series:
        is_formula = texts.str.contains(_FORMULA) & ~texts.str.contains(_NUMBER)
        return ("'" + texts).zip_with(is_formula.fill_null(False), texts)

    columns = (marked(column) if column.dtype == pl.String else column for column in frame)
    return pl.DataFrame(dict(zip(marked(pl.Series(frame.columns)), columns, strict=True)))


def _earlier_tables(folder: Path) -> set[Path] | None:
    """Those that the folder's index lists, or None if it holds no export."""
    with suppress(OSError, pl.exceptions.PolarsError):
        index = pl.read_csv((folder / INDEX).read_bytes(), infer_schema=False, columns=["file", "largest_error"])
        return {folder / path for path in index["file"].drop_nulls()}
    return None
