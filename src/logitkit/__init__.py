"""Logistic regression from a raw table to a fitted, explained, saved model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logitkit._utils.version import __version__ as __version__

if TYPE_CHECKING:
    from logitkit._fit import fit
    from logitkit._utils.errors import DataNotice, InputError, SeparationWarning
    from logitkit.diagnostics import (
        influence,
        lr_tests,
        marginal_effects,
        proportional_odds_test,
        vif,
    )
    from logitkit.estimators import LogisticRegression, LogisticRegressionCV, TableEncoder, path
    from logitkit.export import to_onnx, to_sql
    from logitkit.metrics.evaluation import evaluate
    from logitkit.model import Model, load
    from logitkit.options import GradientDescent, StochasticGradientDescent
    from logitkit.plots import (
        plot_boundary,
        plot_calibration,
        plot_confusion,
        plot_cross_validation,
        plot_effect,
        plot_ks,
        plot_lift,
        plot_loss,
        plot_odds_ratios,
        plot_path,
        plot_precision_recall,
        plot_roc,
        plot_sigmoid,
    )
    from logitkit.reporting import report

__all__ = [
    "DataNotice",
    "GradientDescent",
    "InputError",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "SeparationWarning",
    "StochasticGradientDescent",
    "TableEncoder",
    "evaluate",
    "fit",
    "influence",
    "load",
    "lr_tests",
    "marginal_effects",
    "path",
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
    "proportional_odds_test",
    "report",
    "to_onnx",
    "to_sql",
    "vif",
]

# Names load on first use, so that a command pays only for the libraries it needs.
_NAMES = {
    "diagnostics": "influence lr_tests marginal_effects proportional_odds_test vif",
    "metrics.evaluation": "evaluate",
    "_utils.errors": "DataNotice InputError SeparationWarning",
    "estimators": "LogisticRegression LogisticRegressionCV TableEncoder path",
    "export": "to_onnx to_sql",
    "_fit": "fit",
    "model": "Model load",
    "options": "GradientDescent StochasticGradientDescent",
    "plots": " ".join(name for name in __all__ if name.startswith("plot_")),
    "reporting": "report",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"logitkit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
