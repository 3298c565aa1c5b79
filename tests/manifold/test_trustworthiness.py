import pytest
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness as reference_trustworthiness

from simdlearn.manifold import trustworthiness


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
@pytest.mark.parametrize("n", [60, 2600])
def test_trustworthiness(blobs, metric, n):
    X, _ = blobs(n)
    given = cdist(X, X) if metric == "precomputed" else X
    expected = reference_trustworthiness(given, X[:, :2], n_neighbors=7, metric=metric)
    assert trustworthiness(given, X[:, :2], n_neighbors=7, metric=metric) == pytest.approx(expected)
