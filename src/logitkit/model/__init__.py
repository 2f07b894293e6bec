"""A fitted model: immutable data that predicts, explains and saves itself."""

from logitkit.model.model import Model, check_model, load

__all__ = ["Model", "check_model", "load"]
