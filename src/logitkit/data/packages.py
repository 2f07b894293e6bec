"""The files of Stata, SPSS, SAS, R and Weka, with their labels and declared missing values."""

import io
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from logitkit.data.cells import Cells, Table
from logitkit.data.delimited import as_utf8
from logitkit.data.frames import PandasTable, PolarsTable
from logitkit.errors import InputError, listing, needing, suggestion
from logitkit.options import ReadOptions

_READSTAT = {
    "Stata": "read_dta",
    "SPSS": "read_sav",
    "SPSS portable": "read_por",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}
_ARFF_TYPES = {"STRING": pl.String}
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def open_package_file(kind: str, content: bytes, source: str, options: ReadOptions) -> Table:
    with needing("formats", f"{source} is a file of {kind}. Reading it"):
        if kind in _READSTAT:
            return _LabelledTable(_READSTAT[kind], content, options)
        return (_read_r if kind == "R" else _read_arff)(content, source, options)


class _LabelledTable(PolarsTable):
    """A column whose values all have labels is a category, in the order of their codes."""

    def __init__(self, reader: str, content: bytes, options: ReadOptions) -> None:
        import pyreadstat

        encoding = {"encoding": options.encoding} if options.encoding else {}
        read = getattr(pyreadstat, reader)
        frame, about = read(io.BytesIO(content), output_format="polars", **encoding)
        super().__init__(frame, options)
        self._value_labels = about.variable_value_labels
        self.descriptions = {name: own for name, own in about.column_names_to_labels.items() if own}

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> tuple[int, list[Cells]]:
        n_rows, cells = super().read(names)
        labels = self._value_labels
        return n_rows, [_labelled(own, labels.get(own.name), own.name in as_text) for own in cells]


def _labelled(cells: Cells, labels: Mapping[Any, str] | None, is_category: bool) -> Cells:
    """Labels for only some values, as for the ends of a scale, leave a column numeric."""
    series = cells.series
    if not labels or not (series.dtype.is_numeric() or series.dtype == pl.String):
        return cells
    if series.dtype == pl.String:
        return replace(cells, series=series.replace({str(k): own for k, own in labels.items()}))
    series = series.cast(pl.Float64).fill_nan(None)
    present = set(series.drop_nulls().unique())
    if not (is_category or present <= labels.keys()):
        return cells
    codes = sorted(present | {float(code) for code in labels if not isinstance(code, str)})
    names = [labels.get(code) or f"{code:.15g}" for code in codes]
    levels = dict(zip(names, codes, strict=True))
    named = series.replace_strict(codes, names, default=None, return_dtype=pl.Enum([*levels]))
    # Where two codes share a label, the label cannot say which it was.
    value_codes = [*levels.values()] if len(levels) == len(codes) else None
    return replace(cells, series=named, ordered=True, value_codes=value_codes)


def _read_r(content: bytes, source: str, options: ReadOptions) -> Table:
    """An RDS file holds one object, and an RData file any number, by name."""
    import pandas as pd
    import rdata

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: pd.to_datetime(days * 1.0, unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds * 1.0, unit="s"),
        "difftime": lambda own, about: pd.to_timedelta(
            own * 1.0 * _SECONDS[about["units"][0]], "s"
        ),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of each class, such as a tibble's, that adds nothing.
        parsed = rdata.parser.parse_data(content)
        stored = rdata.conversion.convert(parsed, constructors, default_encoding=options.encoding)
    objects = stored if isinstance(stored, dict) else {"": stored}
    frames = {str(name): own for name, own in objects.items() if isinstance(own, pd.DataFrame)}
    if not frames:
        raise InputError(f"{source} holds no data frame. Save one with saveRDS.")
    if options.sheet is None and len(frames) > 1:
        raise InputError(f"{source} holds the data frames {listing(frames)}. Set sheet to one.")
    if (name := next(iter(frames)) if options.sheet is None else options.sheet) not in frames:
        raise InputError(f"{source} has no data frame {name!r}. {suggestion(name, [*frames])}")
    return PandasTable(frames[name], options)


def _read_arff(content: bytes, source: str, options: ReadOptions) -> Table:
    """Nominal values are listed in no meaningful order, so they do not choose the event."""
    import arff

    stored = arff.load(io.StringIO(as_utf8(content, source, options.encoding)[0].decode(), None))
    kinds = {
        name: pl.Categorical if isinstance(kind, list) else _ARFF_TYPES.get(kind, pl.Float64)
        for name, kind in stored["attributes"]
    }
    return PolarsTable(pl.DataFrame(stored["data"], kinds, orient="row", strict=False), options)
