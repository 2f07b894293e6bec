"""From a table to a model."""

from logitkit.fitting.fit import fit

__all__ = ["fit"]
