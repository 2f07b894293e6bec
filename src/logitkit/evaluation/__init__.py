"""How well a model does on rows whose outcomes are known."""
