"""What differs between SQL engines beyond their syntax, which SQLGlot knows."""

from typing import NamedTuple

_MARKERS = "('', 'na', 'n/a', 'nan', 'null', '?')"
_NOT_NAN = "NULLIF(CAST(value AS {0}), CAST('NaN' AS {0}))"
# A tab, line ends, and the no-break and ideographic spaces.
_SPACES = "' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160) || CHR(12288)"


class Engine(NamedTuple):
    """Each text is an expression in the engine's own dialect, of a column named `value`."""

    number: str  # A double, or NULL if it is missing. Any other text must raise an error.
    text: str  # Trimmed, and compared exactly.
    date: str  # In seconds since 1970.
    duration: str | None = None
    ranks_nan: bool = False  # Whether NaN is above every number, and equal to itself.
    max_columns: int = 10_000
    max_name_bytes: int = 255
    # If the engine would repeat a step's work wherever that is used, the limit that stops it.
    fence: int | None = None
    greatest: str = "GREATEST"
    has_typed_division: bool = False
    has_json_lookup: bool = False


ENGINES = {
    "duckdb": Engine(
        "CASE WHEN TYPEOF(value) <> 'VARCHAR' OR LOWER(TRIM(CAST(value AS TEXT))) "
        f"NOT IN {_MARKERS} THEN {_NOT_NAN.format('DOUBLE')} END",
        f"TRIM(CAST(value AS TEXT), {_SPACES})",
        "EPOCH(value)",
        "EPOCH(value)",
        ranks_nan=True,
        max_columns=100_000,
        max_name_bytes=10_000,
    ),
    "sqlite": Engine(
        # SQLite would read any text as some number, and has no plainer way to raise an error.
        "CASE WHEN CAST(value AS REAL) = value THEN CAST(value AS REAL) "
        f"WHEN LOWER(TRIM(value)) NOT IN {_MARKERS} "
        "THEN JSON_TYPE(0, 'Not a number: ' || value) END",
        "TRIM(CAST(value AS TEXT), CHAR(32, 9, 10, 13, 160, 12288))",
        "CASE WHEN JULIANDAY(value) > 0 AND TYPEOF(value) = 'text' "
        "THEN ROUND((JULIANDAY(value) - 2440587.5) * 86400, 3) "
        f"WHEN LOWER(TRIM(value)) NOT IN {_MARKERS} THEN JSON_TYPE(0, 'Not a date: ' || value) END",
        max_columns=2000,
        max_name_bytes=10_000,
        fence=-1,
        greatest="MAX",
        has_typed_division=True,
    ),
    "postgres": Engine(
        _NOT_NAN.format("DOUBLE PRECISION"),
        f'BTRIM(CAST(value AS TEXT), {_SPACES}) COLLATE "C"',
        "CAST(EXTRACT(EPOCH FROM value) AS DOUBLE PRECISION)",
        "CAST(EXTRACT(EPOCH FROM value) AS DOUBLE PRECISION)",
        ranks_nan=True,
        max_columns=1600,
        max_name_bytes=63,
        fence=2**63 - 1,
        has_typed_division=True,
        has_json_lookup=True,
    ),
    "mysql": Engine(
        "CAST(value AS DOUBLE)",
        "TRIM(CAST(value AS CHAR CHARACTER SET utf8mb4)) COLLATE utf8mb4_bin",
        "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', value) / 1e6",
        max_columns=4096,
        max_name_bytes=64,
        fence=2**63 - 1,
    ),
    "spark": Engine(
        _NOT_NAN.format("DOUBLE"),
        "TRIM(CAST(value AS STRING))",
        "CAST(CAST(value AS TIMESTAMP) AS DOUBLE)",
        ranks_nan=True,
    ),
    "bigquery": Engine(
        "IF(IS_NAN(CAST(value AS FLOAT64)), NULL, CAST(value AS FLOAT64))",
        "TRIM(CAST(value AS STRING))",
        "UNIX_MICROS(CAST(value AS TIMESTAMP)) / 1e6",
    ),
    "snowflake": Engine(
        _NOT_NAN.format("DOUBLE"),
        f"TRIM(CAST(value AS TEXT), {_SPACES})",
        "CAST(DATE_PART(EPOCH_MICROSECOND, CAST(value AS TIMESTAMP)) AS DOUBLE) / 1e6",
        ranks_nan=True,
    ),
}
