"""One HTML file that explains a model."""

from logitkit.reporting.page import report

__all__ = ["report"]
