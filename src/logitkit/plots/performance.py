"""How well a model's predictions match a table's outcomes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from logitkit._utils.arrays import Floats
from logitkit.metrics.evaluation import judge
from logitkit.metrics.ranking import Ranking
from logitkit.model import Model
from logitkit.plots.axes import GREY, colour, plain, prepared

_POINTS = 300
_MAX_CLASSES = 10


def plot_roc(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """The share of events found against that of other rows flagged, as the threshold falls."""
    ax = _unit_square(ax, "False positive rate", "True positive rate", diagonal=True)
    for label, ranking, style in _by_class(model, data):
        x = np.append(0, ranking.alarms / ranking.n_others)
        y = np.append(0, ranking.hits / ranking.n_events)
        ax.plot(*_thinned(x, y), label=f"{label}: AUC {ranking.auc()[0]:.3f}", **style)
    return _with_legend(ax, "lower right")


def plot_precision_recall(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    ax = _unit_square(ax, "Recall", "Precision")
    for label, ranking, style in _by_class(model, data):
        recall = ranking.hits / ranking.n_events
        precision = ranking.hits / (ranking.hits + ranking.alarms)
        name = f"{label}: average {ranking.average_precision():.3f}"
        ax.plot(*_thinned(recall, precision), drawstyle="steps-pre", label=name, **style)
        ax.axhline(precision[-1], linestyle=":", linewidth=0.8, **style)
    return _with_legend(ax, "best")


def plot_calibration(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """The observed rate against the predicted one, in ten equal groups of rows."""
    ax = _unit_square(ax, "Predicted probability", "Observed rate", diagonal=True)
    for label, ranking, style in _by_class(model, data):
        weights = ranking.events + ranking.others
        groups = (10 * (weights.cumsum() - weights / 2) / weights.sum()).astype(int)
        sums = np.array(
            [
                np.bincount(groups, v)
                for v in (weights, weights * ranking.thresholds, ranking.events)
            ]
        )
        sums = sums[:, sums[0] > 0]
        ax.plot(
            sums[1] / sums[0], sums[2] / sums[0], marker="o", markersize=4, label=label, **style
        )
    return _with_legend(ax, "upper left")


def plot_ks(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """The share of events less that of other rows above each threshold. Its peak is the KS."""
    ax = _unit_square(ax, "Threshold", "Share of events less share of others")
    for label, ranking, style in _by_class(model, data):
        gaps = ranking.separation()
        ax.plot(
            *_thinned(ranking.thresholds, gaps), label=f"{label}: KS {abs(gaps).max():.3f}", **style
        )
        ax.plot(ranking.thresholds[gaps.argmax()], gaps.max(), "o", markersize=4, **style)
    return _with_legend(ax, "best")


def plot_lift(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """Each tenth's event rate over the overall rate, from the highest probabilities down."""
    ax = prepared(ax, "Tenth of the rows, likeliest first", "Lift")
    for label, ranking, style in _by_class(model, data):
        ax.plot(
            range(1, 11),
            [g["lift"] for g in ranking.lift()],
            marker="o",
            markersize=4,
            label=label,
            **style,
        )
    ax.axhline(1, color=GREY, linestyle=":", linewidth=0.8)
    ax.set(xticks=range(1, 11), ylim=(0, None))
    return _with_legend(ax, "upper right")


def plot_confusion(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """Rows by observed and predicted class, shaded by their share of the observed class."""
    ax = prepared(ax, "Predicted", "Observed")
    counts = judge(model, data).predictions.confusion
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    k = len(counts)
    ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, rasterized=k > 2 * _MAX_CLASSES)
    ax.invert_yaxis()
    if k <= 2 * _MAX_CLASSES:
        names = [plain(label, 14) for label in model.classes]
        ax.set_xticks(np.arange(k) + 0.5, names, rotation=0 if sum(map(len, names)) < 30 else 60)
        ax.set_yticks(np.arange(k) + 0.5, names)
    for row, column in np.ndindex(counts.shape if k <= _MAX_CLASSES else (0, 0)):
        shade = "white" if shares[row, column] > 0.55 else "black"
        ax.text(
            column + 0.5,
            row + 0.5,
            f"{counts[row, column]:,.0f}",
            ha="center",
            va="center",
            color=shade,
        )
    return ax


def _by_class(model: Model, data: Any) -> Iterator[tuple[str, Ranking, dict[str, Any]]]:
    """The event, or the commonest classes, each against the rest."""
    rankings = judge(model, data).predictions.rankings
    commonest = sorted(np.argsort([-ranking.n_events for ranking in rankings])[:_MAX_CLASSES])
    for shown, index in enumerate(commonest):
        if rankings[index].is_defined:
            yield (
                plain(model.classes[index - len(rankings)], 20),
                rankings[index],
                {"color": colour(shown)},
            )


def _unit_square(ax: Axes | None, x_label: str, y_label: str, diagonal: bool = False) -> Axes:
    ax = prepared(ax, x_label, y_label)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
    if diagonal:
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8)
    return ax


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Points evenly spaced along the curve, so that a picture does not grow with the rows."""
    if len(x) <= _POINTS:
        return x, y
    travelled = np.append(0, np.abs(np.diff(x)).cumsum() + np.arange(1, len(x)) / len(x))
    kept = np.unique(travelled.searchsorted(np.linspace(0, travelled[-1], _POINTS)))
    return x[kept], y[kept]


def _with_legend(ax: Axes, index: Any) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=index, fontsize="small", framealpha=0.7, edgecolor="none")
    return ax
