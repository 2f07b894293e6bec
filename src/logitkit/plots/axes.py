"""What all plots share."""

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes

from logitkit.model.layout import printable

GREY = "#6b7280"


def prepared(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(plain(x_label))
    ax.set_ylabel(plain(y_label))
    return ax


def plain(label: object, most: int = 80) -> str:
    """Keep Matplotlib from reading dollar signs as mathematics, or hiding a leading underscore."""
    text = printable(str(label))
    text = (text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 + 1 :]}").replace(
        "$", r"\$"
    )
    return f" {text}" if text.startswith("_") else text


def colour(index: int) -> Any:
    return colormaps["tab10"](index % 10)
