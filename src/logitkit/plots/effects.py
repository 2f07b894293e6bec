"""Plots of the coefficients: odds ratios, partial dependence, and the choice of penalty."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib import ticker
from matplotlib.axes import Axes

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError, suggestion
from logitkit.columns.types import CategoricalColumn, NumericColumn
from logitkit.design.dataset import Columns, Observations
from logitkit.metrics.evaluation import evaluate_rows
from logitkit.model import Model, check_model
from logitkit.plots.axes import GREY, colour, escaped, labelled_axes

MAX_TERMS = 30
_MAX_LEVELS = 12
_SAMPLE_ROWS = 400
_GRID_SIZE = 30
_C_LABEL = "C (weaker penalty to the right)"


def sample_rows(rows: Observations) -> Columns:
    """Draw a reproducible sample of the rows, with probability proportional to weight."""
    if rows.weights is None and len(rows.y) <= _SAMPLE_ROWS:
        return rows.columns
    shares = None if rows.weights is None else rows.weights / rows.weights.sum()
    return rows.columns.take(np.random.default_rng(0).choice(len(rows.y), _SAMPLE_ROWS, p=shares))


def odds_ratio_rows(model: Model, data: Any = None) -> pl.DataFrame:
    """Select the strongest terms. With data, scale each by the power of 10 nearest its SD."""
    check_model(model)
    steps = {}
    numbers = {} if data is None else sample_rows(evaluate_rows(model, data).rows).numbers
    for name, column in numbers.items():
        values = column.values[np.isfinite(column.values)]
        if len(np.unique(values)) > 2:
            steps[name] = 10.0 ** np.round(np.log10(values.std()))
    table = model.coefficients().filter(pl.col("odds_ratio").is_not_null(), pl.col("estimate") != 0)
    step = pl.Series("step", [steps.get(term, 1.0) for term in table["term"]], pl.Float64)
    table = table.with_columns(step, pl.col("estimate", "ci_low", "ci_high") * step)
    strength = pl.coalesce(
        "z", pl.col("estimate") / pl.col("std_error") / pl.col("step"), "estimate"
    ).abs()
    return table.filter(strength.rank("ordinal", descending=True) <= MAX_TERMS)


def plot_odds_ratios(model: Model, data: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a forest plot of the odds ratios of the 30 strongest terms.

    A confidence interval that includes 1 is grey.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame, default=None
        A table with the model's columns and its target. With it, a numeric column's odds ratio
        is for the power of 10 nearest its standard deviation, and not for one unit.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> ax = logitkit.plot_odds_ratios(model, "examples/credit.csv")
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['Age, per 10', 'Records[T.yes]']
    """
    if not model.record.model_type.supports("odds ratios"):
        raise InputError(f"A {model.record.type_name} model has no odds ratios.")
    rows = odds_ratio_rows(model, data).to_dicts()
    ax = labelled_axes(ax, "Odds ratio", "")
    names = []
    for index, row in enumerate(rows):
        low, ratio, high = np.exp(
            np.clip(np.array([row["ci_low"], row["estimate"], row["ci_high"]], float), -30, 30)
        )
        shade = GREY if low <= 1 <= high else colour(0)
        ax.plot([low, high], [index, index], color=shade, linewidth=1.4)
        ax.plot(ratio, index, "o", color=shade, markersize=4)
        name = f"{row['class']}: {row['term']}" if "class" in row else row["term"]
        names.append(escaped(name, 32) + ("" if row["step"] == 1 else f", per {row['step']:,g}"))
    ax.axvline(1, color=GREY, linewidth=0.8)
    ax.set_xscale("log")
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    decades = np.ptp(np.log10(ax.get_xlim()))
    logarithmic = ticker.LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,), numticks=6)
    even = ticker.MaxNLocator(7, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_locator(logarithmic if decades > 0.8 else even)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    return ax


def partial_dependence(model: Model, rows: Observations, name: str) -> tuple[Any, Floats]:
    """Return a grid of a column's values, and the mean probabilities with all rows set to each."""
    columns = sample_rows(rows)
    spec, n = model.record.spec, columns.n_rows
    grid: Any
    if name in spec.input_order and name not in spec.value_columns:
        prepared = model.scorer.transform.prepare(columns)
        masks = (prepared.missing | {name: np.full(n, flag)} for flag in (False, True))
        both = [model.scorer.probabilities(columns, replace(prepared, missing=m)) for m in masks]
        return ["present", "missing"], np.mean(both, axis=1)
    if name in spec.categorical_inputs:
        variable = spec.categorical_inputs[name]
        grid = [
            variable.levels[index] for index in sorted(np.argsort(variable.shares)[-_MAX_LEVELS:])
        ]
    elif name in spec.numeric_inputs:
        impute = spec.numeric_inputs[name].filled
        values = impute(columns.numbers[name])
        grid = np.unique(np.quantile(values, np.linspace(0.02, 0.98, _GRID_SIZE), method="nearest"))
        if len(grid) == 1:  # The column is nearly constant, as a rare indicator is.
            values = impute(rows.columns.numbers[name])
            grid = np.unique([values.min(), grid[0], values.max()])
    else:
        raise InputError(f"The model has no column {name!r}. {suggestion(name, spec.input_order)}")
    tiled = columns.take(np.tile(np.arange(n), len(grid)))
    if isinstance(grid, list):
        varied = CategoricalColumn(name, np.arange(len(grid)).repeat(n), grid)
        tiled = replace(tiled, categoricals=tiled.categoricals | {name: varied})
    else:
        numbers = NumericColumn(name, grid.repeat(n), None, spec.numeric_inputs[name].kind)
        tiled = replace(tiled, numbers=tiled.numbers | {name: numbers})
    probabilities = model.scorer.probabilities(tiled)
    return grid, probabilities.reshape(len(grid), n, -1).mean(axis=1)


def n_levels(model: Model, name: str) -> int:
    """Count a column's levels. It has two if the model uses only its missing-value indicator."""
    spec = model.record.spec
    return len(spec.categorical_inputs[name].levels) if name in spec.value_columns else 2


def plot_effect(model: Model, data: Any, column: str, ax: Axes | None = None) -> Axes:
    """Plot the partial dependence of the predicted probability on one column.

    The probability is averaged over a sample of up to 400 rows, with the column set to each value
    in turn. A categorical column shows its 12 commonest levels.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        A table with the model's columns and its target.
    column : str
        The name of the column to vary, as it is in the data.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> ax = logitkit.plot_effect(model, "examples/credit.csv", "Age")
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('Age', 'Chance of bad')
    """
    grid, means = partial_dependence(model, evaluate_rows(model, data).rows, column)
    is_binary = len(model.classes) == 2
    is_categorical = isinstance(grid, list)
    outcome = f"Chance of {escaped(model.classes[1], 20)}" if is_binary else "Chance"
    ax = labelled_axes(ax, *((outcome, "") if is_categorical else (column, outcome)))
    for shown, index in enumerate([1] if is_binary else range(min(len(model.classes), 10))):
        name = escaped(model.classes[index], 14)
        style = {"color": colour(shown), "label": name, "clip_on": False}
        if is_categorical:
            ax.plot(means[:, index], range(len(grid)), "o", **style)
        else:
            ax.plot(grid, means[:, index], "o-" if len(grid) < 6 else "-", **style)
    probability_axis = ax.xaxis if is_categorical else ax.yaxis
    probability_axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    (ax.set_xlim if is_categorical else ax.set_ylim)(0, None)
    ax.locator_params("x", nbins=5)  # Long numbers would touch.
    if is_categorical:
        ax.set_yticks(range(len(grid)), [escaped(label, 18) for label in grid])
        ax.set_ylim(len(grid) - 0.5, -0.5)
        ax.grid(axis="y", linewidth=0.4)
        if len(grid) < (total := n_levels(model, column)):
            ax.set_ylabel(f"The commonest {len(grid)} of {total:,}")
    if not is_binary:
        ax.legend(fontsize="x-small", framealpha=0.7, edgecolor="none")
    return ax


def plot_path(path: Any, ax: Axes | None = None) -> Axes:
    """Plot the regularisation path: each coefficient against C.

    Parameters
    ----------
    path : Path or Model
        The result of `logitkit.path`, or a model fitted with ``C="cv"``. For a model, a dotted
        line marks the chosen C.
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
    >>> ax = logitkit.plot_path(logitkit.path(X, y == 2, Cs=10))
    >>> len(ax.lines)
    4
    """
    if isinstance(path, Model):
        path.cross_validation()  # Raises an error unless the model was fitted with C="cv".
        assert path.record.search is not None
        Cs, lines = path.record.search.Cs, path.record.search.paths
        ax = labelled_axes(ax, _C_LABEL, "Coefficient, as penalised")
        ax.axvline(path.record.statistics.C or 0, color=GREY, linestyle=":")
    else:
        Cs, coefs = path.Cs, path.coefs.reshape(len(path.Cs), -1)
        names = np.resize(
            range(path.coefs.shape[2]) if path.feature_names is None else path.feature_names,
            coefs.shape[1],
        )
        lines = [(names[j], coefs[:, j]) for j in np.argsort(-np.abs(coefs).sum(axis=0))[:100]]
        ax = labelled_axes(ax, _C_LABEL, "Coefficient")
    for index, (name, values) in enumerate(lines):
        if index < 8:
            ax.semilogx(Cs, values, label=escaped(name, 22))
        else:
            ax.semilogx(Cs, values, color=GREY, linewidth=0.5)
    ax.legend(fontsize="x-small", framealpha=0.7, edgecolor="none")
    return ax


def plot_cross_validation(model: Model, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated log loss against C.

    The band is one standard error each way, and a dotted line marks the chosen C.

    Parameters
    ----------
    model : Model
        A model fitted with ``C="cv"``.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", C="cv")
    >>> logitkit.plot_cross_validation(model).get_ylabel()
    'Cross-validated log loss'
    """
    Cs, losses, errors = model.cross_validation().to_numpy().T
    ax = labelled_axes(ax, _C_LABEL, "Cross-validated log loss")
    ax.semilogx(Cs, losses)
    ax.fill_between(Cs, losses - errors, losses + errors, alpha=0.2)
    ax.axvline(model.record.statistics.C or 0, color=GREY, linestyle=":")
    return ax
