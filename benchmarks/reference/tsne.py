"""Exact t-SNE in vectorised NumPy, as van der Maaten and Hinton describe it."""

import numpy as np


def squared_distances(X: np.ndarray) -> np.ndarray:
    norms = np.sum(X**2, axis=1)
    return np.maximum(norms[:, None] + norms - 2 * X @ X.T, 0)


def joint_probabilities(X: np.ndarray, perplexity: float) -> np.ndarray:
    """Bisect on every row's log precision at once, until its entropy is log(perplexity)."""
    D = squared_distances(X)
    others = ~np.eye(len(X), dtype=bool)
    D -= D.min(axis=1, where=others, initial=np.inf, keepdims=True)
    D *= others / D.mean()
    log_beta, step = np.zeros((len(X), 1)), 8.0
    for _ in range(25):
        beta = np.exp(log_beta)
        weights = np.exp(-beta * D) * others
        total = weights.sum(axis=1, keepdims=True)
        entropy = np.log(total) + beta * (weights * D).sum(axis=1, keepdims=True) / total
        log_beta += np.where(entropy > np.log(perplexity), step, -step)
        step /= 2
    conditional = weights / total
    return (conditional + conditional.T) / (2 * len(X))


def tsne(X: np.ndarray, perplexity: float = 30, n_steps: int = 1000) -> np.ndarray:
    P = joint_probabilities(X, perplexity)
    Y = 1e-4 * np.random.default_rng(0).standard_normal((len(X), 2))
    velocity, gain = np.zeros_like(Y), np.ones_like(Y)
    for step in range(n_steps):
        exaggeration, momentum = (12, 0.5) if step < 250 else (1, 0.8)
        w = 1 / (1 + squared_distances(Y))
        np.fill_diagonal(w, 0)
        strength = (exaggeration * P - w / w.sum()) * w
        gradient = 4 * (strength.sum(axis=1)[:, None] * Y - strength @ Y)
        gain = np.where(velocity * gradient < 0, gain + 0.2, np.maximum(gain * 0.8, 0.01))
        velocity = momentum * velocity - 50 * gain * gradient
        Y += velocity
    return Y
