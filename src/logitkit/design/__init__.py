"""From typed columns to the design matrix."""
