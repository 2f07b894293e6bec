"""Tests and diagnostics of a fitted model. Each returns a Polars frame."""

from logitkit.diagnostics.inflation import vif
from logitkit.diagnostics.influence import influence
from logitkit.diagnostics.margins import marginal_effects
from logitkit.diagnostics.parallel_slopes import proportional_odds_test
from logitkit.diagnostics.term_tests import lr_tests

__all__ = ["influence", "lr_tests", "marginal_effects", "proportional_odds_test", "vif"]
