"""Formats that store their own column types: Parquet, Arrow, SAS, Stata and SPSS."""

import re
from collections.abc import Mapping
from io import BytesIO

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.words import exact
from fitwell.table.reading.containers import Content, decoding
from fitwell.table.reading.hints import Notation
from fitwell.table.reading.limits import require_width
from fitwell.table.reading.times import as_durations

Labels = dict[str, str]  # a column's value labels, by code

# Pyreadstat's function for each format.
_READERS = {"SAS": "read_sas7bdat", "SAS transport": "read_xport", "Stata": "read_dta", "SPSS": "read_sav"}
_ELAPSED = re.compile(r"D?TIME[\d.]*")  # the formats of SAS and SPSS whose seconds may run past a day


def read_stored(content: Content, encoding: str | None) -> tuple[pl.DataFrame, dict[str, Labels]]:
    """The table, and the value labels of those columns that have any. Such columns hold their codes."""
    with decoding(content.format):
        if content.format == "Parquet":
            scan = pl.scan_parquet(content.source, glob=False, hive_partitioning=False)
            require_width(len(scan.collect_schema()))
            return scan.collect(), {}
        if content.format == "Arrow":
            return pl.read_ipc(content.read()), {}
        return _read_statistical(content, encoding)


def _read_statistical(content: Content, encoding: str | None) -> tuple[pl.DataFrame, dict[str, Labels]]:
    try:
        import pyreadstat
    except ImportError as error:
        raise FitwellError(f"To read {content.format} files, run `pip install 'fitwell[stats-files]'`.") from error
    reader = getattr(pyreadstat, _READERS[content.format])
    raw = content.read()
    frame, about = reader(BytesIO(raw), encoding=encoding, output_format="polars")
    formats = about.original_variable_types
    if elapsed := [name for name in frame.columns if _ELAPSED.fullmatch(formats[name] or "")]:
        # pyreadstat drops the whole days of these.
        seconds, _ = reader(
            BytesIO(raw), encoding=encoding, output_format="polars", usecols=elapsed, disable_datetime_conversion=True
        )
        long = [column for column in seconds.fill_nan(None) if not column.is_between(0, 86_400, "left").all()]
        frame = frame.with_columns(as_durations(column, 1_000_000) for column in long)
    # Stata's usual type has 32 bits, and pyreadstat gives its 0.7 as 0.699999988.
    narrow = [name for name, stored in about.readstat_variable_types.items() if stored == "float"]
    frame = frame.cast({name: pl.Float32 for name in narrow if frame[name].dtype == pl.Float64})
    # These packages write missing text as an empty string.
    frame = frame.fill_nan(None).with_columns(pl.col(pl.String).replace("", None))
    labels = {
        name: {_written(code): label for code, label in by_code.items()}
        for name, by_code in about.variable_value_labels.items()
    }
    return frame, labels


def as_factor(codes: pl.Series, labels: Labels) -> tuple[pl.Series, Labels]:
    """A column whose every value has a label is a factor, in the order of its codes. Any other is left as it is.

    The second result has the label of each code in use, which is its level in a factor.
    """
    used = codes.drop_nulls().unique().sort()
    levels = {code: labels[code] for code in map(_written, used) if code in labels}
    if not levels or len(levels) < len(used):
        return codes, levels
    if len(set(levels.values())) < len(levels):
        levels = {code: f"{label} ({code})" for code, label in levels.items()}
    names = list(levels.values())
    return codes.replace_strict(used, names, return_dtype=pl.Enum(names)), levels


def as_levels(codes: pl.Series, labels: Mapping[str, str], trained: Notation) -> pl.Series:
    """Each code as training knew it, whatever other codes the file has: by its label or, failing that, by itself."""
    known = set(trained.levels)

    def level(code: str) -> str:
        label = labels.get(code, code)
        return next((name for name in (label, f"{label} ({code})", code) if name in known), label)

    used = codes.drop_nulls().unique()
    return codes.replace_strict(used, [level(_written(code)) for code in used], default=None, return_dtype=pl.String)


def _written(code: object) -> str:
    return exact(code) if isinstance(code, int | float) else str(code)
