"""Logistic regression."""

from ._logistic import LogisticRegression
from ._logistic_cv import LogisticRegressionCV

__all__ = ["LogisticRegression", "LogisticRegressionCV"]
