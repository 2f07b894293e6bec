"""The pictures that logistic regression is taught with."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.errors import InputError, listing
from logitkit.core import Binomial
from logitkit.metrics.evaluation import judge
from logitkit.model import Model
from logitkit.plots.axes import GREY, colour, plain, prepared

_GRID = 250
_MAX_POINTS = 2000


def plot_loss(models: Any, ax: Axes | None = None) -> Axes:
    """The objective by iteration, of a fitted model or estimator, or of a dict of them by name."""
    ax = prepared(ax, "Iteration (for descent, a pass over the rows)", "Mean objective")
    longest = 0
    for name, model in (models if isinstance(models, Mapping) else {"": models}).items():
        if not (
            model.record.loss_curve if isinstance(model, Model) else hasattr(model, "loss_curve_")
        ):
            raise InputError("plot_loss takes a fitted model or estimator, or a dict of them.")
        curve = (
            model.record.loss_curve if isinstance(model, Model) else enumerate(model.loss_curve_)
        )
        steps, losses = zip(*curve, strict=True)
        ax.plot(
            steps, losses, marker="o" if len(steps) < 30 else "", markersize=4, label=plain(name)
        )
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
    """The curve from log-odds to probability."""
    ax = prepared(ax, "Log-odds z", "Probability 1 / (1 + exp(-z))")
    scores = np.linspace(-8, 8, 201)
    ax.plot(scores, Binomial().probabilities(scores[None].copy(), np.zeros(1))[1])
    ax.axhline(0.5, color=GREY, linewidth=0.6)
    ax.axvline(0, color=GREY, linewidth=0.6)
    return ax


def plot_boundary(
    model: Any, X: Any, y: Any = None, features: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """The predicted class over two features, under the rows. Other features are at their medians.

    For an estimator, give X and y. For a model from `fit`, give its table as X. `features` are
    names or positions, and default to the first two.
    """
    features = None if features is None else np.ravel(np.array(features, object)).tolist()
    if features is not None and len(features) != 2:
        raise InputError(f"features must name two features, not {len(features)}.")
    plane = (
        _TablePlane(model, X, features)
        if isinstance(model, Model)
        else _ArrayPlane(model, X, y, features)
    )
    ax = prepared(ax, *plane.names)
    low = np.nanmin(plane.points, axis=0)
    high = np.nanmax(plane.points, axis=0)
    margin = 0.0 if isinstance(model, Model) else 0.05 * (high - low)  # A log has no margin.
    grid = np.array(np.meshgrid(*np.linspace(low - margin, high + margin, _GRID).T))
    chances = plane.probabilities(grid.reshape(2, -1).T).reshape(_GRID, _GRID, -1)
    shown = slice(None, None, len(plane.points) // _MAX_POINTS + 1)
    for index, label in enumerate(plane.classes):
        lead = chances[..., index] - np.delete(chances, index, axis=-1).max(axis=-1)
        if lead.max() > 0:
            ax.contourf(*grid, lead, [0, 2], colors=[colour(index)], alpha=0.15)
        if lead.max() > 0 > lead.min():
            ax.contour(*grid, lead, [0], colors=GREY, linewidths=0.8)
        own = plane.points[shown][plane.labels[shown] == index]
        ax.scatter(
            own[:, 0],
            own[:, 1],
            s=16,
            color=colour(index),
            label=plain(label),
            zorder=3,
            clip_on=False,
        )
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
        self.labels: Integers = np.searchsorted(estimator.classes_, np.asarray(y))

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
        rows = judge(model, data).rows
        self.points = np.column_stack([rows.columns.numbers[name].values for name in self.names])
        self.classes, self.labels = model.classes, rows.y

    def probabilities(self, points: Floats) -> Floats:
        return self._model.scorer.at_typical_row(dict(zip(self.names, points.T, strict=True)))
