"""A fitted model: immutable data that predicts, explains and saves itself."""

from logitkit.model.model import Model, load

__all__ = ["Model", "load"]
