import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import make_blobs

from simdlearn import LogisticRegression, LogisticRegressionCV
from simdlearn._core import runtime, versions
from simdlearn._core.threads import serial_blas

# The clients that some tests import must not report on their use.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", ORT_DISABLE_TELEMETRY="1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--tables", default="0:60", help="START:STOP, the seeds of generated tables")
    parser.addoption(
        "--other-modules", action="store_true", help="run more of scikit-learn's tests, patched"
    )


def pytest_generate_tests(metafunc):
    if "table_seed" in metafunc.fixturenames:
        seeds = map(int, metafunc.config.getoption("tables").split(":"))
        metafunc.parametrize("table_seed", range(*seeds))


def pytest_itemcollected(item):
    if "isa" in item.fixturenames:
        item.add_marker("kernels")


@pytest.fixture(params=runtime.available_isas())
def isa(request):
    """Run the test on every kernel table that this CPU supports."""
    earlier = runtime.get_isa()
    runtime.set_isa(request.param)
    yield request.param
    runtime.set_isa(earlier)


@pytest.fixture(autouse=versions.RELEASE != (1, 9))
def defaults_of_one_release(request, monkeypatch):
    """The solvers' tests are written for scikit-learn 1.9's defaults, whichever is installed.

    Those of the contract and of the manual see the installed release's.
    """
    if request.path.parent.name == "compat" or request.path.name == "test_manual.py":
        return
    shared = {"solver": "lbfgs", "intercept_scaling": 1, "multi_class": "removed"}
    cv = {"Cs": 10, "l1_ratios": "warn", "penalty": "deprecated", "use_legacy_attributes": "warn"}
    monkeypatch.setattr(LogisticRegression.__init__, "__defaults__", ("deprecated",))
    for cls, own in (LogisticRegression, {"C": 1.0, "l1_ratio": 0.0}), (LogisticRegressionCV, cv):
        for name, value in (shared | own).items():
            monkeypatch.setitem(cls.__init__.__kwdefaults__, name, value)
            monkeypatch.setitem(cls._defaults, name, value)
    monkeypatch.setattr(versions, "BALANCES_WEIGHTS", True)
    monkeypatch.setattr(versions, "FLOAT64_SOLVERS", {"liblinear"})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def blobs():
    def make(n, p=10):
        return make_blobs(n, p, centers=5, random_state=0)

    return make


@pytest.fixture
def figures():
    """Draw without a display, and close the figures afterwards."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def quiet_blas():
    """An oracle's many small factorisations crawl when BLAS threads fight over busy cores."""
    with serial_blas:
        yield
