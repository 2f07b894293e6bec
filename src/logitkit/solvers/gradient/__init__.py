"""Gradient descent: full-batch, mini-batch and stochastic."""
