"""Plots of predictive performance: ROC, precision-recall, calibration, KS, lift and confusion."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from logitkit._utils.arrays import Floats
from logitkit.metrics.evaluation import evaluate_rows
from logitkit.metrics.ranking import Ranking
from logitkit.model import Model
from logitkit.plots.axes import GREY, colour, escaped, labelled_axes

_MAX_POINTS = 300
_MAX_CLASSES = 10
_MARKERS: dict[str, Any] = {"marker": "o", "markersize": 4}


def plot_roc(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve, with its AUC in the legend.

    With three or more classes, each of the ten commonest is drawn against the rest.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        A table with the model's columns and its target.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> ax = logitkit.plot_roc(model, "examples/credit.csv")
    >>> ax.get_legend_handles_labels()[1]
    ['bad: AUC 0.672']
    """
    ax = _unit_square(ax, "False positive rate", "True positive rate", diagonal=True)
    for label, ranking, style in _by_class(model, data):
        x = np.append(0, ranking.false_positives / ranking.n_others)
        y = np.append(0, ranking.true_positives / ranking.n_events)
        ax.plot(*_thinned(x, y), label=f"{label}: AUC {ranking.auc()[0]:.3f}", **style)
    return _with_legend(ax, "lower right")


def plot_precision_recall(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """Plot the precision-recall curve, with the average precision in the legend.

    A dotted line marks the event rate, which is the precision of guessing.
    With three or more classes, each of the ten commonest is drawn against the rest.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        A table with the model's columns and its target.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> ax = logitkit.plot_precision_recall(model, "examples/credit.csv")
    >>> ax.get_legend_handles_labels()[1]
    ['bad: average 0.456']
    """
    ax = _unit_square(ax, "Recall", "Precision")
    for label, ranking, style in _by_class(model, data):
        recall = ranking.true_positives / ranking.n_events
        precision = ranking.true_positives / (ranking.true_positives + ranking.false_positives)
        name = f"{label}: average {ranking.average_precision():.3f}"
        ax.plot(*_thinned(recall, precision), drawstyle="steps-pre", label=name, **style)
        ax.axhline(precision[-1], linestyle=":", linewidth=0.8, **style)
    return _with_legend(ax, "best")


def plot_calibration(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """Plot the observed event rate against the mean predicted probability, by decile.

    With three or more classes, each of the ten commonest is drawn against the rest.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        A table with the model's columns and its target.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> ax = logitkit.plot_calibration(model, "examples/credit.csv")
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('Predicted probability', 'Observed rate')
    """
    ax = _unit_square(ax, "Predicted probability", "Observed rate", diagonal=True)
    for label, ranking, style in _by_class(model, data):
        weights = ranking.events + ranking.others
        groups = (10 * (weights.cumsum() - weights / 2) / weights.sum()).astype(int)
        summands = weights, weights * ranking.thresholds, ranking.events
        sums = np.array([np.bincount(groups, values) for values in summands])
        totals, expected, observed = sums[:, sums[0] > 0]
        ax.plot(expected / totals, observed / totals, label=label, **_MARKERS, **style)
    return _with_legend(ax, "upper left")


def plot_ks(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """Plot the true positive rate minus the false positive rate against the threshold.

    The peak is the Kolmogorov-Smirnov statistic, which the legend gives.
    With three or more classes, each of the ten commonest is drawn against the rest.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        A table with the model's columns and its target.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> ax = logitkit.plot_ks(model, "examples/credit.csv")
    >>> ax.get_legend_handles_labels()[1]
    ['bad: KS 0.274']
    """
    ax = _unit_square(ax, "Threshold", "Share of events less share of others")
    for label, ranking, style in _by_class(model, data):
        youden = ranking.separation()
        name = f"{label}: KS {abs(youden).max():.3f}"
        ax.plot(*_thinned(ranking.thresholds, youden), label=name, **style)
        ax.plot(ranking.thresholds[youden.argmax()], youden.max(), "o", markersize=4, **style)
    return _with_legend(ax, "best")


def plot_lift(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """Plot each decile's event rate over the overall rate, from the highest probabilities down.

    With three or more classes, each of the ten commonest is drawn against the rest.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        A table with the model's columns and its target.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> ax = logitkit.plot_lift(model, "examples/credit.csv")
    >>> round(float(ax.lines[0].get_ydata()[0]), 1)  # The lift in the top decile.
    2.1
    """
    ax = labelled_axes(ax, "Tenth of the rows, likeliest first", "Lift")
    for label, ranking, style in _by_class(model, data):
        lifts = [decile["lift"] for decile in ranking.lift()]
        ax.plot(range(1, 11), lifts, label=label, **_MARKERS, **style)
    ax.axhline(1, color=GREY, linestyle=":", linewidth=0.8)
    ax.set(xticks=range(1, 11), ylim=(0, None))
    return _with_legend(ax, "upper right")


def plot_confusion(model: Model, data: Any, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix, with each cell shaded by its share of the observed class.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        A table with the model's columns and its target.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> ax = logitkit.plot_confusion(model, "examples/credit.csv")
    >>> [cell.get_text() for cell in ax.texts]
    ['2,936', '264', '895', '359']
    """
    ax = labelled_axes(ax, "Predicted", "Observed")
    counts = evaluate_rows(model, data).predictions.confusion
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    k = len(counts)
    ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, rasterized=k > 2 * _MAX_CLASSES)
    ax.invert_yaxis()
    if k <= 2 * _MAX_CLASSES:
        names = [escaped(label, 14) for label in model.classes]
        ax.set_xticks(np.arange(k) + 0.5, names, rotation=0 if sum(map(len, names)) < 30 else 60)
        ax.set_yticks(np.arange(k) + 0.5, names)
    for row, column in np.ndindex(counts.shape if k <= _MAX_CLASSES else (0, 0)):
        shade = "white" if shares[row, column] > 0.55 else "black"
        count = f"{counts[row, column]:,.0f}"
        ax.text(column + 0.5, row + 0.5, count, ha="center", va="center", color=shade)
    return ax


def _by_class(model: Model, data: Any) -> Iterator[tuple[str, Ranking, dict[str, Any]]]:
    """Yield a name, a ranking and a style for the event, or for each of the commonest classes."""
    rankings = evaluate_rows(model, data).predictions.rankings
    commonest = sorted(np.argsort([-ranking.n_events for ranking in rankings])[:_MAX_CLASSES])
    for shown, index in enumerate(commonest):
        if rankings[index].is_defined:
            label = escaped(model.classes[index - len(rankings)], 20)
            yield label, rankings[index], {"color": colour(shown)}


def _unit_square(ax: Axes | None, x_label: str, y_label: str, diagonal: bool = False) -> Axes:
    ax = labelled_axes(ax, x_label, y_label)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
    if diagonal:
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8)
    return ax


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Keep evenly spaced points of a curve, so that a figure's size does not grow with the data."""
    if len(x) <= _MAX_POINTS:
        return x, y
    travelled = np.append(0, np.abs(np.diff(x)).cumsum() + np.arange(1, len(x)) / len(x))
    kept = np.unique(travelled.searchsorted(np.linspace(0, travelled[-1], _MAX_POINTS)))
    return x[kept], y[kept]


def _with_legend(ax: Axes, location: Any) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=location, fontsize="small", framealpha=0.7, edgecolor="none")
    return ax
