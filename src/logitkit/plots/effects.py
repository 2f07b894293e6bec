"""What a model says of its predictors."""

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
from logitkit.metrics.evaluation import judge
from logitkit.model import Model, check_model
from logitkit.plots.axes import GREY, colour, plain, prepared

MAX_TERMS = 30
_MAX_LEVELS = 12
_SAMPLE_ROWS = 400
_GRID = 30


def sampled(rows: Observations) -> Columns:
    """A fixed sample of the rows, drawn by their weights."""
    if rows.weights is None and len(rows.y) <= _SAMPLE_ROWS:
        return rows.columns
    chances = None if rows.weights is None else rows.weights / rows.weights.sum()
    return rows.columns.take(np.random.default_rng(0).choice(len(rows.y), _SAMPLE_ROWS, p=chances))


def odds_ratio_rows(model: Model, data: Any = None) -> pl.DataFrame:
    """The strongest terms. With data, a number's ratio is for a round step near its spread."""
    check_model(model)
    steps = {}
    for name, column in (
        sampled(judge(model, data).rows).numbers.items() if data is not None else ()
    ):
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
    """A forest plot of up to 30 terms. With `data`, numbers are shown per a typical step."""
    rows = odds_ratio_rows(model, data).to_dicts()
    ax = prepared(ax, "Odds ratio", "")
    names = []
    for index, row in enumerate(rows):
        low, ratio, high = np.exp(
            np.clip(np.array([row["ci_low"], row["estimate"], row["ci_high"]], float), -30, 30)
        )
        shade = GREY if low <= 1 <= high else colour(0)
        ax.plot([low, high], [index, index], color=shade, linewidth=1.4)
        ax.plot(ratio, index, "o", color=shade, markersize=4)
        name = f"{row['class']}: {row['term']}" if "class" in row else row["term"]
        names.append(plain(name, 32) + ("" if row["step"] == 1 else f", per {row['step']:,g}"))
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


def dependence(model: Model, rows: Observations, name: str) -> tuple[Any, Floats]:
    """Some values or labels of a column, and the mean probabilities with every row set to each."""
    columns = sampled(rows)
    spec, n = model.record.spec, columns.n_rows
    grid: Any
    if name in spec.input_order and name not in spec.value_columns:
        prepared = model.scorer.transform.prepare(columns)
        masks = (prepared.missing | {name: np.full(n, lacks)} for lacks in (False, True))
        both = [model.scorer.probabilities(columns, replace(prepared, missing=m)) for m in masks]
        return ["present", "missing"], np.mean(both, axis=1)
    if name in spec.categorical_inputs:
        known = spec.categorical_inputs[name]
        grid = [known.levels[index] for index in sorted(np.argsort(known.shares)[-_MAX_LEVELS:])]
    elif name in spec.numeric_inputs:
        filled = spec.numeric_inputs[name].filled
        values = filled(columns.numbers[name])
        grid = np.unique(np.quantile(values, np.linspace(0.02, 0.98, _GRID), method="nearest"))
        if len(grid) == 1:  # Its other values are rare, as those of a flag may be.
            values = filled(rows.columns.numbers[name])
            grid = np.unique([values.min(), grid[0], values.max()])
    else:
        raise InputError(f"The model has no column {name!r}. {suggestion(name, spec.input_order)}")
    frequencies = columns.take(np.tile(np.arange(n), len(grid)))
    if isinstance(grid, list):
        varied = CategoricalColumn(name, np.arange(len(grid)).repeat(n), grid)
        frequencies = replace(frequencies, categoricals=frequencies.categoricals | {name: varied})
    else:
        numbers = NumericColumn(name, grid.repeat(n), None, spec.numeric_inputs[name].kind)
        frequencies = replace(frequencies, numbers=frequencies.numbers | {name: numbers})
    chances = model.scorer.probabilities(frequencies)
    return grid, chances.reshape(len(grid), n, -1).mean(axis=1)


def n_levels(model: Model, name: str) -> int:
    """Two, if only whether the column is missing is used."""
    spec = model.record.spec
    return len(spec.categorical_inputs[name].levels) if name in spec.value_columns else 2


def plot_effect(model: Model, data: Any, column: str, ax: Axes | None = None) -> Axes:
    """The mean probability as one column varies, with the others as in a sample of rows."""
    grid, chances = dependence(model, judge(model, data).rows, column)
    is_binary = len(model.classes) == 2
    are_labels = isinstance(grid, list)
    outcome = f"Chance of {plain(model.classes[1], 20)}" if is_binary else "Chance"
    ax = prepared(ax, *((outcome, "") if are_labels else (column, outcome)))
    for shown, index in enumerate([1] if is_binary else range(min(len(model.classes), 10))):
        style = {"color": colour(shown), "label": plain(model.classes[index], 14), "clip_on": False}
        points = (
            (chances[:, index], range(len(grid)), "o")
            if are_labels
            else (grid, chances[:, index], "o-" if len(grid) < 6 else "-")
        )
        ax.plot(*points, **style)
    (ax.xaxis if are_labels else ax.yaxis).set_major_formatter(lambda value, _: f"{100 * value:g}%")
    (ax.set_xlim if are_labels else ax.set_ylim)(0, None)
    ax.locator_params("x", nbins=5)  # Long numbers would touch.
    if are_labels:
        ax.set_yticks(range(len(grid)), [plain(label, 18) for label in grid])
        ax.set_ylim(len(grid) - 0.5, -0.5)
        ax.grid(axis="y", linewidth=0.4)
        if len(grid) < (total := n_levels(model, column)):
            ax.set_ylabel(f"The commonest {len(grid)} of {total:,}")
    if not is_binary:
        ax.legend(fontsize="x-small", framealpha=0.7, edgecolor="none")
    return ax


def plot_path(path: Any, ax: Axes | None = None) -> Axes:
    """Coefficients against C, of `logitkit.path` or of a model fitted with C="cv"."""
    if isinstance(path, Model):
        path.cross_validation()
        assert path.record.search is not None
        Cs, lines = path.record.search.Cs, path.record.search.paths
        ax = prepared(ax, "C (weaker penalty to the right)", "Coefficient, as penalised")
        ax.axvline(path.record.statistics.C or 0, color=GREY, linestyle=":")
    else:
        Cs, coefs = path.Cs, path.coefs.reshape(len(path.Cs), -1)
        names = np.resize(
            range(path.coefs.shape[2]) if path.feature_names is None else path.feature_names,
            coefs.shape[1],
        )
        lines = [(names[j], coefs[:, j]) for j in np.argsort(-np.abs(coefs).sum(axis=0))[:100]]
        ax = prepared(ax, "C (weaker penalty to the right)", "Coefficient")
    for index, (name, values) in enumerate(lines):
        ax.semilogx(
            Cs,
            values,
            **({"label": plain(name, 22)} if index < 8 else {"color": GREY, "linewidth": 0.5}),
        )
    ax.legend(fontsize="x-small", framealpha=0.7, edgecolor="none")
    return ax


def plot_cross_validation(model: Model, ax: Axes | None = None) -> Axes:
    """Held-out log loss against C, with a band of one standard error and the chosen value."""
    Cs, losses, errors = model.cross_validation().to_numpy().T
    ax = prepared(ax, "C (weaker penalty to the right)", "Cross-validated log loss")
    ax.semilogx(Cs, losses)
    ax.fill_between(Cs, losses - errors, losses + errors, alpha=0.2)
    ax.axvline(model.record.statistics.C or 0, color=GREY, linestyle=":")
    return ax
