"""Logistic regression."""

from ._logistic import LogisticRegression

__all__ = ["LogisticRegression"]
