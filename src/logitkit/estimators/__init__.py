"""Estimators for arrays and sparse matrices, with scikit-learn's interface."""

from logitkit.estimators.cross_validated import LogisticRegressionCV
from logitkit.estimators.encoder import TableEncoder
from logitkit.estimators.logistic import LogisticRegression
from logitkit.estimators.paths import path

__all__ = ["LogisticRegression", "LogisticRegressionCV", "TableEncoder", "path"]
