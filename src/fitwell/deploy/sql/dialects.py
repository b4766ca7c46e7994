"""How the engines differ. In each template, `{x}` is a column or a name, so it may be repeated."""

from dataclasses import dataclass
from math import isinf, isnan
from typing import Literal

from fitwell.core.errors import FitwellError, require_choice

try:
    from sqlglot import exp
except ImportError:
    raise FitwellError("Writing SQL needs sqlglot. Install it with: pip install 'fitwell[sql]'") from None

_NUMERAL = "^ *[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity) *$"


@dataclass(frozen=True)
class Dialect:
    """`number`, `days` and `text` read a column of any likely type. `not_nan` turns NaN into NULL, and `infinity` is
    NULL where the engine has none. `from_yes_no` reads a column that the engine has turned from words into booleans.

    `layout` is how named steps are kept out of the result: dropped from a chain of common table expressions, joined
    laterally, or nested in a subquery. `widest` is the most values that can be held at once.
    """

    name: str
    title: str
    double: str
    number: str
    days: str
    text: str
    layout: Literal["chain", "lateral", "nested"]
    infinity: str
    not_nan: str = "{x}"
    literal: str = "{x}"
    from_yes_no: str | None = None
    log: str = "LN"
    substring: str = "SUBSTR"
    join: str = ""
    fence: str = ""
    drop: str = "EXCEPT"
    text_end: str = ""
    widest: int = 10_000
    advice: str = ""

    def value(self, number: float | None) -> str:
        """A double. Without an exponent, most engines would read a decimal."""
        if number is None or isnan(number):
            return f"CAST(NULL AS {self.double})"
        if isinf(number):
            return self.infinity if number > 0 else f"(-{self.infinity})"
        digits = repr(float(number))
        written = self.literal.format(x=digits if "e" in digits else f"{digits.removesuffix('.0')}e0")
        return f"({written})" if digits[0] == "-" else written

    def string(self, text: str) -> str:
        _require_writable(text)
        written = (exp.National(this=text) if self.name == "tsql" else exp.Literal.string(text)).sql(self.name)
        # Spark replaces ${...} even inside a string.
        return written.replace("$", r"\u0024") if self.name == "spark" else written

    def identifier(self, name: str) -> str:
        _require_writable(name)
        return exp.to_identifier(name, quoted=True).sql(self.name)


def _require_writable(text: str) -> None:
    if "\0" in text:
        raise FitwellError(f"{text!r} holds a null character, which SQL cannot. Remove it, and fit again.")


DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        "DuckDB",
        "DOUBLE",
        number="NULLIF(TRY_CAST({x} AS DOUBLE), CAST('nan' AS DOUBLE))",
        days="(epoch_us(TRY_CAST({x} AS TIMESTAMP)) / 86400e6)",
        text="(CASE WHEN typeof({x}) IN ('DOUBLE', 'FLOAT') OR typeof({x}) LIKE 'DECIMAL%' "
        "THEN NULLIF(regexp_replace(CAST({x} AS VARCHAR), '[.]0$', ''), 'nan') "
        "ELSE CAST({x} AS VARCHAR) END COLLATE C)",
        from_yes_no="CASE WHEN typeof({x}) <> 'BOOLEAN' THEN {text} "
        "WHEN TRY_CAST({x} AS BOOLEAN) THEN {yes} WHEN {x} IS NOT NULL THEN {no} END",
        layout="chain",
        infinity="CAST('inf' AS DOUBLE)",
        not_nan="NULLIF({x}, CAST('nan' AS DOUBLE))",
        drop="EXCLUDE",
    ),
    "postgres": Dialect(
        "postgres",
        "PostgreSQL",
        "float8",
        # Through text, since a cast from boolean would be refused even in a branch that is never taken.
        number="CASE WHEN pg_typeof({x}) = 'boolean'::regtype THEN ({x}::text = 'true')::int::float8 "
        "WHEN pg_typeof({x}) = 'real'::regtype THEN NULLIF({x}::text::real, 'NaN')::float8 "
        "WHEN {x}::text ~* '" + _NUMERAL + "' THEN {x}::text::float8 END",
        days="((EXTRACT(EPOCH FROM {x}::timestamp) * 1000000)::float8 / 86400e6::float8)",
        text='({x}::text COLLATE "C")',
        layout="lateral",
        infinity="'Infinity'::float8",
        not_nan="NULLIF({x}, 'NaN'::float8)",
        literal="{x}::float8",
        join="CROSS JOIN LATERAL",
        fence=" OFFSET 0",
        widest=1_600,
        advice="Run SET jit = off first: compiling a large model takes far longer than running it.",
    ),
    "sqlite": Dialect(
        "sqlite",
        "SQLite",
        "REAL",
        # Text that is no number, such as an imported blank, would be cast to 0.
        number="CASE WHEN CAST({x} AS NUMERIC) = {x} THEN CAST({x} AS REAL) "
        "WHEN LOWER({x}) = 'true' THEN 1e0 WHEN LOWER({x}) = 'false' THEN 0e0 END",
        days="(ROUND((julianday({x}) - 2440587.5e0) * 86400e3) / 86400e3)",
        text="(CAST(CASE WHEN typeof({x}) = 'real' AND {x} = CAST({x} AS INTEGER) THEN CAST({x} AS INTEGER) "
        "ELSE {x} END AS TEXT) COLLATE BINARY)",
        layout="nested",
        infinity="9e999",
        fence=" LIMIT -1 OFFSET 0",
        widest=2_000,
    ),
    "spark": Dialect(
        "spark",
        "Spark SQL",
        "DOUBLE",
        number="NANVL(TRY_CAST({x} AS DOUBLE), NULL)",
        days="(timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', CAST({x} AS TIMESTAMP_NTZ)) / 86400e6)",
        text="(CAST({x} AS STRING) COLLATE UTF8_BINARY)",
        layout="chain",
        infinity="CAST('inf' AS DOUBLE)",
        not_nan="NANVL({x}, NULL)",
    ),
    "snowflake": Dialect(
        "snowflake",
        "Snowflake",
        "DOUBLE",
        number="CASE WHEN TO_VARCHAR({x}) IN ('true', 'false') THEN IFF(TO_VARCHAR({x}) = 'true', 1, 0)::DOUBLE "
        "ELSE NULLIF(TO_DOUBLE(TO_VARIANT({x})), 'NaN'::DOUBLE) END",
        days="(DATE_PART(EPOCH_MICROSECOND, {x}::TIMESTAMP_NTZ)::DOUBLE / 86400e6::DOUBLE)",
        text="COLLATE(TO_VARCHAR({x}), '')",
        layout="chain",
        infinity="'inf'::DOUBLE",
        not_nan="NULLIF({x}, 'NaN'::DOUBLE)",
        literal="'{x}'::DOUBLE",
        drop="EXCLUDE",
    ),
    "bigquery": Dialect(
        "bigquery",
        "BigQuery",
        "FLOAT64",
        number="CASE LOWER(CAST({x} AS STRING)) WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 WHEN 'nan' THEN NULL "
        "ELSE SAFE_CAST(CAST({x} AS STRING) AS FLOAT64) END",
        days="(UNIX_MICROS(CAST({x} AS TIMESTAMP)) / 86400e6)",
        text="COLLATE(CAST({x} AS STRING), '')",
        layout="chain",
        infinity="CAST('inf' AS FLOAT64)",
        not_nan="IF(IS_NAN({x}), NULL, {x})",
    ),
    "tsql": Dialect(
        "tsql",
        "SQL Server",
        "FLOAT",
        number="TRY_CAST({x} AS FLOAT)",
        days="(DATEDIFF_BIG(MICROSECOND, CAST('19700101' AS DATETIME2), CAST({x} AS DATETIME2)) / 86400e6)",
        # Every collation ignores spaces at the end, so a mark follows both the value and the level.
        text="((CAST({x} AS NVARCHAR(3999)) + N'|') COLLATE Latin1_General_100_BIN2)",
        text_end="|",
        layout="lateral",
        infinity="CAST(NULL AS FLOAT)",
        log="LOG",
        substring="SUBSTRING",
        join="CROSS APPLY",
        widest=4_096,
    ),
}
_ALSO = {"postgresql": "postgres", "sqlserver": "tsql", "mssql": "tsql"}


def dialect_named(name: str) -> Dialect:
    plain = "".join(filter(str.isalnum, str(name).lower()))
    require_choice("dialect", _ALSO.get(plain, plain), DIALECTS)
    return DIALECTS[_ALSO.get(plain, plain)]
