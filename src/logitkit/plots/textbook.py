"""Plots for teaching: the loss curve, the sigmoid and the decision boundary."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.errors import InputError, listing
from logitkit.core import Binomial
from logitkit.metrics.evaluation import evaluate_rows
from logitkit.model import Model
from logitkit.plots.axes import GREY, colour, escaped, labelled_axes

_GRID_SIZE = 250
_MAX_POINTS = 2000


def plot_loss(models: Any, ax: Axes | None = None) -> Axes:
    """Plot the mean objective against the iteration.

    Parameters
    ----------
    models : Model, estimator or dict
        A fitted model or estimator, or a dict of them by the names to show in the legend.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> models = {f"C={C}": logitkit.LogisticRegression(C=C).fit(X, y) for C in (0.1, 10)}
    >>> logitkit.plot_loss(models).get_legend_handles_labels()[1]
    ['C=0.1', 'C=10']
    """
    ax = labelled_axes(ax, "Iteration (for descent, a pass over the rows)", "Mean objective")
    longest = 0
    for name, model in (models if isinstance(models, Mapping) else {"": models}).items():
        if isinstance(model, Model):
            curve = model.record.loss_curve
        else:
            curve = list(enumerate(getattr(model, "loss_curve_", ())))
        if not curve:
            raise InputError("plot_loss takes a fitted model or estimator, or a dict of them.")
        steps, losses = zip(*curve, strict=True)
        marker = "o" if len(steps) < 30 else ""
        ax.plot(steps, losses, marker=marker, markersize=4, label=escaped(name))
        longest = max(longest, steps[-1])
    if longest > 50:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=0)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.locator_params(axis="x", integer=True)
    if isinstance(models, Mapping):
        ax.legend(frameon=False)
    return ax


def plot_sigmoid(ax: Axes | None = None) -> Axes:
    """Plot the logistic function, which maps log-odds to probability.

    Parameters
    ----------
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> logitkit.plot_sigmoid().get_xlabel()
    'Log-odds z'
    """
    ax = labelled_axes(ax, "Log-odds z", "Probability 1 / (1 + exp(-z))")
    eta = np.linspace(-8, 8, 201)
    ax.plot(eta, Binomial().probabilities(eta[None].copy(), np.zeros(1))[1])
    ax.axhline(0.5, color=GREY, linewidth=0.6)
    ax.axvline(0, color=GREY, linewidth=0.6)
    return ax


def plot_boundary(
    model: Any, X: Any, y: Any = None, features: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the decision regions over two features, with the rows as points.

    The other features are held at their medians, or for a `Model` at typical values.

    Parameters
    ----------
    model : Model or estimator
        A model from `fit` or `load`, or a fitted estimator.
    X : array-like of shape (n_samples, n_features), DataFrame or path
        The rows to draw. For a `Model`, a table with its columns and its target.
    y : array-like of shape (n_samples,), default=None
        The class of each row. An estimator requires it.
    features : pair of str or int, default=None
        The names or positions of two numeric features. None takes the first two.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = logitkit.LogisticRegression().fit(X, y)
    >>> ax = logitkit.plot_boundary(model, X, y, features=[2, 3])
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('Feature 2', 'Feature 3')
    """
    features = None if features is None else np.ravel(np.array(features, object)).tolist()
    if features is not None and len(features) != 2:
        raise InputError(f"features must name two features, not {len(features)}.")
    plane = (
        _TablePlane(model, X, features)
        if isinstance(model, Model)
        else _ArrayPlane(model, X, y, features)
    )
    ax = labelled_axes(ax, *plane.names)
    low = np.nanmin(plane.points, axis=0)
    high = np.nanmax(plane.points, axis=0)
    # A model's transforms, such as a log, may be undefined beyond the range of the data.
    margin = 0.0 if isinstance(model, Model) else 0.05 * (high - low)
    grid = np.array(np.meshgrid(*np.linspace(low - margin, high + margin, _GRID_SIZE).T))
    probabilities = plane.probabilities(grid.reshape(2, -1).T).reshape(_GRID_SIZE, _GRID_SIZE, -1)
    shown = slice(None, None, len(plane.points) // _MAX_POINTS + 1)
    for index, label in enumerate(plane.classes):
        lead = probabilities[..., index] - np.delete(probabilities, index, axis=-1).max(axis=-1)
        if lead.max() > 0:
            ax.contourf(*grid, lead, [0, 2], colors=[colour(index)], alpha=0.15)
        if lead.max() > 0 > lead.min():
            ax.contour(*grid, lead, [0], colors=GREY, linewidths=0.8)
        x1, x2 = plane.points[shown][plane.y[shown] == index].T
        ax.scatter(x1, x2, s=16, color=colour(index), label=escaped(label), zorder=3, clip_on=False)
    ax.legend()
    return ax


class _ArrayPlane:
    def __init__(self, estimator: Any, X: Any, y: Any, features: Sequence[Any] | None) -> None:
        if (
            y is None
            or len(y) != np.shape(X)[0]
            or not np.isin(y, getattr(estimator, "classes_", [])).all()
        ):
            raise InputError(
                "plot_boundary needs a fitted estimator, and in y one of its classes for each row."
            )
        self._estimator = estimator
        self._frame = X if hasattr(X, "columns") else None
        values = np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float)
        names = list(getattr(X, "columns", [f"Feature {j}" for j in range(values.shape[1])]))
        indices = {key: j for j, name in enumerate(names) for key in (j, name)}
        if unknown := [key for key in features or (0, 1) if key not in indices]:
            raise InputError(f"X has no feature {listing(unknown)}.")
        self._indices = [indices[key] for key in features or (0, 1)]
        self._medians = np.median(values, axis=0)
        self.names = [names[j] for j in self._indices]
        self.points = values[:, self._indices]
        self.classes = list(estimator.classes_)
        self.y: Integers = np.searchsorted(estimator.classes_, np.asarray(y))

    def probabilities(self, points: Floats) -> Floats:
        rows: Any = np.tile(self._medians, (len(points), 1))
        rows[:, self._indices] = points
        if self._frame is not None:
            rows = type(self._frame)(dict(zip(self._frame.columns, rows.T, strict=True)))
        return self._estimator.predict_proba(rows)


class _TablePlane:
    def __init__(self, model: Model, data: Any, features: Sequence[Any] | None) -> None:
        self._model = model
        numbers = list(model.record.spec.numeric_inputs)
        self.names: list[Any] = [
            numbers[f] if f in range(len(numbers)) else f for f in features or (0, 1)
        ]
        if not set(self.names) <= set(numbers):
            raise InputError(f"Choose two of the model's numeric columns: {listing(numbers)}.")
        rows = evaluate_rows(model, data).rows
        self.points = np.column_stack([rows.columns.numbers[name].values for name in self.names])
        self.classes, self.y = model.classes, rows.y

    def probabilities(self, points: Floats) -> Floats:
        return self._model.scorer.at_typical_row(dict(zip(self.names, points.T, strict=True)))
