"""Logistic regression from a raw table to a fitted, explained, saved model."""

from importlib import import_module
from typing import TYPE_CHECKING

from logitkit._utils.version import __version__ as __version__

# Type checkers read these imports. Each star stands for that package's `__all__`.
if TYPE_CHECKING:
    from logitkit._fit import fit as fit
    from logitkit._utils.errors import DataNotice as DataNotice
    from logitkit._utils.errors import InputError as InputError
    from logitkit._utils.errors import SeparationWarning as SeparationWarning
    from logitkit.diagnostics import *  # noqa: F403
    from logitkit.estimators import *  # noqa: F403
    from logitkit.export import *  # noqa: F403
    from logitkit.metrics.evaluation import evaluate as evaluate
    from logitkit.model import Model as Model
    from logitkit.model import load as load
    from logitkit.options import GradientDescent as GradientDescent
    from logitkit.options import StochasticGradientDescent as StochasticGradientDescent
    from logitkit.plots import *  # noqa: F403
    from logitkit.reporting import *  # noqa: F403
else:
    # At run time a name is imported on first use, so a command loads only the libraries it needs.
    _NAMES = {
        "_fit": "fit",
        "_utils.errors": "DataNotice InputError SeparationWarning",
        "diagnostics": "influence lr_tests marginal_effects proportional_odds_test vif",
        "estimators": "LogisticRegression LogisticRegressionCV TableEncoder path",
        "export": "to_onnx to_sql",
        "metrics.evaluation": "evaluate",
        "model": "Model load",
        "options": "GradientDescent StochasticGradientDescent",
        "plots": """plot_boundary plot_calibration plot_confusion plot_cross_validation plot_effect
            plot_ks plot_lift plot_loss plot_odds_ratios plot_path plot_precision_recall plot_roc
            plot_sigmoid""",
        "reporting": "report",
    }
    _MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"logitkit.{_MODULE_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
