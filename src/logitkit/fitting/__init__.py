"""From a table to a model."""

from logitkit.fitting.pipeline import fit

__all__ = ["fit"]
