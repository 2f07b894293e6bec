"""Read Stata, SPSS, SAS, R and Weka files, with their labels and declared missing values."""

import io
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from logitkit._utils.errors import InputError, listing, needing, suggestion
from logitkit.columns.raw import RawColumn, Table
from logitkit.io.delimited import as_utf8
from logitkit.io.frames import PandasTable, PolarsTable
from logitkit.options import ReadOptions

_READSTAT = {
    "Stata": "read_dta",
    "SPSS": "read_sav",
    "SPSS portable": "read_por",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}
_ARFF_DATE = re.compile(r"""(?im)^(\s*@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*""")
_ARFF_TYPES = {"STRING": pl.String}
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def open_package_file(kind: str, content: bytes, source: str, options: ReadOptions) -> Table:
    with needing("formats", f"{source} is a file of {kind}. Reading it"):
        if kind in _READSTAT:
            return _read_stat(_READSTAT[kind], content, options)
        return (_read_r if kind == "R" else _read_arff)(content, source, options)


class _LabelledTable(Table):
    """A table with value labels. A fully labelled column is categorical, ordered by its codes."""

    def __init__(
        self, table: Table, value_labels: Mapping[str, Any], descriptions: Mapping[str, str]
    ) -> None:
        self._table, self._value_labels, self.descriptions = table, value_labels, descriptions
        self.names, self.notes, self.is_large = table.names, table.notes, table.is_large

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        n_rows, columns = self._table.read(names)
        labels = self._value_labels
        return n_rows, [_labelled(c, labels.get(c.name), c.name in as_text) for c in columns]


def _read_stat(reader: str, content: bytes, options: ReadOptions) -> Table:
    import pyreadstat

    encoding = {"encoding": options.encoding} if options.encoding else {}
    read = getattr(pyreadstat, reader)
    frame, meta = read(io.BytesIO(content), output_format="polars", **encoding)
    descriptions = {name: text for name, text in meta.column_names_to_labels.items() if text}
    return _LabelledTable(PolarsTable(frame, options), meta.variable_value_labels, descriptions)


def _labelled(raw: RawColumn, labels: Mapping[Any, str] | None, is_category: bool) -> RawColumn:
    """Apply value labels. A partly labelled column, such as a rating scale, stays numeric."""
    series = raw.series
    if not labels or not (series.dtype.is_numeric() or series.dtype == pl.String):
        return raw
    if series.dtype == pl.String:
        return replace(raw, series=series.replace({str(k): text for k, text in labels.items()}))
    series = series.cast(pl.Float64).fill_nan(None)
    present = set(series.drop_nulls().unique())
    if not (is_category or present <= labels.keys()):
        return raw
    codes = sorted(present | {float(code) for code in labels if not isinstance(code, str)})
    names = [labels.get(code) or f"{code:.15g}" for code in codes]
    levels = dict(zip(names, codes, strict=True))
    named = series.replace_strict(codes, names, default=None, return_dtype=pl.Enum([*levels]))
    # If two codes share a label, the codes cannot be recovered.
    value_codes = [*levels.values()] if len(levels) == len(codes) else None
    return replace(raw, series=named, ordered=True, value_codes=value_codes)


class _Coded(NamedTuple):
    """A column with value labels, from R's haven package."""

    values: Any
    labels: dict[Any, str]


def _r_constructors() -> dict[str, Any]:
    """Return the function that converts each R class to a Python object."""
    import pandas as pd
    from rdata.conversion import DEFAULT_CLASS_MAP as DEFAULTS

    def coded(values: Any, attrs: Any) -> Any:
        if (codes := attrs.get("labels")) is None:
            return values
        (labels,) = codes.coords.values()
        return _Coded(values, dict(zip(codes.data.tolist(), labels.data.tolist(), strict=True)))

    def frame(columns: Any, attrs: Any) -> Any:
        plain = {n: col.values if isinstance(col, _Coded) else col for n, col in columns.items()}
        # scale() leaves a matrix of one column.
        plain |= {n: np.ravel(col) for n, col in plain.items() if np.shape(col)[1:] == (1,)}
        result = DEFAULTS["data.frame"](plain, attrs)
        result.attrs = {n: col.labels for n, col in columns.items() if isinstance(col, _Coded)}
        return result

    def duration(values: Any, attrs: Any) -> Any:
        return pd.to_timedelta(values * 1.0 * _SECONDS[attrs["units"][0]], "s")

    return {
        **DEFAULTS,
        "data.frame": frame,
        "haven_labelled": coded,
        "difftime": duration,
        "Date": lambda days, _: pd.to_datetime(days * 1.0, unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds * 1.0, unit="s"),
    }


def _read_r(content: bytes, source: str, options: ReadOptions) -> Table:
    """An RDS file holds one object, and an RData file any number, by name."""
    import pandas as pd
    import rdata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # rdata warns of harmless classes, such as a tibble's.
        parsed = rdata.parser.parse_data(content)
        stored = rdata.conversion.convert(
            parsed, _r_constructors(), default_encoding=options.encoding
        )
    objects = stored if isinstance(stored, dict) else {"": stored}
    frames = {str(name): obj for name, obj in objects.items() if isinstance(obj, pd.DataFrame)}
    if not frames:
        raise InputError(f"{source} holds no data frame. Save one with saveRDS.")
    if options.sheet is None and len(frames) > 1:
        raise InputError(f"{source} holds the data frames {listing(frames)}. Set sheet to one.")
    if (name := next(iter(frames)) if options.sheet is None else options.sheet) not in frames:
        raise InputError(f"{source} has no data frame {name!r}. {suggestion(name, [*frames])}")
    return _LabelledTable(PandasTable(frames[name], options), frames[name].attrs, {})


def _read_arff(content: bytes, source: str, options: ReadOptions) -> Table:
    """Read an ARFF file. Its level order is arbitrary, so it must not choose the event."""
    import arff

    text = _ARFF_DATE.sub(r"\1string", as_utf8(content, source, options.encoding)[0].decode())
    stored = arff.load(io.StringIO(text, None))
    kinds = {
        name: pl.Categorical if isinstance(kind, list) else _ARFF_TYPES.get(kind, pl.Float64)
        for name, kind in stored["attributes"]
    }
    return PolarsTable(pl.DataFrame(stored["data"], kinds, orient="row", strict=False), options)
