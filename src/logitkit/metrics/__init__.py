"""Measure how well a model predicts rows whose outcomes are known."""
