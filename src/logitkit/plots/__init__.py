"""Plots of models. Each function draws on given or new Matplotlib axes, and returns them."""

from logitkit.plots.effects import plot_cross_validation, plot_effect, plot_odds_ratios, plot_path
from logitkit.plots.performance import (
    plot_calibration,
    plot_confusion,
    plot_ks,
    plot_lift,
    plot_precision_recall,
    plot_roc,
)
from logitkit.plots.textbook import plot_boundary, plot_loss, plot_sigmoid

__all__ = [
    "plot_boundary",
    "plot_calibration",
    "plot_confusion",
    "plot_cross_validation",
    "plot_effect",
    "plot_ks",
    "plot_lift",
    "plot_loss",
    "plot_odds_ratios",
    "plot_path",
    "plot_precision_recall",
    "plot_roc",
    "plot_sigmoid",
]
