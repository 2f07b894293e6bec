"""How well a model does on rows whose outcomes are known."""

from logitkit.evaluation.evaluating import evaluate

__all__ = ["evaluate"]
