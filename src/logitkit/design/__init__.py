"""Build the design matrix: `learn` makes a design spec from the data, and `spec` applies it."""
