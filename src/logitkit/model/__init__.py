"""A fitted model: immutable data that predicts, explains and saves itself."""

from logitkit.model.model import Model, as_model, check_model, load

__all__ = ["Model", "as_model", "check_model", "load"]
