"""Numbers as they are printed."""

from math import floor, isfinite, log10
from typing import Any

import polars as pl

from logitkit.model.layout import Grid, Section, as_text


def frame_as_text(frame: pl.DataFrame) -> str:
    def cell(name: str, value: Any) -> str:
        if not isinstance(value, float):
            return "" if value is None else str(value)
        return p_value(value) if name == "p_value" else number(value)

    frame = frame.drop("variable", "level", strict=False)
    rows = [[cell(*pair) for pair in row.items()] for row in frame.to_dicts()]
    return as_text([Section("", [Grid([name.replace("_", " ") for name in frame.columns], rows)])])


def p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def number(value: float, digits: int = 4) -> str:
    if value == 0 or not isfinite(value):
        return f"{value:g}"
    if not 1e-4 <= abs(value) < 1e6:
        return f"{value:.{digits - 2}e}"
    return f"{value:.{max(0, digits - 1 - floor(log10(abs(value))))}f}"


def ratio(value: float, effect: float) -> str:
    """Near 1, show enough decimals for the effect to appear."""
    if 0 < effect < 0.1 and 0.5 < value < 2:
        return f"{value:.{min(9, 1 - floor(log10(effect)))}f}"
    return number(value, 3)


def count(value: float) -> str:
    return f"{value:,.0f}" if value.is_integer() or abs(value) >= 1e5 else f"{value:,.6g}"
