"""How far a model is from its optimum, however badly the columns are scaled.

Newton's method goes on from the model, by QR of the weighted rows and with a barrier for an L1
term. Both ends are measured in extended precision, so whatever gain it reports is real.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.optimize import linprog

# Of an L1 problem's features, so many that the model does not use may join.
SPARE_FEATURES = 25


def log_probabilities(scores):
    if scores.shape[1] == 1:
        scores = np.column_stack([0 * scores, scores])
    scores = scores - scores.max(axis=1, keepdims=True)
    rest = np.sort(np.exp(scores), axis=1)[:, :-1].sum(axis=1, keepdims=True)
    return scores - np.log1p(rest)


def cross_entropy(Z, y, weights, W):
    return -(weights * log_probabilities(Z @ W.T)[np.arange(len(y)), y]).sum()


def gradient(Z, y, weights, W):
    errors, own = np.exp(log_probabilities(Z @ W.T)), (np.arange(len(y)), y)
    errors[own] = 0
    errors[own] = -errors.sum(axis=1)
    return (weights * errors.T[-len(W) :]) @ Z


def weighted_rows(Z, weights, W):
    """A with A'A = the Hessian of the cross-entropy."""
    P = np.exp(log_probabilities(Z @ W.T))
    if len(W) == 1:
        return np.sqrt(weights * P.prod(axis=1))[:, None] * Z
    mixing = np.sqrt(weights[:, None] * P)[:, :, None] * (np.eye(len(W)) - P[:, None])
    return np.einsum("ikl,ij->iklj", mixing, Z).reshape(P.size, -1)


def triangle(A):
    return qr(A, mode="raw", check_finite=False)[1]


def newton(Z, y, weights, W, l1, l2, barrier):
    def penalty(W):
        """Its value, slope and curvature, with |w| smoothed by at most the barrier."""
        root = np.hypot(barrier, l1 * W)
        value = root - barrier * np.log(barrier + root) + l2 * W**2 / 2
        slope = l1**2 * W / (barrier + root) + l2 * W
        return value.sum(), slope, l1**2 * barrier / (root * (barrier + root)) + l2

    def objective(W):
        return cross_entropy(Z, y, weights, W) + penalty(W)[0]

    rooted_at = np.inf
    for _ in range(60):
        if not abs(Z @ W.T - rooted_at).max() < 0.1:
            A, rooted_at = triangle(weighted_rows(Z, weights, W)), Z @ W.T
        _, slope, curvature = penalty(W)
        slopes = (gradient(Z, y, weights, W) + slope).ravel()
        ridge = np.sqrt(curvature.ravel() + 1e-23 * (A**2).sum(axis=0) + 1e-200)
        R = triangle(np.vstack([A, np.diag(ridge)]))
        step = solve_triangular(R, solve_triangular(R, slopes, trans="T")).reshape(W.shape)
        now = objective(W)
        trials = (W - 0.5**i * step for i in range(50))
        better = next((trial for trial in trials if objective(trial) < now), None)
        if better is None:
            break
        W = better
        if slopes @ step.ravel() < 1e-13 * now:
            break
    return W


def true_gap(model, X, y, weights=None):
    """(objective - least found) / least found, for the coefficients as they are stored."""
    X, y = np.asarray(X, float), np.searchsorted(model.classes_, y)
    weights = np.ones(len(X)) if weights is None else weights
    n, p = X.shape
    C, ratio = model._strength()
    shares = np.ones(p + 1)
    shares[p] = 1 / model.intercept_scaling if model.solver == "liblinear" else 0
    l1, l2 = shares * ratio / C, shares**2 * (1 - ratio) / C
    centre = np.median(X, axis=0) if model.fit_intercept and not shares[p] else np.zeros(p)
    Z = np.column_stack([X.astype(np.longdouble) - centre, np.full(n, model.fit_intercept)])
    W = np.column_stack([model.coef_, model.intercept_]).astype(np.longdouble)
    W[:, p] += W[:, :p] @ centre

    scores = Z @ W.T  # both ends share its rounding, so that only their difference counts

    def objective(V):
        own = log_probabilities(scores + Z @ (V - W).T)[np.arange(n), y]
        return (l1 * abs(V) + l2 * V**2 / 2).sum() - (weights * own).sum()

    reached, plain, start = objective(W), Z.astype(float), W.astype(float)
    if ratio:
        pulls = abs(gradient(plain, y, weights, start)).max(axis=0)
        used = start.any(axis=0) | (np.arange(p + 1) == p)
        used[np.argsort(np.where(used, 0, -pulls))[:SPARE_FEATURES]] = True
        best, barrier = start.copy(), 1e-10 * float(reached) / start[:, used].size
        parts = start[:, used], l1[used], l2[used]
        best[:, used] = newton(plain[:, used], y, weights, *parts, barrier)
    elif p > n:  # the optimum lies in the rows' span, which QR finds if the large columns lead
        order = np.argsort(-abs(plain[:, :p]).max(axis=0))
        basis = np.zeros((p + 1, n + 1))
        basis[order, :n], basis[p, n] = qr(plain[:, order].T, mode="economic", pivoting=True)[0], 1
        parts = start @ basis, 0, l2[-n - 1 :]
        best = newton((Z @ basis).astype(float), y, weights, *parts, 1e-100) @ basis.T
    else:
        best = newton(plain, y, weights, start, 0, l2, 1e-100)
    return float(reached / min(objective(best.astype(np.longdouble)), reached) - 1)


def separability_verdicts(X, y):
    """Whether some coefficients raise a row's margin and lower none, by a linear program.

    Its tolerance overlooks either small columns in a row with a huge value, or the other rows in
    that column, so it is asked both ways. Neither scaling changes the sign of any margin.
    """
    Z = np.column_stack([X - np.median(X, axis=0), np.ones(len(X))])
    Z = Z[:, Z.any(axis=0)]
    Z /= [np.median(abs(column[column != 0])) for column in Z.T]
    classes, verdicts = np.eye(y.max() + 1), set()
    for rows in Z, unit_rows(Z):
        basis, sizes, _ = np.linalg.svd(unit_rows(rows.T).T, full_matrices=False)
        rows = unit_rows(basis[:, sizes > 1e-12 * sizes[0]])
        contrasts = classes[y, None] - classes
        margins = np.einsum("ilk,ij->ilkj", contrasts, rows).reshape(len(y) * len(classes), -1)
        found = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
        verdicts |= {-found.fun > 1e-4} if found.success else {True, False}
    return verdicts


def unit_rows(A):
    return A / np.linalg.norm(A, axis=1, keepdims=True)
