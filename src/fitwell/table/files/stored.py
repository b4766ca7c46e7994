"""Formats that store their own column types: Parquet, Arrow, SAS, Stata and SPSS."""

from io import BytesIO

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.words import exact
from fitwell.table.files.containers import Content, decoding
from fitwell.table.files.limits import require_width

_READERS = {"SAS": "read_sas7bdat", "SAS transport": "read_xport", "Stata": "read_dta", "SPSS": "read_sav"}


def read_stored(content: Content, encoding: str | None) -> pl.DataFrame:
    with decoding(content.format):
        if content.format == "Parquet":
            scan = pl.scan_parquet(content.source, glob=False, hive_partitioning=False)
            require_width(len(scan.collect_schema()))
            return scan.collect()
        if content.format == "Arrow":
            return pl.read_ipc(content.read())
        return _read_statistical(content, encoding)


def _read_statistical(content: Content, encoding: str | None) -> pl.DataFrame:
    try:
        import pyreadstat
    except ImportError as error:
        raise FitwellError(f"To read {content.format} files, run `pip install 'fitwell[stats-files]'`.") from error
    reader = getattr(pyreadstat, _READERS[content.format])
    frame, about = reader(BytesIO(content.read()), encoding=encoding, output_format="polars")
    # These packages write missing text as an empty string.
    frame = frame.fill_nan(None).with_columns(pl.col(pl.String).replace("", None))
    labelled = [_labelled(frame[name], labels) for name, labels in about.variable_value_labels.items()]
    return pl.DataFrame(frame.with_columns(labelled))


def _labelled(codes: pl.Series, labels: dict[float | str, str]) -> pl.Series:
    """A column whose every value has a label is a factor, in the order of its codes. Any other is left as it is."""
    used = codes.drop_nulls().unique().sort().to_list()
    if not used or not all(code in labels for code in used):
        return codes
    levels = [labels[code] for code in used]
    if len(set(levels)) < len(levels):
        levels = [f"{labels[code]} ({code if isinstance(code, str) else exact(code)})" for code in used]
    return codes.replace_strict(used, levels, return_dtype=pl.Enum(levels))
