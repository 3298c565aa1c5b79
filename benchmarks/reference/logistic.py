"""Logistic regression by batch gradient descent: once in plain Python, and once in NumPy."""

import math

import numpy as np


def python_gradient_descent(
    X: list[list[float]], y: list[int], learning_rate: float, n_steps: int, C: float = 1.0
) -> tuple[list[float], float]:
    w, b = [0.0] * len(X[0]), 0.0
    for _ in range(n_steps):
        w_gradient, b_gradient = [weight / C for weight in w], 0.0
        for row, label in zip(X, y, strict=True):
            score = b + sum(value * weight for value, weight in zip(row, w, strict=True))
            error = 1 / (1 + math.exp(-score)) - label
            for j, value in enumerate(row):
                w_gradient[j] += error * value
            b_gradient += error
        w = [weight - learning_rate * g / len(X) for weight, g in zip(w, w_gradient, strict=True)]
        b -= learning_rate * b_gradient / len(X)
    return w, b


def numpy_gradient_descent(
    X: np.ndarray, y: np.ndarray, learning_rate: float, n_steps: int, C: float = 1.0
) -> tuple[np.ndarray, float]:
    m, n_features = X.shape
    w, b = np.zeros(n_features), 0.0
    for _ in range(n_steps):
        error = 1 / (1 + np.exp(-(X @ w + b))) - y
        w -= learning_rate * (X.T @ error + w / C) / m
        b -= learning_rate * error.sum() / m
    return w, b
