"""From columns to the terms of a model: a recipe that is learnt once and replayed exactly."""
