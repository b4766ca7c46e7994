"""How the engines differ."""

from fitwell.core.errors import require_choice
from fitwell.deploy.sql.dialect import Dialect, ascii_lower

# Text that can be cast to a number; PostgreSQL raises on any other.
_NUMERAL = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9][0-9]?[0-9]?)? *$'"
_INFINITY = "'(?i)^ *[-+]?inf(inity)? *$'"  # likewise, the spellings of infinity
# A time with a zone, which names an instant and not only a reading of the clock.
_ENDS_IN_ZONE = "':[0-9.]+ ?(Z|UTC|[-+][0-9:]+)$'"
# Such as 07:41:09, "12 days" and "-1 days +21:00:00".
_DURATION = "'^(-?[0-9]+ (year|mon|month|day)s?,? ?)*([-+]?[0-9]+:[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?)?$'"

# DuckDB's spelling of each template of `Dialect`; those of the other engines follow.
_DUCKDB = Dialect(
    name="duckdb",
    title="DuckDB",
    double="DOUBLE",
    number="NULLIF(CASE WHEN typeof({x}) = 'FLOAT' THEN TRY_CAST(CAST({x} AS VARCHAR) AS DOUBLE) "
    "ELSE TRY_CAST({x} AS DOUBLE) END, CAST('nan' AS DOUBLE))",
    single="NULLIF(TRY_CAST({x} AS DOUBLE), CAST('nan' AS DOUBLE))",
    text="(CAST({x} AS VARCHAR) COLLATE C)",
    trim="trim({x}, ' ' || chr(9) || chr(10) || chr(13) || chr(160))",
    was_word="CASE WHEN typeof({x}) = 'BOOLEAN' THEN CAST(TRY_CAST({x} AS BOOLEAN) AS DOUBLE) END",
    seconds="CASE WHEN regexp_matches({x}, " + _DURATION + ") "
    "THEN epoch(TRY_CAST(translate({x}, '+,', '') AS INTERVAL)) END",
    ticks="CASE WHEN typeof({x}) = 'BIGINT' AND {x} IS NOT NULL THEN CAST(error({message}) AS DOUBLE) END",
    clock="epoch_us(TRY_CAST({x} AS TIMESTAMP))",
    instant="CASE WHEN regexp_matches(CAST({x} AS VARCHAR), " + _ENDS_IN_ZONE + ") "
    "THEN epoch_us(TRY_CAST({x} AS TIMESTAMPTZ)) END",
    infinity="CAST('inf' AS DOUBLE)",
    not_nan="NULLIF({x}, CAST('nan' AS DOUBLE))",
    layout="chain",
    drop="EXCLUDE",
    search="[{values}][list_position([{keys}], {x})]",
    fold=ascii_lower,
)

# Values go through text, since a cast that a type lacks is refused even in a branch that is never taken.
_POSTGRES = Dialect(
    name="postgres",
    title="PostgreSQL",
    double="float8",
    number="CASE WHEN pg_typeof({x}) = 'money'::regtype THEN {x}::text::money::numeric::float8 "
    "WHEN {x}::text ~ " + _NUMERAL + " THEN CASE "
    "WHEN ABS({x}::text::numeric) BETWEEN 3e-324 AND 1.797e308 THEN {x}::text::float8 "
    "WHEN ABS({x}::text::numeric) < 1 THEN 0 END "
    "WHEN {x}::text ~ " + _INFINITY + " THEN {x}::text::float8 END",
    single="CASE WHEN pg_typeof({x}) = 'real'::regtype THEN NULLIF({x}::text::real, 'NaN')::float8 END",
    text="(CASE WHEN pg_typeof({x}) = 'money'::regtype THEN {x}::text::money::numeric::text ELSE {x}::text END "
    'COLLATE "C")',
    trim="regexp_replace({x}, '^([[:space:]]|\N{NO-BREAK SPACE})+|([[:space:]]|\N{NO-BREAK SPACE})+$', '', 'g')",
    seconds="CASE WHEN {x} <> '' AND {x} ~ " + _DURATION + " THEN EXTRACT(EPOCH FROM {x}::interval)::float8 END",
    clock="CASE WHEN {x}::text ~ '[0-9]' THEN (EXTRACT(EPOCH FROM {x}::timestamp) * 1000000)::float8 END",
    instant="CASE WHEN pg_typeof({x}) = 'timestamptz'::regtype AND {x}::text ~ '[0-9]' "
    "OR {x}::text ~ " + _ENDS_IN_ZONE + " THEN (EXTRACT(EPOCH FROM {x}::timestamptz) * 1000000)::float8 END",
    infinity="'Infinity'::float8",
    not_nan="NULLIF({x}, 'NaN'::float8)",
    raises_on_underflow=True,
    literal="{x}::float8",
    layout="lateral",
    join="CROSS JOIN LATERAL",
    fence=" OFFSET 0",
    search="(ARRAY[{values}])[array_position(ARRAY[{keys}], {x})]",
    interpret="SET jit = off;",
    max_values=1_600,
    naming="names are cut at 63 bytes",
    max_name=63,
    name_encoding="utf-8",
    fold=str,
)

# Microseconds from 1970, whose Julian day is 2440587.5, to the nearest millisecond.
_SQLITE_CLOCK = "ROUND((julianday({x}) - 2440587.5e0) * 86400e3) * 1e3"
# SQLite's templates.
_SQLITE = Dialect(
    name="sqlite",
    title="SQLite",
    double="REAL",
    # Text that is no number, such as an imported blank, would be cast to 0.
    number="CASE WHEN CAST({x} AS NUMERIC) = {x} THEN CAST({x} AS REAL) END",
    text="(CAST({x} AS TEXT) COLLATE BINARY)",
    trim="TRIM({x}, char(32, 9, 10, 13, 160))",
    # A cast reads the number with which some text begins.
    seconds="(SELECT 86400e0 * days + IIF(clock LIKE '-%', -1, 1) * (3600 * ABS(CAST(clock AS REAL)) "
    "+ 60 * CAST(SUBSTR(clock, INSTR(clock, ':') + 1, 2) AS REAL) "
    "+ CAST(SUBSTR(clock, INSTR(clock, ':') + 4) AS REAL)) "
    "FROM (SELECT IIF(INSTR({x}, ' day'), CAST({x} AS REAL), 0) AS days, "
    "IIF(INSTR({x}, ' day'), LTRIM(SUBSTR({x}, INSTR({x}, ' day') + 4), 's, '), {x}) AS clock) "
    "WHERE ({x} GLOB '*[0-9] day*' OR clock GLOB '*[0-9]:[0-5][0-9]*') AND clock NOT GLOB '*[^-+0-9:.]*')",
    clock=_SQLITE_CLOCK,
    instant="CASE WHEN {x} GLOB '*:*[-+Z]*' THEN " + _SQLITE_CLOCK + " END",
    infinity="9e999",
    layout="nested",
    fence=" LIMIT -1 OFFSET 0",
    search="(SELECT column2 FROM (VALUES {pairs}) WHERE column1 = {x})",
    max_values=2_000,
    fold=ascii_lower,
)

# Spark's templates.
_SPARK = Dialect(
    name="spark",
    title="Spark SQL",
    double="DOUBLE",
    # A cast alone would read the codes 1D and 1F as 1.
    number="CASE WHEN CAST({x} AS STRING) NOT RLIKE '(?i)[0-9.][df] *$' "
    "THEN NANVL(TRY_CAST(CAST({x} AS STRING) AS DOUBLE), NULL) END",
    single="CASE WHEN typeof({x}) = 'float' "
    "THEN NANVL(CAST(TRY_CAST(CAST({x} AS STRING) AS FLOAT) AS DOUBLE), NULL) END",
    text="(CAST({x} AS STRING) COLLATE UTF8_BINARY)",
    trim=r"btrim({x}, ' \t\n\r\u00A0')",
    seconds="CASE WHEN {x} LIKE 'INTERVAL%' THEN CAST(CAST(COALESCE(TRY_CAST({x} AS INTERVAL DAY TO SECOND), "
    "TRY_CAST({x} AS INTERVAL DAY) + INTERVAL '0' SECOND) AS DECIMAL(20, 6)) AS DOUBLE) "
    "WHEN {x} RLIKE " + _DURATION + " AND {x} NOT RLIKE '^$|year|mon' "
    "THEN 86400 * COALESCE(CAST(NULLIF(regexp_extract({x}, '(-?[0-9]+) day'), '') AS DOUBLE), 0) "
    "+ IF({x} RLIKE '-[0-9]+:', -1, 1) * (3600 * CAST('0' || regexp_extract({x}, '([0-9]+):') AS DOUBLE) "
    "+ 60 * CAST('0' || regexp_extract({x}, ':([0-9]+)') AS DOUBLE) "
    "+ CAST('0' || regexp_extract({x}, ':[0-9]+:(.+)') AS DOUBLE)) END",
    # Not timestampdiff, which counts in the session's zone, and so loses an hour in summer.
    clock="CAST(CAST(TRY_CAST({x} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01 00:00:00' AS DECIMAL(20, 6)) * 1000000 "
    "AS DOUBLE)",
    # Spark gives the session's zone to any time that it reads from text, so that says nothing unless training had one.
    instant="CASE WHEN typeof({x}) = 'timestamp' AND {had_zone} OR CAST({x} AS STRING) RLIKE " + _ENDS_IN_ZONE + " "
    "THEN unix_micros(TRY_CAST({x} AS TIMESTAMP)) END",
    infinity="CAST('inf' AS DOUBLE)",
    not_nan="NANVL({x}, NULL)",
    layout="chain",
    interpret="SET spark.sql.codegen.wholeStage = false; SET spark.sql.codegen.factoryMode = NO_CODEGEN;",
)

# Snowflake's templates.
_SNOWFLAKE = Dialect(
    name="snowflake",
    title="Snowflake",
    double="DOUBLE",
    number="NULLIF(COALESCE(AS_DOUBLE(TO_VARIANT({x})), TRY_TO_DOUBLE(TO_VARCHAR({x}))), 'NaN'::DOUBLE)",
    text="COLLATE(TO_VARCHAR({x}), '')",
    trim=r"TRIM({x}, ' \t\n\r\u00A0')",
    seconds="DATEDIFF(MICROSECOND, '00:00:00'::TIME, TRY_TO_TIME({x}))::DOUBLE / 1000000",
    clock="DATE_PART(EPOCH_MICROSECOND, {x}::TIMESTAMP_NTZ)::DOUBLE",
    instant="CASE WHEN TYPEOF(TO_VARIANT({x})) IN ('TIMESTAMP_LTZ', 'TIMESTAMP_TZ') "
    "OR REGEXP_INSTR(TO_VARCHAR({x}), " + _ENDS_IN_ZONE + ") > 0 "
    "THEN DATE_PART(EPOCH_MICROSECOND, {x}::TIMESTAMP_TZ)::DOUBLE END",
    infinity="'inf'::DOUBLE",
    not_nan="NULLIF({x}, 'NaN'::DOUBLE)",
    literal="'{x}'::DOUBLE",
    layout="chain",
    drop="EXCLUDE",
    naming="names have at most 255 characters",
    max_name=255,
    fold=str,
)

_BIGQUERY_CLOCK = "UNIX_MICROS(SAFE_CAST({x} AS TIMESTAMP))"  # microseconds from 1970, or NULL for what is not a time
# BigQuery's templates.
_BIGQUERY = Dialect(
    name="bigquery",
    title="BigQuery",
    double="FLOAT64",
    number="SAFE_CAST(NULLIF(LOWER(CAST({x} AS STRING)), 'nan') AS FLOAT64)",
    text="COLLATE(CAST({x} AS STRING), '')",
    trim="TRIM({x})",
    seconds="(SELECT 86400 * EXTRACT(DAY FROM span) + 3600 * EXTRACT(HOUR FROM span) + 60 * EXTRACT(MINUTE FROM span) "
    "+ EXTRACT(SECOND FROM span) + EXTRACT(MICROSECOND FROM span) / 1e6 "
    "FROM UNNEST([SAFE_CAST({x} AS INTERVAL)]) AS span)",
    clock=_BIGQUERY_CLOCK,
    instant="IF(REGEXP_CONTAINS(CAST({x} AS STRING), " + _ENDS_IN_ZONE + "), " + _BIGQUERY_CLOCK + ", NULL)",
    infinity="CAST('inf' AS FLOAT64)",
    not_nan="IF(IS_NAN({x}), NULL, {x})",
    layout="chain",
    max_characters=1024 * 1024,
    naming="names ignore case, and have at most 300 characters and few signs",
    banned=r'[!"$()*,./;?@\[\\\]^`{}~]',
    max_name=300,
)

# Blank text would be cast to 0, or to the first day of 1900.
_IF_DIGITS = "CASE WHEN CAST({x} AS NVARCHAR(100)) LIKE '%[0-9]%' THEN "
# SQL Server's templates.
_TSQL = Dialect(
    name="tsql",
    title="SQL Server",
    double="FLOAT",
    # A cast to text keeps six digits. If they give the same REAL, they are its spelling.
    number=_IF_DIGITS + "IIF(TRY_CAST(CAST({x} AS NVARCHAR(100)) AS REAL) = TRY_CAST({x} AS FLOAT), "
    "TRY_CAST(CAST({x} AS NVARCHAR(100)) AS FLOAT), TRY_CAST({x} AS FLOAT)) END",
    single=_IF_DIGITS + "TRY_CAST({x} AS FLOAT) END",
    strict_casts=True,
    text="(CONVERT(NVARCHAR(4000), {x}, 126) COLLATE Latin1_General_100_BIN2)",  # the style that keeps every digit
    trim="TRIM(N' ' + NCHAR(9) + NCHAR(10) + NCHAR(13) + NCHAR(160) FROM {x})",
    pads=True,
    seconds=_IF_DIGITS + "DATEDIFF_BIG(MICROSECOND, CAST('00:00' AS TIME), TRY_CAST({x} AS TIME)) / 1e6 END",
    clock=_IF_DIGITS + "DATEDIFF_BIG(MICROSECOND, CAST('19700101' AS DATETIME2), TRY_CAST({x} AS DATETIME2)) END",
    instant="CASE WHEN CONVERT(NVARCHAR(100), {x}, 126) LIKE '%:%[-+Z]%' "
    "THEN DATEDIFF_BIG(MICROSECOND, CAST('19700101' AS DATETIMEOFFSET), TRY_CAST({x} AS DATETIMEOFFSET)) END",
    infinity="CAST(NULL AS FLOAT)",
    log="LOG",
    substring="SUBSTRING",
    layout="lateral",
    join="CROSS APPLY",
    max_values=4_096,
    max_operands=65_535,
    naming="names usually ignore case, and have at most 128 characters",
    max_name=128,
    name_encoding="utf-16-le",
)

# By the name that a user gives.
DIALECTS = {one.name: one for one in (_DUCKDB, _POSTGRES, _SQLITE, _SPARK, _SNOWFLAKE, _BIGQUERY, _TSQL)}
_ALSO = {"postgresql": "postgres", "sqlserver": "tsql", "mssql": "tsql"}  # other names in common use


def dialect_named(name: str) -> Dialect:
    plain = "".join(filter(str.isalnum, str(name).lower()))
    require_choice("dialect", _ALSO.get(plain, plain), DIALECTS)
    return DIALECTS[_ALSO.get(plain, plain)]
