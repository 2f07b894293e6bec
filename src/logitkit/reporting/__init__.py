"""The HTML report of a model."""

from logitkit.reporting.page import report

__all__ = ["report"]
