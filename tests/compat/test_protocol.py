"""The classes keep scikit-learn's interface, and use none of its solvers."""

import inspect
import re
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from simdlearn import (
    PCA,
    TSNE,
    IncrementalPCA,
    KNeighborsTransformer,
    LogisticRegression,
    LogisticRegressionCV,
    TruncatedSVD,
)

X, y = load_iris(return_X_y=True)
OWN_DEFAULTS = {("TSNE", "method"): "auto"}
SOLVER_FILE = re.compile(
    r"sklearn.(linear_model|decomposition|manifold|neighbors|svm|_loss|utils.optimize)\b"
)
# What is inherited from those files: it describes an estimator, and computes nothing.
INHERITED = {"__sklearn_tags__", "_n_features_out", "get_metadata_routing", "densify", "sparsify"}
# This only hands our predictions to the scorer that `scoring` names.
SCORING = {"LogisticRegressionCV.score", "LogisticRegressionCV._get_scorer"}


def base_of(estimator):
    name = type(estimator).__name__
    classes = type(estimator).__mro__
    return next(c for c in classes if c.__name__ == name and c.__module__.startswith("sklearn."))


@parametrize_with_checks(
    [
        LogisticRegression(),
        LogisticRegressionCV(Cs=3, cv=3),
        PCA(),
        PCA(1, whiten=True),
        IncrementalPCA(),
        TruncatedSVD(1),
        KNeighborsTransformer(),
        TSNE(perplexity=2, store_rows=True),  # one check calls transform on a pickled model
    ]
)
@pytest.mark.filterwarnings("default")  # the checks provoke warnings on purpose
def test_check_estimator(estimator, check):
    check(estimator)


def test_every_parameter_of_scikit_learn_s_is_taken(estimator):
    """This fails when a new release gains a parameter, or changes a default."""
    cls = type(estimator)
    ours, theirs = (inspect.signature(c).parameters for c in (cls, base_of(estimator)))
    for place, (name, parameter) in enumerate(theirs.items()):
        assert parameter.kind is parameter.KEYWORD_ONLY or list(ours)[place] == name
        assert ours[name].default == OWN_DEFAULTS.get((cls.__name__, name), parameter.default), name
    assert set(cls._parameter_constraints) == set(ours)


def test_the_classes_inherit_from_one_another_as_scikit_learn_s_do():
    assert issubclass(LogisticRegressionCV, LogisticRegression)
    assert not issubclass(IncrementalPCA, PCA)


def test_every_method_is_overridden_with_the_same_arguments(estimator):
    for name, theirs in inspect.getmembers(base_of(estimator), inspect.isfunction):
        if name.startswith(("_", "set_")) or name in INHERITED or theirs.__qualname__ in SCORING:
            continue
        ours = getattr(type(estimator), name)
        assert not SOLVER_FILE.search(ours.__module__), name
        wanted = list(inspect.signature(theirs).parameters)
        assert list(inspect.signature(ours).parameters)[: len(wanted)] == wanted, name


def solver_calls(model, data):
    """The functions in scikit-learn's solver files that run when every method is used."""
    calls = set()

    def record(frame, event, argument):
        if event == "call" and SOLVER_FILE.search(frame.f_code.co_filename):
            calls.add(frame.f_code.co_qualname)

    with_labels = ("fit", "fit_transform", "partial_fit", "score")
    without = ("transform", "predict", "predict_proba", "predict_log_proba", "decision_function")
    earlier = sys.getprofile()
    sys.setprofile(record)
    try:
        for name in (*with_labels, *without, "score_samples"):
            if hasattr(model, name):
                getattr(model, name)(*((data, y) if name in with_labels else (data,)))
        if hasattr(model, "inverse_transform"):
            model.inverse_transform(model.transform(data))
        if hasattr(model, "get_covariance"):
            model.get_covariance(), model.get_precision()
    finally:
        sys.setprofile(earlier)
    return {name for name in calls - SCORING if name.rpartition(".")[2] not in INHERITED}


@pytest.mark.parametrize("wrap", [np.asarray, np.float32, sparse.csr_array])
def test_no_call_reaches_scikit_learn_s_solvers(estimator, wrap):
    assert solver_calls(estimator, wrap(X)) == set()


@pytest.mark.parametrize(
    ("model", "parameter", "values"),
    [
        (LogisticRegression(), "solver", ["saga", "sag", "newton-cg", "newton-cholesky"]),
        (LogisticRegression("elasticnet"), "l1_ratio", [0.5, 1]),
        (PCA(2), "svd_solver", ["full", "covariance_eigh", "arpack", "randomized"]),
        (PCA(), "n_components", ["mle", 0.9]),
        (TSNE(), "method", ["exact", "barnes_hut", "fft"]),
        (TSNE(), "metric", ["cosine", "manhattan"]),
    ],
)
def test_no_setting_reaches_scikit_learn_s_solvers(model, parameter, values):
    for value in values:
        assert solver_calls(clone(model).set_params(**{parameter: value}), X) == set(), value


def test_scikit_learn_s_own_class_would_be_noticed():
    assert "PCA._fit_full" in solver_calls(base_of(PCA())(), X)
