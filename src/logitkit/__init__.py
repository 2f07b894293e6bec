"""Logistic regression from a raw table to a fitted, explained, saved model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logitkit.version import __version__ as __version__

if TYPE_CHECKING:
    from logitkit.errors import DataNotice, InputError, SeparationWarning
    from logitkit.estimators import LogisticRegression, LogisticRegressionCV, path
    from logitkit.fitting import fit
    from logitkit.model import Model, load
    from logitkit.options import GradientDescent, StochasticGradientDescent

__all__ = [
    "DataNotice",
    "GradientDescent",
    "InputError",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "SeparationWarning",
    "StochasticGradientDescent",
    "fit",
    "load",
    "path",
]

# Names load on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "DataNotice": "errors",
    "GradientDescent": "options",
    "InputError": "errors",
    "LogisticRegression": "estimators",
    "LogisticRegressionCV": "estimators",
    "Model": "model",
    "SeparationWarning": "errors",
    "StochasticGradientDescent": "options",
    "fit": "fitting",
    "load": "model",
    "path": "estimators",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"logitkit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
