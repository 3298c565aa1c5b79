import inspect
import subprocess
import sys

import pytest

import simdlearn

# Settings with which each class can fit a few rows.
SETTINGS = {
    "LogisticRegression": {},
    "LogisticRegressionCV": {"Cs": 3, "cv": 3},
    "PCA": {"n_components": 2},
    "IncrementalPCA": {"n_components": 2},
    "TSNE": {"perplexity": 2},
}


@pytest.fixture(params=SETTINGS)
def estimator(request):
    """One unfitted model of each class."""
    return getattr(simdlearn, request.param)(**SETTINGS[request.param])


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
