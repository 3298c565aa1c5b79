"""The objective and its minimum, in plain NumPy that shares nothing with the library."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax


def make_data(n_rows, n_features, n_classes=2, seed=0, signal=1.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    scores = X @ rng.normal(size=(n_features, n_classes)) * signal / n_features**0.5
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    return X, y


def make_text(n_rows, n_features, n_classes=2, seed=0, words=20):
    """Unit-length sparse rows, with a few common columns and many rare ones."""
    rng = np.random.default_rng(seed)
    columns = (n_features * rng.random((n_rows, words)) ** 3).astype(int)
    places = (np.repeat(np.arange(n_rows), words), columns.ravel())
    X = sparse.csr_array(
        (rng.random(columns.size) * (3 / words) ** 0.5, places), (n_rows, n_features)
    )
    scores = X @ rng.normal(size=(n_features, n_classes)) * 3
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def all_scores(scores):
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores


def cross_entropies(scores, y):
    scores = all_scores(scores)
    return logsumexp(scores - scores[np.arange(len(y)), y, None], axis=1)


def errors(scores, y):
    """Probability minus indicator, with a column for each score."""
    result = softmax(all_scores(scores), axis=1)
    result[np.arange(len(y)), y] = 0
    result[np.arange(len(y)), y] = -result.sum(axis=1)
    return result[:, -scores.shape[1] :]


def objective(model, X, y, weights=1.0):
    """The weighted cross-entropy plus the penalty over C."""
    W, b = model.coef_.astype(float), model.intercept_.astype(float)
    loss = (weights * cross_entropies(X @ W.T + b, np.searchsorted(model.classes_, y))).sum()
    if model.solver == "liblinear":
        W = np.append(W, b / model.intercept_scaling)
    r = model.l1_ratio
    return loss + ((1 - r) * (W**2).sum() / 2 + r * np.abs(W).sum()) / model.C


def minimum(X, y, C=1.0, weights=None, fit_intercept=True, n_steps=150):
    """The least L2 objective, by damped Newton steps on standardised columns."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, float)
    weights = np.ones(len(X)) if weights is None else weights
    X = X - np.median(X, axis=0) if fit_intercept else X
    scale = np.abs(X).max(axis=0)
    scale[scale == 0] = 1
    Z, l2 = X / scale, 1 / C / scale**2
    if fit_intercept:
        Z, l2 = np.column_stack([Z, np.ones(len(Z))]), np.append(l2, 0)
    K = y.max() + 1 if y.max() > 1 else 1
    W = np.zeros((K, Z.shape[1]))

    def value(W):
        return weights @ cross_entropies(Z @ W.T, y) + (l2 * W**2).sum() / 2

    for _ in range(n_steps):
        P = softmax(all_scores(Z @ W.T), axis=1)
        gradient = ((weights[:, None] * errors(Z @ W.T, y)).T @ Z + l2 * W).ravel()
        classes = range(P.shape[1])[-K:]

        def block(k, m, P=P):
            h = P[:, k] * (np.delete(P, k, axis=1).sum(axis=1) if k == m else -P[:, m])
            return (Z.T * (weights * h)) @ Z

        H = np.block([[block(k, m) for m in classes] for k in classes]) + np.diag(np.tile(l2, K))
        root = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1))
        step = np.linalg.solve(H / root / root[:, None] + 1e-13 * np.eye(len(H)), gradient / root)
        step /= root
        before = value(W)
        trials = (W - 0.5**i * step.reshape(W.shape) for i in range(25))
        better = next((trial for trial in trials if value(trial) < before * (1 - 1e-15)), None)
        if better is None:
            break
        W = better
    return value(W)


def sparse_minimum(model, X, y, weights=1.0):
    """The least L2 objective, by SciPy's L-BFGS from the model, until the gradient proves it."""

    def value_and_gradient(flat):
        terms = flat.reshape(len(model.coef_), -1)
        W, scores = terms[:, :-1], X @ terms[:, :-1].T + terms[:, -1]
        residuals = weights * errors(scores, y).T
        of_intercepts = residuals.sum(axis=1) * model.fit_intercept
        gradient = np.column_stack([residuals @ X + W / model.C, of_intercepts])
        value = (weights * cross_entropies(scores, y)).sum() + (W**2).sum() / (2 * model.C)
        return value, gradient.ravel()

    start = np.column_stack([model.coef_, model.intercept_]).ravel().astype(float)

    def stop_when_proved(intermediate_result):
        value, gradient = value_and_gradient(intermediate_result.x)
        if model.C * gradient @ gradient / 2 < 1e-8 * value:
            raise StopIteration

    options = {"ftol": 0, "gtol": 0, "maxcor": 5}
    found = minimize(
        value_and_gradient, start, (), "L-BFGS-B", True, callback=stop_when_proved, options=options
    )
    assert model.C * found.jac @ found.jac / 2 < 1e-7 * found.fun
    return found.fun


def assert_optimal(model, X, y, weights=None, gap=1e-6):
    best = minimum(X, y, model.C, weights, model.fit_intercept)
    reached = objective(model, X, y, 1.0 if weights is None else weights)
    assert abs(reached / best - 1) < gap


def l1_violation(model, X, y, weights=1.0):
    """How far the optimality conditions are from holding, as a share of the L1 strength."""
    W, r = model.coef_.astype(float), model.l1_ratio
    residuals = (weights * errors(X @ W.T + model.intercept_, y).T) * model.C
    gradient = residuals @ X + (1 - r) * W
    excess = np.where(W != 0, np.abs(gradient + r * np.sign(W)), np.abs(gradient) - r)
    at_intercept = np.abs(residuals.sum(axis=1)).max() if model.fit_intercept else 0
    return max(excess.max(), at_intercept) / r
