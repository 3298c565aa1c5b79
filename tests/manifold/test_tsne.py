import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.neighbors import kneighbors_graph
from threadpoolctl import threadpool_limits

from simdlearn import TSNE
from simdlearn.manifold._embedding import problem


@pytest.fixture(scope="module")
def digits():
    return load_digits(return_X_y=True)


@pytest.mark.parametrize(
    ("method", "dims", "dof"),
    [("auto", 2, None), ("auto", 1, None), ("barnes_hut", 3, None), ("fft", 2, None)]
    + [("exact", 2, None), ("exact", 5, None), ("barnes_hut", 2, 0.6)],
)
def test_map_separates_clusters_and_reports_its_kl(isa, oracle, blobs, method, dims, dof):
    X, y = blobs(150)
    model = TSNE(dims, method=method, dof=dof, perplexity=15).fit(X)
    assert model.embedding_.shape == (150, dims) and model.embedding_.dtype == np.float32
    assert oracle.purity(model.embedding_, y) == 1
    P = oracle.joint(cdist(X, X), 15, k=149 if method == "exact" else None)
    expected = oracle.kl(P, model.embedding_, dof or max(dims - 1, 1))
    assert model.kl_divergence_ == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("options", [{}, {"method": "fft"}, {"learning_rate": 200}])
def test_digits_reach_the_known_divergence(oracle, digits, options):
    X, y = digits
    model = TSNE(**options).fit(X)
    assert model.kl_divergence_ < 0.765  # a thousand textbook steps reach about 0.75
    assert oracle.purity(model.embedding_, y) > 0.98


def test_numeric_learning_rate_takes_the_textbook_steps(oracle, blobs):
    X, _ = blobs(60)
    start = np.random.default_rng(0).normal(size=(60, 2))
    P, Y, velocity, gain = oracle.joint(cdist(X, X), 10), start, 0, 1
    for _ in range(10):
        w = oracle.weights(Y, 1)
        strength = (12 * P - w / w.sum()) * w
        gradient = 4 * (strength.sum(axis=1)[:, None] * Y - strength @ Y)
        gain = np.where(velocity * gradient < 0, gain + 0.2, gain * 0.8)
        velocity = 0.5 * velocity - 0.5 * gain * gradient
        Y = Y + velocity
    model = TSNE(perplexity=10, learning_rate=0.5, init=start, callback=lambda *_: True).fit(X)
    assert model.n_iter_ == 9
    np.testing.assert_allclose(model.embedding_, Y, atol=1e-4)


@pytest.mark.parametrize(("n", "method"), [(600, "auto"), (2600, "barnes_hut"), (9000, "auto")])
def test_same_bits_at_any_thread_count(blobs, n, method):
    X, _ = blobs(n)
    model = TSNE(method=method, perplexity=8, init="random", random_state=0, max_iter=250)
    with threadpool_limits({"simdlearn": 3}):
        threaded = model.fit_transform(X)
    np.testing.assert_array_equal(model.set_params(n_jobs=1).fit_transform(X), threaded)


def test_callback_watches_without_changing_the_run(blobs):
    X, seen = blobs(2600)[0], []
    watched = TSNE(perplexity=5, callback=lambda *state: seen.append(state)).fit(X)
    np.testing.assert_array_equal(watched.embedding_, TSNE(perplexity=5).fit_transform(X))
    assert [state[0] for state in seen] == list(range(9, watched.n_iter_ + 1, 10))
    assert seen[-1][1] < seen[0][1]
    np.testing.assert_allclose(seen[-1][2], watched.embedding_, atol=5)


def test_failed_fit_keeps_the_earlier_model(blobs):
    X, _ = blobs(100)
    model = TSNE().fit(X)
    before = model.embedding_
    with pytest.raises(ZeroDivisionError):
        model.set_params(callback=lambda *_: 1 / 0).fit(X[:50, :3])
    assert model.embedding_ is before and model.n_features_in_ == 10


def test_exaggeration_tightens_clusters(blobs):
    X, y = blobs(300)
    widths = [TSNE(exaggeration=e).fit_transform(X)[y == 0].std(axis=0).sum() for e in (1, 2)]
    assert widths[1] < widths[0] / 2


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_sweep_equals_separate_fits_on_one_search(monkeypatch, blobs, method):
    X, searches = blobs(200)[0], []
    perplexities = [5, 40, [5, 20]]
    expected = [TSNE(perplexity=p, method=method).fit_transform(X) for p in perplexities]
    make_space = problem.make_space
    monkeypatch.setattr(problem, "make_space", lambda *a: searches.append(a) or make_space(*a))
    models = TSNE(method=method).sweep(X, perplexities)
    assert len(searches) == 1
    for model, embedding in zip(models, expected, strict=True):
        np.testing.assert_array_equal(model.embedding_, embedding)
        np.testing.assert_array_equal(model.transform(X[:3]), embedding[:3])


@pytest.mark.parametrize("n_neighbors", [None, 15, 100])
def test_precomputed_under_the_default_init(oracle, digits, n_neighbors):
    X, y = digits
    given = kneighbors_graph(X, n_neighbors, mode="distance") if n_neighbors else cdist(X, X)
    before = given.copy()
    assert oracle.purity(TSNE(metric="precomputed").fit_transform(given), y) > 0.96
    assert (given != before).sum() == 0


def test_graph_with_isolated_rows(oracle, blobs):
    X, y = blobs(900)
    graph = sparse.block_diag([kneighbors_graph(X, 15, mode="distance"), sparse.csr_array((3, 3))])
    Y = TSNE(metric="precomputed").fit_transform(graph)
    assert np.isfinite(Y).all() and oracle.purity(Y[:900], y) > 0.99


@pytest.mark.parametrize("metric", ["cosine", "tanimoto", "manhattan", "correlation", "euclidean"])
def test_sparse_topics(oracle, metric):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=300)
    X = rng.poisson(0.005 + 0.4 * (np.arange(400) % 4 == y[:, None]) * (np.arange(400) < 240))
    dense, compressed = (TSNE(metric=metric).fit(form) for form in (X, sparse.coo_array(X)))
    assert oracle.purity(compressed.embedding_, y) > 0.97
    assert compressed.kl_divergence_ == pytest.approx(dense.kl_divergence_, rel=0.05)
    np.testing.assert_array_equal(compressed.transform(X[:50]), compressed.embedding_[:50])


def test_callable_metric(oracle, blobs):
    X, y = blobs(60)
    Y = TSNE(metric=lambda a, b: np.abs(a - b).max(), perplexity=8).fit_transform(X)
    assert oracle.purity(Y, y) == 1


@pytest.mark.parametrize(("n", "dims"), [(300, 2), (300, 1), (300, 4), (2700, 3)])
def test_transform(blobs, n, dims):
    X, y = blobs(n + 100)
    X[5], y[5] = X[2], y[2]
    train, new = X[:n].copy(), X[n:]
    model = TSNE(dims, method="exact" if dims > 3 else "auto").fit(train)
    train[:] = 0  # the model has its own copy
    before = model.embedding_.copy()
    placed = model.transform(new)
    np.testing.assert_array_equal(y[cdist(placed, before).argmin(axis=1)], y[n:])
    np.testing.assert_array_equal(model.embedding_, before)
    np.testing.assert_array_equal(np.vstack([model.transform(row[None]) for row in new]), placed)
    np.testing.assert_array_equal(model.transform(X[:7]), before[[0, 1, 2, 3, 4, 2, 6]])


@pytest.mark.parametrize(
    "options", [{}, {"exaggeration": 4}, {"exaggeration": 12}, {"perplexity": 200}]
)
def test_new_rows_lie_as_fitted_rows_do(digits, options):
    train, new = np.split(np.random.default_rng(0).permutation(digits[0]), [900])
    model = TSNE(**options).fit(train)
    Y = model.embedding_
    fitted, placed = np.sort(cdist(Y, Y))[:, 1:], np.sort(cdist(model.transform(new), Y))
    assert placed[:, 0].max() < 0.05 * np.ptp(Y, axis=0).max()
    # In a halo, the tenth nearest fitted row would be further away.
    ratios = np.quantile(placed[:, 9], [0.5, 0.9]) / np.quantile(fitted[:, 9], [0.5, 0.9])
    assert (ratios > 2 / 3).all() and (ratios < 1.25).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
def test_novelty_marks_a_digit_that_the_map_lacks(digits, metric):
    X, y = digits[0] + np.random.default_rng(0).normal(0, 0.1, digits[0].shape), digits[1]
    fitted = (y != 4) & (np.arange(len(y)) % 2 == 0)
    measure = "euclidean" if metric == "precomputed" else metric
    among, across = (cdist(rows, X[fitted], measure) for rows in (X[fitted], X[~fitted]))
    train, new = (among, across) if metric == "precomputed" else (X[fitted], X[~fitted])
    novelty = TSNE(metric=metric, callback=lambda *_: True).fit(train).novelty(new)
    expected = (np.sort(among)[:, 1] < across.min(axis=1, keepdims=True)).mean(axis=1)
    np.testing.assert_allclose(novelty, expected, atol=3 / len(among))
    is_four = y[~fitted] == 4  # of the others, 5% are expected, with a standard error of 1.1%
    assert (novelty[is_four] > 0.95).mean() > 0.9 and (novelty[~is_four] > 0.95).mean() < 0.085


def test_spectral_start_unrolls_a_sheet(monkeypatch):
    (X, along), starts, layout = make_swiss_roll(2000, random_state=0), [], problem.spectral_layout
    monkeypatch.setattr(
        problem, "spectral_layout", lambda *a: starts.append(layout(*a)) or starts[0]
    )
    TSNE(init="spectral", perplexity=10, callback=lambda *_: True).fit(X)
    assert abs(np.corrcoef(starts[0][:, 0], along)[0, 1]) > 0.97


def test_transform_follows_a_refit_and_checks_the_embedding(blobs):
    X, _ = blobs(200)
    model = TSNE().fit(X[:100])
    model.transform(X)
    np.testing.assert_array_equal(model.fit(X[100:]).transform(X[100:]), model.embedding_)
    model.embedding_ = model.embedding_[:10]
    with pytest.raises(ValueError, match="embedding_ must have 100 rows"):
        model.transform(X)


def test_transform_of_precomputed_distances(blobs):
    X, y = blobs(250)
    model = TSNE(metric="precomputed").fit(cdist(X[:200], X[:200]))
    placed = model.transform(cdist(X[200:], X[:200]))
    np.testing.assert_array_equal(y[cdist(placed, model.embedding_).argmin(axis=1)], y[200:])
