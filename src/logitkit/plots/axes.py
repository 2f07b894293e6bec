"""Axes, text and colours that all the plots share."""

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes

from logitkit.model.layout import printable

GREY = "#6b7280"


def labelled_axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(escaped(x_label))
    ax.set_ylabel(escaped(y_label))
    return ax


def escaped(label: object, max_length: int = 80) -> str:
    """Keep Matplotlib from reading dollar signs as mathematics, or hiding a leading underscore."""
    text = printable(str(label))
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[-max_length // 2 + 1 :]}"
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def colour(index: int) -> Any:
    return colormaps["tab10"](index % 10)
