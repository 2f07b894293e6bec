"""How SQL engines differ in types, arithmetic and limits. SQLGlot handles their syntax."""

from typing import NamedTuple

_MISSING = "('', 'na', 'n/a', 'nan', 'null', '?')"
_NOT_NAN = "NULLIF(CAST(value AS {0}), CAST('NaN' AS {0}))"
# A tab, line ends, and the no-break and ideographic spaces.
_SPACES = "' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160) || CHR(12288)"


class Engine(NamedTuple):
    """One SQL engine. The first four fields are templates that read a column named `value`."""

    number: str  # A double, or NULL if it is missing. Any other text must raise an error.
    text: str  # Trimmed, and compared by code point whatever the column's collation.
    date: str  # In seconds since 1970.
    duration: str | None = None
    nan_is_greatest: bool = False  # Whether NaN is above every number, and equal to itself.
    raises_on_overflow: bool = False  # Also on an undefined power, where others give NaN.
    rounds_to_integer: bool = False  # Whether FLOOR and CEIL of a double return 64-bit integers.
    max_columns: int = 10_000
    max_name_bytes: int = 255
    name_symbols: str | None = None  # The symbols allowed in a column's name, if restricted.
    # The LIMIT that serves as an optimisation fence, if the engine would inline and repeat a CTE.
    fence_limit: int | None = None
    greatest: str = "GREATEST"
    has_typed_division: bool = False
    has_json_lookup: bool = False


ENGINES = {
    "duckdb": Engine(
        "CASE WHEN TYPEOF(value) <> 'VARCHAR' OR LOWER(TRIM(CAST(value AS TEXT))) "
        f"NOT IN {_MISSING} THEN {_NOT_NAN.format('DOUBLE')} END",
        f'TRIM(CAST(value AS TEXT), {_SPACES}) COLLATE "binary"',
        "EPOCH(value)",
        "EPOCH(value)",
        nan_is_greatest=True,
        max_columns=100_000,
        max_name_bytes=10_000,
    ),
    "sqlite": Engine(
        # SQLite would read any text as some number, and has no plainer way to raise an error.
        "CASE WHEN CAST(value AS REAL) = value THEN CAST(value AS REAL) "
        f"WHEN LOWER(TRIM(value)) NOT IN {_MISSING} "
        "THEN JSON_TYPE(0, 'Not a number: ' || value) END",
        "TRIM(CAST(value AS TEXT), CHAR(32, 9, 10, 13, 160, 12288))",
        "CASE WHEN JULIANDAY(value) > 0 AND TYPEOF(value) = 'text' "
        "THEN ROUND((JULIANDAY(value) - 2440587.5) * 86400, 3) "
        f"WHEN LOWER(TRIM(value)) NOT IN {_MISSING} THEN JSON_TYPE(0, 'Not a date: ' || value) END",
        max_columns=2000,
        max_name_bytes=10_000,
        fence_limit=-1,
        greatest="MAX",
        has_typed_division=True,
    ),
    "postgres": Engine(
        _NOT_NAN.format("DOUBLE PRECISION"),
        f'BTRIM(CAST(value AS TEXT), {_SPACES}) COLLATE "C"',
        "CAST(EXTRACT(EPOCH FROM value) AS DOUBLE PRECISION)",
        "CAST(EXTRACT(EPOCH FROM value) AS DOUBLE PRECISION)",
        nan_is_greatest=True,
        raises_on_overflow=True,
        max_columns=1600,
        max_name_bytes=63,
        fence_limit=2**63 - 1,
        has_typed_division=True,
        has_json_lookup=True,
    ),
    "mysql": Engine(
        "CAST(COALESCE(value, NULL) AS DOUBLE)",  # A bare ENUM would give its index in the list.
        # A BIT is cast to a byte, not a digit. The older utf8mb4_bin pads with spaces to sort.
        "CASE CAST(value AS BINARY) WHEN x'00' THEN '0' WHEN x'01' THEN '1' "
        "ELSE TRIM(CAST(value AS CHAR CHARACTER SET utf8mb4)) END COLLATE utf8mb4_0900_bin",
        # A TIMESTAMP is shown in the session's zone. Only JSON can tell it from a DATETIME.
        "CASE JSON_TYPE(JSON_EXTRACT(JSON_ARRAY(value), '$[0]')) "
        "WHEN 'TIMESTAMP' THEN CAST(UNIX_TIMESTAMP(value) AS DOUBLE) "
        "ELSE TIMESTAMPDIFF(MICROSECOND, '1970-01-01', value) / 1e6 END",
        raises_on_overflow=True,
        # A step that spills to disk is an InnoDB table, whose row holds under 1,000 doubles.
        max_columns=950,
        max_name_bytes=64,
        fence_limit=2**63 - 1,
    ),
    "spark": Engine(
        _NOT_NAN.format("DOUBLE"),
        "TRIM(CAST(value AS STRING))",  # The cast drops a collation.
        "CAST(CAST(value AS TIMESTAMP) AS DOUBLE)",
        nan_is_greatest=True,
        rounds_to_integer=True,
    ),
    "bigquery": Engine(
        "IF(IS_NAN(CAST(value AS FLOAT64)), NULL, CAST(value AS FLOAT64))",
        "TRIM(COLLATE(CAST(value AS STRING), ''))",
        "UNIX_MICROS(CAST(value AS TIMESTAMP)) / 1e6",
        raises_on_overflow=True,
        name_symbols="&%=+:'<>#|",
    ),
    "snowflake": Engine(
        _NOT_NAN.format("DOUBLE"),
        f"TRIM(COLLATE(CAST(value AS TEXT), ''), {_SPACES})",
        "CAST(DATE_PART(EPOCH_MICROSECOND, CAST(value AS TIMESTAMP)) AS DOUBLE) / 1e6",
        nan_is_greatest=True,
        raises_on_overflow=True,
    ),
}
