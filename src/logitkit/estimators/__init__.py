"""Estimators for arrays and sparse matrices, with scikit-learn's interface."""

from logitkit.estimators.logistic import LogisticRegression

__all__ = ["LogisticRegression"]
