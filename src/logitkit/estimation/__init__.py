"""Estimate the coefficients: maximum likelihood, Firth's method, penalties and their tuning."""
