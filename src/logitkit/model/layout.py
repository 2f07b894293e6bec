"""Render sections of sentences and tables as plain text or HTML, escaping users' text in both."""

from collections.abc import Iterator, Sequence
from html import escape
from math import floor, isfinite, log10
from textwrap import wrap
from typing import Any, NamedTuple
from unicodedata import category, combining, east_asian_width

import polars as pl

_LINE_WIDTH = 100


class Grid(NamedTuple):
    """A table. The first column is aligned left and the others right. Empty ones are left out."""

    header: list[str]
    rows: list[list[str]]

    def lines(self) -> list[list[str]]:
        used = [j for j in range(len(self.header)) if any(row[j] for row in self.rows)]
        return [[row[j] for j in used] for row in (self.header, *self.rows)]


class Section(NamedTuple):
    heading: str
    parts: Sequence[str | Grid]


def printable(text: str) -> str:
    """Spell out control characters, which would break a table or steer a terminal."""
    return "".join(ascii(c)[1:-1] if category(c) == "Cc" else c for c in text)


def as_text(sections: Sequence[Section]) -> str:
    return "\n\n".join("\n".join(_text_lines(section)) for section in sections)


def _text_lines(section: Section) -> Iterator[str]:
    if section.heading:
        yield printable(section.heading)
    indent = "  " if section.heading else ""
    for part in section.parts:
        if isinstance(part, Grid):
            yield from _aligned(part)
        else:
            yield from wrap(
                printable(part), _LINE_WIDTH, initial_indent=indent, subsequent_indent=indent + "  "
            )


def _aligned(grid: Grid) -> Iterator[str]:
    lines = [[printable(cell) for cell in line] for line in grid.lines()]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        pads = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + pad if j == 0 else pad + cell
            for j, (cell, pad) in enumerate(zip(line, pads, strict=True))
        ]
        yield "  ".join(cells).rstrip()


def _width(text: str) -> int:
    return sum(2 if east_asian_width(c) in "WF" else 0 if combining(c) else 1 for c in text)


def as_html(sections: Sequence[Section]) -> str:
    html = []
    for heading, parts in sections:
        html.append(f"<p><strong>{escape(heading)}</strong></p>" if heading else "")
        for part in parts:
            html.append(_table(part) if isinstance(part, Grid) else f"<div>{escape(part)}</div>")
    # The classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(html)}</div>'


def _table(grid: Grid) -> str:
    def row(cells: list[str], tag: str) -> str:
        marked = (
            f'<{tag} style="text-align:{"right" if j else "left"}">{escape(cell)}</{tag}>'
            for j, cell in enumerate(cells)
        )
        return f"<tr>{''.join(marked)}</tr>"

    header, *lines = grid.lines()
    body = "".join(row(line, "td") for line in lines)
    return f"<table><thead>{row(header, 'th')}</thead><tbody>{body}</tbody></table>"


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
