"""The terms of a model as data, and their application to rows in fitting and in prediction."""
