"""What runs in one process computes a Dask collection only if that is safe."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from simdlearn import TSNE
from simdlearn.manifold import trustworthiness


@pytest.fixture
def huge(counted):
    return counted(da.zeros((10**12, 4), chunks=(10**11, 4)))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_tsne_computes_what_fits(labelled, cut, storage):
    X = storage(labelled(200, 5)[0])
    assert_array_equal(TSNE().fit_transform(cut(X, 50, 50, known=False)), TSNE().fit_transform(X))


def test_tsne_refuses_what_does_not_fit(huge):
    with pytest.raises(MemoryError, match=r"Fit a sample.*transform\(X\)"):
        TSNE().fit(huge[0])
    assert not huge[1]


def test_tsne_of_a_sample_places_all_rows(counted):
    y = np.arange(3000) // 500
    X = np.random.default_rng(0).normal(size=(3000, 6)) + 8 * np.eye(6)[y]
    model = TSNE().fit(da.from_array(X, (400, 6))[::10])
    blocks, reads = counted(da.from_array(X, (400, 6)))
    lazy = model.transform(blocks)
    assert (lazy.shape, lazy.dtype, reads) == ((3000, 2), np.float32, [])
    with dask.config.set(scheduler="threads"):
        points = lazy.compute()
    assert_allclose(points, model.transform(X), atol=1e-3)
    assert KNeighborsClassifier().fit(model.embedding_, y[::10]).score(points, y) > 0.99


def test_trustworthiness_computes_what_fits(labelled, cut, huge):
    X, _ = labelled(200, 4)
    assert trustworthiness(cut(X, 70), cut(X[:, :2], 30)) == trustworthiness(X, X[:, :2])
    with pytest.raises(MemoryError, match="Pass a sample"):
        trustworthiness(huge[0], huge[0][:, :2])
    assert not huge[1]
