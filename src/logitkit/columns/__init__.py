"""Infer the type of each column, and convert its stored values to numbers or levels."""
