"""Pickles from each release must open, whole, in every later one.

Never rewrite a stored file. To add this release's, run this file with its version number.
"""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import simdlearn

FOLDER = Path(__file__).parent


def fitted_models(X, y):
    cv = {"Cs": 3, "cv": 2, "l1_ratios": (0, 1), "use_legacy_attributes": False}
    tsne = {"perplexity": 5, "store_rows": True}
    neighbors = simdlearn.KNeighborsTransformer(metric="manhattan", algorithm="approximate")
    return {
        "LogisticRegression": simdlearn.LogisticRegression().fit(X, y),
        "LogisticRegressionCV": simdlearn.LogisticRegressionCV(**cv).fit(X, y),
        "PCA": simdlearn.PCA(2, whiten=True).fit(X),
        "IncrementalPCA": simdlearn.IncrementalPCA(2).partial_fit(X[:38]).partial_fit(X[38:]),
        "TSNE": simdlearn.TSNE(**tsne).fit(X),
        "sparse TSNE": simdlearn.TSNE(metric="cosine", **tsne).fit(sparse.csr_array(X)),
        "wide IncrementalPCA": simdlearn.IncrementalPCA(2).partial_fit(X[:4]),
        "TSNE by covariance": simdlearn.TSNE(exaggeration=2, metric="mahalanobis", **tsne).fit(X),
        "TSNE without rows": simdlearn.TSNE(perplexity=5).fit(X),
        "TruncatedSVD": simdlearn.TruncatedSVD(2).fit(X),
        "KNeighborsTransformer": simdlearn.KNeighborsTransformer().fit(X),
        "sparse KNeighborsTransformer": neighbors.fit(sparse.csr_array(X * (X > 1))),
    }


def answer(model, X):
    if not getattr(model, "store_rows", True):
        return model.embedding_
    if isinstance(model, simdlearn.KNeighborsTransformer):
        return model.kneighbors(X)[0]
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.transform(X)


def sample(seed):
    y = np.arange(40) % 3
    return np.random.default_rng(seed).normal(size=(40, 5)) + 2 * np.eye(5)[y], y


def stored_cases():
    for path in sorted(FOLDER.glob("*.pickle")):
        release = pickle.loads(path.read_bytes())
        for name, entry in release["models"].items():
            yield pytest.param(release["X"], release["new"], *entry, id=f"{path.stem} {name}")


@pytest.mark.parametrize(("X", "new", "stored", "expected"), list(stored_cases()))
def test_stored_model_gives_its_answers(isa, X, new, stored, expected):
    model = pickle.loads(stored)
    # t-SNE places a row by iteration, on arithmetic that depends on the CPU.
    tolerance = 0.05 if isinstance(model, simdlearn.TSNE) else 1e-9
    np.testing.assert_allclose(answer(model, new), expected, atol=tolerance)
    again = pickle.loads(pickle.dumps(model))
    assert again.get_params().keys() == type(model)().get_params().keys()
    np.testing.assert_array_equal(answer(again, new), answer(model, new))
    if isinstance(model, simdlearn.IncrementalPCA):
        whole = simdlearn.PCA(2).fit(np.vstack([X[: int(model.n_samples_seen_)], new]))
        np.testing.assert_allclose(model.partial_fit(new).components_, whole.components_, atol=1e-9)


def test_there_are_stored_models():
    assert len(list(stored_cases())) >= len(fitted_models(*sample(0)))


def test_fitted_state_is_arrays_and_builtins():
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.split(".")[0] == "numpy" or name in simdlearn.__all__, (module, name)
            return super().find_class(module, name)

    for model in fitted_models(*sample(0)).values():
        answer(model, sample(1)[0])
        assert type(Strict(io.BytesIO(pickle.dumps(model))).load()) is type(model)


if __name__ == "__main__":
    (X, y), (new, _) = sample(0), sample(1)
    models = {n: (pickle.dumps(m), answer(m, new)) for n, m in fitted_models(X, y).items()}
    with open(FOLDER / f"{sys.argv[1]}.pickle", "xb") as file:
        pickle.dump({"X": X, "new": new, "models": models}, file)
