"""A subclass's override takes effect wherever it does in scikit-learn, or is refused."""

import inspect
import pickle
from functools import wraps

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from simdlearn import PCA, IncrementalPCA, LogisticRegression, to_sklearn
from simdlearn._core.versions import RELEASE

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning"),  # of scikit-learn's own fits
    pytest.mark.filterwarnings("ignore::DeprecationWarning:sklearn"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
# These describe an estimator, and neither library's answers depend on how often they are called.
PROTOCOL = ("set_", "get_params", "get_metadata_routing")


def public_methods(cls):
    names = [name for name, _ in inspect.getmembers(cls, inspect.isfunction)]
    return [name for name in names if not name.startswith(("_", *PROTOCOL))]


def call_graph(model, names, X, y):
    """Each of these methods, with each that it reaches if a subclass overrides them all."""
    cls, edges = type(model), set()

    def override(name):
        @wraps(getattr(cls, name))
        def method(self, *args, **kwargs):
            edges.add((caller, name))
            return getattr(cls, name)(self, *args, **kwargs)

        return method

    model = type("Child", (cls,), {name: override(name) for name in names})(**model.get_params())
    for caller in ["fit", *names]:
        accepted = inspect.signature(getattr(cls, caller)).parameters
        rows = np.ones((1, len(model.components_))) if caller == "inverse_transform" else X
        getattr(model, caller)(
            *(data for name, data in [("X", rows), ("y", y)] if name in accepted)
        )
    return edges


def test_the_same_methods_reach_an_override(estimator, iris):
    X, y = iris[0][::10], iris[1][::10]
    theirs = to_sklearn(estimator)
    if hasattr(theirs, "angle"):
        theirs.set_params(method="exact", min_grad_norm=1e9)
    names = public_methods(type(theirs))
    assert call_graph(estimator, names, X, y) == call_graph(theirs, names, X, y)


def with_both_bases(model, **methods):
    """Instances of one subclass of our class, and of scikit-learn's."""
    for base in model, to_sklearn(model):
        own = {name: method(getattr(type(base), name)) for name, method in methods.items()}
        yield type("Child", (type(base),), own)(**base.get_params())


def changed(change):
    return lambda method: lambda self, *args: change(method(self, *args))


@pytest.mark.parametrize("n_rows", [100, 150])
@pytest.mark.parametrize(
    "methods",
    [
        {"decision_function": changed(lambda scores: 1 - scores / 2)},
        {"predict_proba": changed(lambda p: (p + 1) / (p.shape[1] + 1))},
        {"predict": changed(lambda labels: labels[::-1])},
    ],
    ids=lambda methods: next(iter(methods)),
)
def test_a_classifier_s_overrides_give_scikit_learn_s_answers(methods, n_rows, iris, assert_alike):
    X, y = iris[0][:n_rows], iris[1][:n_rows]
    ours, theirs = with_both_bases(LogisticRegression(solver="newton-cg", tol=1e-9), **methods)
    assert_alike(ours.fit(X, y), theirs.fit(X, y), tolerance=1e-5)
    assert ours.score(X, y) == theirs.score(X, y)


def test_an_assignment_to_the_instance_is_an_override_too(iris):
    model = LogisticRegression().fit(*iris)
    model.decision_function = lambda X: np.eye(3)[[2] * len(X)]
    assert set(model.predict(iris[0])) == {2}


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("name", ["get_covariance", "get_precision"])
def test_pca_s_overrides_give_scikit_learn_s_answers(name, k, iris, assert_alike):
    ours, theirs = with_both_bases(PCA(k), **{name: changed(lambda matrix: matrix + np.eye(4))})
    assert_alike(ours.fit(iris[0]), theirs.fit(iris[0]))
    assert ours.score(iris[0]) == pytest.approx(theirs.score(iris[0]))


def test_fit_gives_each_batch_to_an_overridden_partial_fit(iris):
    def clipping(method):
        return lambda self, X, **options: method(self, X.clip(max=X.mean()), **options)

    pandas = pytest.importorskip("pandas")
    X = pandas.DataFrame(iris[0], columns=list("abcd"))
    ours, theirs = with_both_bases(IncrementalPCA(4, batch_size=37), partial_fit=clipping)
    assert_allclose(ours.fit(X[::2]).fit(X).transform(X), theirs.fit(X).transform(X), atol=1e-9)


def test_a_private_hook_that_would_be_ignored_is_refused(estimator, iris):
    package = estimator._original.__module__.rpartition(".")[0]
    hooks = [
        name
        for name, method in inspect.getmembers(estimator._original, inspect.isfunction)
        if method.__module__.startswith(package) and name[0] == "_" and name[-1] != "_"
    ]
    for name in set(hooks) - {"_get_scorer", "_predict_proba_lr"}:  # called; called only by super()
        child = type("Child", (type(estimator),), {name: lambda self: None})
        with pytest.raises(TypeError, match=f"Child redefines the private {name},"):
            child(**estimator.get_params()).fit(*iris)


class OwnFit(PCA):
    def fit(self, X, y=None):
        return self._fit(X)

    def _fit(self, X):
        self.mean_, self.components_ = X.mean(axis=0), np.eye(1, 4)
        return self


def test_a_hook_is_refused_only_where_it_would_have_been_called(iris):
    X = iris[0]
    assert_allclose(OwnFit().fit(X).transform(X)[:, 0], X[:, 0] - X[:, 0].mean())
    with pytest.raises(TypeError, match="_transform"):
        type("Child", (OwnFit,), {"_transform": None})().fit(X).transform(X)


def test_a_subclass_s_own_checks_run_at_every_fit(iris):
    class Picky(PCA):
        def _validate_params(self):
            if self.limit < 0:
                raise ValueError("negative limit")

    model = Picky()
    model.limit = 1
    model.fit(iris[0]).limit = -1
    with pytest.raises(ValueError, match="negative limit"):
        model.fit(iris[0])


class Focal(LogisticRegression):
    def __init__(self, alpha=(0.2, 0.8), C=0.5):
        super().__init__(C=C)
        self.alpha = alpha


class Forwarding(LogisticRegression):
    def __init__(self, alpha=2.0):
        super().__init__(alpha=alpha)


class Bare(LogisticRegression):
    def __init__(self, C=0.5):
        self.C = C


@pytest.mark.parametrize("child", [Focal, Forwarding, Bare])
def test_a_subclass_may_have_its_own_parameters(child, iris, assert_alike):
    if child is Focal and RELEASE >= (1, 10):
        pytest.skip("alpha is scikit-learn's own parameter")
    model = pickle.loads(pickle.dumps(clone(child()).fit(*iris)))
    assert_alike(model, LogisticRegression(C=0.5).fit(*iris))
