"""The parameters of every release of scikit-learn, beside whichever one is installed."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

from simdlearn import TSNE, LogisticRegression, LogisticRegressionCV
from simdlearn._core.versions import RELEASE
from simdlearn._patch import CLASSES

X, y = load_iris(return_X_y=True)
X, y = scale(X[20:, :3]), y[20:]
WEIGHTS = 1.0 + np.arange(len(y)) % 3
TIGHT = {"tol": 1e-8, "max_iter": 20_000, "random_state": 0}

# Each is run on the installed scikit-learn too, if that takes it.
SCRIPTS = [
    (LogisticRegression, options)
    for options in [
        {},
        {"C": 0.3, "class_weight": "balanced"},
        {"alpha": 3, "l1_ratio": 0.5},
        {"l1_ratio": 0.5, "solver": "saga"},
        {"penalty": "l1", "solver": "saga"},
        {"solver": "liblinear", "intercept_scaling": 3},
        {"solver": "liblinear", "class_weight": "balanced"},
        {"multi_class": "ovr", "class_weight": "balanced"},
        {"multi_class": "ovr", "class_weight": {0: 3, 2: 0.5}},
        {"multi_class": "multinomial"},
    ]
] + [
    (LogisticRegressionCV, {"cv": 2, "scoring": "neg_log_loss", **options})
    for options in [
        {"Cs": [0.01, 1.0]},
        {"alphas": [100.0, 1.0], "refit": False},
        {"Cs": [0.2, 1.0], "l1_ratios": [0.2, 0.7], "solver": "saga"},
        {"Cs": [0.01, 1.0], "use_legacy_attributes": True},
        {"Cs": [0.01, 1.0], "use_legacy_attributes": False},
        {"Cs": [0.01, 1.0], "multi_class": "ovr", "class_weight": "balanced"},
        {"Cs": [0.01, 1.0], "multi_class": "multinomial"},
    ]
]


def assert_same_attribute(ours, theirs, name):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    assert np.shape(ours) == np.shape(theirs), name
    if np.asarray(theirs).dtype.kind != "f":
        assert name == "n_iter_" or np.array_equal(ours, theirs), name
    elif name not in ("intercept_", "coefs_paths_"):  # an unpenalised softmax may shift
        assert_allclose(ours, theirs, atol=2e-4, err_msg=name)


@pytest.mark.filterwarnings("ignore")  # deprecations, and parameters that both ignore
@pytest.mark.parametrize("labels", [y, y // 2], ids=["three classes", "two"])
@pytest.mark.parametrize(("cls", "options"), SCRIPTS, ids=str)
def test_a_script_means_what_it_does_on_the_installed_release(cls, options, labels):
    try:
        theirs = cls._original(**options, **TIGHT).fit(X, labels, WEIGHTS)
    except (TypeError, ValueError):
        pytest.skip("this release refuses it")
    ours = cls(**options, **TIGHT).fit(X, labels, WEIGHTS)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-4)
    for name in dir(theirs):
        if name.endswith("_") and not name.startswith("_"):
            assert_same_attribute(getattr(ours, name), getattr(theirs, name), name)


@pytest.mark.parametrize(
    ("model", "same"),
    [
        (LogisticRegression(alpha=4), LogisticRegression(C=0.25)),
        (LogisticRegression(alpha=0), LogisticRegression(penalty=None)),
        (LogisticRegression(C="deprecated", solver="auto"), LogisticRegression(C=1)),
        (LogisticRegressionCV(alphas=[2, 0], cv=2), LogisticRegressionCV(Cs=[0.5, np.inf], cv=2)),
        (LogisticRegressionCV(alphas=3, cv=2), LogisticRegressionCV(Cs=3, cv=2)),
    ],
    ids=str,
)
def test_two_spellings_give_one_model(model, same):
    model, same = (clone(m).fit(X[30:, :2], y[30:]) for m in (model, same))
    assert model.solver_ == "lbfgs"
    for name in vars(same):
        if name in ("coef_", "C_", "alpha_", "Cs_", "alphas_"):
            assert_allclose(getattr(model, name), getattr(same, name), rtol=1e-9)


def test_n_iter_is_max_iter():
    model = TSNE(n_iter=260, learning_rate=100).fit(X[:40])
    assert_array_equal(
        model.embedding_, TSNE(max_iter=260, learning_rate=100).fit_transform(X[:40])
    )
    assert model.n_iter_ == 259


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(alpha=2, C=3), "not both"),
        (LogisticRegression(alpha=2, penalty=None), "contradicts"),
        (LogisticRegression(C="depreciated"), "'C' parameter"),
        (LogisticRegression(alpha=-1), "'alpha' parameter"),
        (LogisticRegression(multi_class="ova"), "'multi_class' parameter"),
        (LogisticRegression(multi_class="multinomial", solver="liblinear"), "multinomial"),
        (LogisticRegression(multi_class="removed", solver="liblinear"), "multiclass"),
        (LogisticRegressionCV(alphas=3, Cs=[1]), "not both"),
        (LogisticRegressionCV(alphas=[1, np.inf]), "alphas must be"),
        (LogisticRegressionCV(alphas=[-1]), "alphas must be"),
        (LogisticRegressionCV(use_legacy_attributes="no"), "'use_legacy_attributes' parameter"),
        (TSNE(n_iter=300, max_iter=400), "not both"),
    ],
    ids=str,
)
def test_conflicts_and_typos_are_errors(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("cls", [LogisticRegression, LogisticRegressionCV])
def test_a_misspelled_argument_of_fit_is_an_error(cls):
    with pytest.raises((TypeError, ValueError), match="sample_wieght"):
        cls().fit(X, y, sample_wieght=WEIGHTS)


@pytest.mark.parametrize("options", [{"multi_class": "ovr"}, {"solver": "liblinear"}], ids=str)
def test_one_against_the_rest_is_a_binary_fit_for_each_class(options):
    options = {"multi_class": "auto", **options}
    folds = list(StratifiedKFold(2).split(X, y))
    for model in LogisticRegression(**options), LogisticRegressionCV(Cs=3, cv=folds, **options):
        parts = [clone(model).fit(X, y == k, WEIGHTS) for k in range(3)]
        model.fit(X, y, WEIGHTS)
        assert_allclose(model.coef_, [part.coef_[0] for part in parts], atol=1e-9)
        sigmoids = expit(model.decision_function(X))
        assert_allclose(model.predict_proba(X), sigmoids / sigmoids.sum(axis=1, keepdims=True))
        with pytest.raises(ValueError, match="multi_class"):
            model.summary(X, y)
    assert_allclose(model.C_, [np.ravel(part.C_)[0] for part in parts])


def test_a_softmax_of_two_classes_penalises_both_scores():
    labels = y // 2

    def objective(terms):
        w = terms.reshape(2, 4)
        logs = log_softmax(X @ w[:, :3].T + w[:, 3], axis=1)
        return (w[:, :3] ** 2).sum() / 2 - 0.1 * logs[np.arange(len(y)), labels].sum()

    best = minimize(objective, np.zeros(8), tol=1e-9).x.reshape(2, 4)
    model = LogisticRegression(C=0.1, multi_class="multinomial", warm_start=True).fit(X, labels)
    assert_allclose(model.coef_, best[1:, :3], atol=1e-4)
    assert_allclose(model.predict_proba(X), softmax(X @ best[:, :3].T + best[:, 3], 1), atol=1e-4)
    assert model.fit(X, labels).n_iter_[0] <= 1


def test_multi_class_exists_only_if_it_was_given_or_scikit_learn_has_it():
    model = LogisticRegression()
    assert hasattr(model, "multi_class") == hasattr(model._original(), "multi_class")
    assert clone(model.set_params(multi_class="ovr")).multi_class == "ovr"


def test_verbose_needs_no_callbacks(capsys):
    model = LogisticRegression(verbose=1).fit(X, y)
    assert capsys.readouterr().out.count("loss") == model.n_iter_[0]
    assert hasattr(model, "set_callbacks") == hasattr(model._original, "set_callbacks")


@pytest.mark.parametrize("solver", ["lbfgs", "saga", "gd"])
def test_a_callback_stops_the_fit_if_it_would_stop_scikit_learn_s(solver):
    callback = pytest.importorskip("sklearn.callback")
    events = []

    class Stop(*[callback.FitCallback] * (RELEASE >= (1, 10))):
        def setup(self, estimator, context):
            pass

        def teardown(self, estimator, context):
            events.append("teardown")

        def on_fit_task_begin(self, estimator, context):
            pass

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            events.append((context.task_name, getattr(fitted_estimator, "coef_", None)))
            return True

    model = LogisticRegression(solver=solver, max_iter=10_000, tol=1e-2 if solver == "gd" else 1e-4)
    model.set_callbacks(Stop()).fit(X, y)
    assert [events[0][0], events[-2][0], events[-1]] == ["lbfgs-iter", "fit", "teardown"]
    if RELEASE >= (1, 10):
        assert (len(events), model.n_iter_[0], model.optimality_gap_) == (3, 1, np.inf)
        assert_array_equal(model.coef_, events[0][1])
    else:
        assert model.optimality_gap_ < 1e-2


@pytest.mark.filterwarnings("ignore:Inconsistent values")
@pytest.mark.skipif("SIMDLEARN_EXCHANGE" not in os.environ, reason="needs another environment")
def test_models_stored_beside_other_releases_give_their_answers(answers, estimators):
    """Each environment leaves its models in one folder, and opens all that it finds there."""
    models = estimators + [cls(**options) for cls, options in SCRIPTS]
    models = [m for m in models if RELEASE < (1, 8) or getattr(m, "solver", "") != "liblinear"]
    stored = [(model.fit(X, y), answers(model, X)) for model in models]
    folder = Path(os.environ["SIMDLEARN_EXCHANGE"])
    folder.mkdir(exist_ok=True)
    (folder / f"{RELEASE}.pickle").write_bytes(pickle.dumps(stored))
    for path in folder.glob("*.pickle"):
        for model, expected in pickle.loads(path.read_bytes()):
            assert type(model) in CLASSES and repr(model)
            for name, value in answers(model, X).items():
                assert_allclose(value, expected[name], atol=1e-6, err_msg=f"{path.name} {model}")
            if hasattr(model, "score"):
                assert np.isfinite(model.score(X, y))
