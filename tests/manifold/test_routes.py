"""Each route runs where the manual says that it does."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from simdlearn import TSNE
from simdlearn.manifold._embedding import problem
from simdlearn.manifold._forces import choice as forces
from simdlearn.neighbors._search import cells, coded, dense, make_space


@pytest.fixture
def calls(monkeypatch):
    """`calls(owner, name)` is a list that gains the arguments of each later call."""

    def watch(owner, name):
        seen, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(a) or function(*a, **k))
        return seen

    return watch


@pytest.mark.parametrize(
    ("container", "share", "metric", "space"),
    [
        (np.asarray, 0.1, "manhattan", "DenseSpace"),
        (sparse.csr_array, 0.6, "cosine", "DenseSpace"),
        (sparse.csr_array, 0.1, "euclidean", "SparseSpace"),
        (np.asarray, 0.6, "tanimoto", "SparseSpace"),
        (sparse.csr_array, 0.1, "mahalanobis", "WhitenedSpace"),
        (np.asarray, 0.6, "chebyshev", "ForeignSpace"),
        (np.asarray, 0.6, "precomputed", "PrecomputedSpace"),
    ],
)
def test_space(container, share, metric, space):
    X = container(np.random.default_rng(0).random((40, 40)) < share).astype(float)
    assert type(make_space(X, metric)).__name__ == space


@pytest.mark.parametrize(
    ("n", "p", "neighbors", "route"),
    [
        (2499, 5, "auto", "scan"),
        (2500, 5, "auto", "exact cells"),
        (2500, 250, "auto", "codes"),
        (5000, 125, "auto", "near cells"),
        (2500, 250, "exact", "exact cells"),
    ],
)
def test_search(calls, blobs, n, p, neighbors, route):
    searches, float64 = calls(cells.Cells, "search"), calls(dense, "cdist")
    codes = calls(coded.CodedCells, "_finish")
    X = blobs(n)[0] @ np.random.default_rng(0).normal(size=(10, p))
    TSNE(perplexity=5, neighbors=neighbors, callback=lambda *_: True).fit(X)
    ran = ["exact cells" if reach == 1 else "near cells" for _, _, reach, *_ in searches]
    assert (ran + ["codes"] * len(codes) or ["scan"]) == [route] and not float64


def test_only_rows_beyond_float32_are_searched_again(calls):
    X, float64 = np.random.default_rng(0).normal(size=(300, 4)), calls(dense, "cdist")
    X[:100] += 1e9
    make_space(X, "euclidean").nearest(10)
    assert sum(len(asked) for asked, *_ in float64) == 100


@pytest.mark.parametrize(
    ("n", "dims", "method", "routes"),
    [
        (700, 2, "auto", {"pairs"}),
        (701, 2, "exact", {"pairs"}),
        (701, 2, "auto", {"tree"}),
        (100, 2, "barnes_hut", {"tree"}),
        (701, 2, "fft", {"tree", "mesh"}),
        (8000, 2, "auto", {"tree", "mesh"}),
        (8000, 3, "auto", {"tree"}),
    ],
)
def test_forces(calls, blobs, n, dims, method, routes):
    seen = {
        "pairs": calls(forces, "AllPairs"),
        "tree": calls(forces, "QuadTree"),
        "mesh": calls(forces.MeshRepulsion, "repel"),
    }
    TSNE(dims, perplexity=5, method=method, max_iter=250).fit(blobs(n)[0])
    assert {route for route in seen if seen[route]} == routes


@pytest.mark.parametrize(
    ("options", "route"),
    [
        ({}, "principal"),
        ({"metric": "precomputed"}, "spectral"),
        ({"init": "spectral"}, "spectral"),
        ({"init": np.eye(50, 2)}, "given"),
    ],
)
def test_start(calls, blobs, options, route):
    seen = {name: calls(problem, f"{name}_layout") for name in ("principal", "spectral", "given")}
    X = blobs(50)[0]
    TSNE(**options).fit(cdist(X, X))
    assert [name for name in seen if seen[name]] == [route]


@pytest.mark.parametrize(("learning_rate", "first_check"), [("auto", 499), (200, 299)])
def test_small_gradient_ends_the_last_stage(capsys, blobs, learning_rate, first_check):
    model = TSNE(learning_rate=learning_rate, min_grad_norm=1e3, verbose=2).fit(blobs(100)[0])
    assert model.n_iter_ == first_check
    assert f"Iteration {first_check + 1}: gradient norm" in capsys.readouterr().out


@pytest.mark.parametrize(("patience", "last"), [(0, 349), (120, 449), (750, 999)])
def test_no_progress_ends_the_last_stage(monkeypatch, capsys, blobs, patience, last):
    monkeypatch.setattr(forces.Forces, "kl_divergence", lambda _: 1.0)
    model = TSNE(learning_rate=200, n_iter_without_progress=patience, min_grad_norm=0, verbose=2)
    assert model.fit(blobs(100)[0]).n_iter_ == last
    assert ("did not make any progress" in capsys.readouterr().out) == (last < 999)


def test_progress_keeps_the_descent_going(blobs):
    model = TSNE(learning_rate=1, n_iter_without_progress=0, min_grad_norm=0, max_iter=500)
    assert model.fit(blobs(300)[0]).n_iter_ == 499
