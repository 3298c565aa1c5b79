import inspect
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_iris

import simdlearn

# Settings with which each class can fit a few rows.
SETTINGS = {
    "LogisticRegression": {},
    "LogisticRegressionCV": {"Cs": 3, "cv": 3},
    "PCA": {"n_components": 2},
    "IncrementalPCA": {"n_components": 2},
    "TruncatedSVD": {},
    "KNeighborsTransformer": {"n_neighbors": 2},
    "TSNE": {"perplexity": 2},
}


@pytest.fixture(params=SETTINGS)
def estimator(request):
    """One unfitted model of each class."""
    return getattr(simdlearn, request.param)(**SETTINGS[request.param])


@pytest.fixture
def estimators():
    return [getattr(simdlearn, name)(**settings) for name, settings in SETTINGS.items()]


@pytest.fixture
def iris():
    return load_iris(return_X_y=True)


@pytest.fixture
def answers(iris):
    """What a fitted model says of the irises, by each of its methods that has a namesake."""

    def of(model, X=iris[0]):
        methods = ("decision_function", "predict", "predict_proba", "predict_log_proba")
        methods += ("transform", "score_samples")
        original = getattr(model, "_original", model)
        found = {name: getattr(model, name)(X) for name in methods if hasattr(original, name)}
        if "transform" in found and hasattr(model, "inverse_transform"):
            found["inverse_transform"] = model.inverse_transform(found["transform"])
        found = found or {"embedding_": model.embedding_}
        # Of a neighbour graph, only the distances: tied neighbours may be chosen either way.
        return {k: v.data if hasattr(v, "toarray") else np.asarray(v) for k, v in found.items()}

    return of


@pytest.fixture
def assert_alike(answers):
    def check(model, other, *X, tolerance=1e-8):
        ours, theirs = answers(model, *X), answers(other, *X)
        assert ours.keys() == theirs.keys()
        for name in ours:
            np.testing.assert_allclose(ours[name], theirs[name], tolerance, tolerance, err_msg=name)

    return check


@pytest.fixture
def run_alone():
    """Call a test file's function in a new process, which may crash, hang or be limited."""

    def run(function, *arguments):
        file, name = inspect.getfile(function), function.__name__
        code = f"import runpy; runpy.run_path({file!r})[{name!r}](*{arguments!r})"
        result = subprocess.run(
            [sys.executable, "-X", "faulthandler", "-c", code],
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr

    return run
