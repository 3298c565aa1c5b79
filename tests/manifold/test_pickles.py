import copy
import io
import pickle

import joblib
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline

from simdlearn import TSNE

X, NEW = np.split(np.random.default_rng(0).random((70, 400)), [60])
METRICS = ["euclidean", "cosine", "jaccard", "chebyshev", "seuclidean", "mahalanobis"]


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", METRICS)
def test_pickle_has_no_room_for_a_row(container, metric):
    rows = container(X * (X < 0.3))
    for model in TSNE(metric=metric).fit(rows), *TSNE(metric=metric).sweep(rows, [5]):
        model.transform(NEW)
        file = io.BytesIO()
        joblib.dump(make_pipeline(model), file)
        assert max(len(pickle.dumps(model)), file.tell()) < model.embedding_.nbytes + 4 * X.shape[1]


def test_model_without_rows_keeps_its_map_and_says_what_transform_needs():
    model = TSNE().fit(X)
    loaded = reloaded(model)
    np.testing.assert_array_equal(loaded.embedding_, model.embedding_)
    assert loaded.get_params() == model.get_params()
    for rowless in loaded, copy.deepcopy(loaded), reloaded(loaded.set_params(store_rows=True)):
        with pytest.raises(ValueError, match="store_rows=True"):
            rowless.transform(NEW)
    np.testing.assert_array_equal(loaded.fit(X).transform(NEW), model.transform(NEW))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_copies_and_stored_rows_transform(container):
    model = TSNE().fit(container(X))
    expected = model.transform(NEW)
    twins = [copy.copy(model), copy.deepcopy(model), copy.deepcopy(make_pipeline(model))[0]]
    assert not any(X[0].tobytes() in pickle.dumps(twin) for twin in (model, *twins))
    stored = reloaded(reloaded(copy.copy(model).set_params(store_rows=True)))
    for twin in model, *twins, stored:
        np.testing.assert_array_equal(twin.transform(NEW), expected)
    assert not np.shares_memory(twins[1].embedding_, model.embedding_)
    assert X[0].tobytes() not in pickle.dumps(stored.set_params(store_rows=False))


def test_precomputed_distances_need_no_rows():
    model, new = TSNE(metric="precomputed").fit(cdist(X, X)), cdist(NEW, X)
    np.testing.assert_array_equal(reloaded(model).transform(new), model.transform(new))
