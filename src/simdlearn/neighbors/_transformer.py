"""The KNeighborsTransformer estimator."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.neighbors import VALID_METRICS
from sklearn.neighbors import KNeighborsTransformer as _ScikitKNeighborsTransformer
from sklearn.utils.validation import check_is_fitted

from .._core.estimator import DropIn, overrides
from .._core.fitting import fit_method, usual_errors
from .._core.memory import require_memory
from .._core.threads import limit_threads, serial_blas
from .._core.validation import check_matrix, require_finite, stored_values
from .._core.versions import Interval, StrOptions
from ._search import ALIASES, Space, equal_weights, make_space
from ._search.vectors import NORMS
from ._stored import Stored, restored_rows, stored_rows

# Names that `pairwise_distances` does not know.
USUAL_NAMES = {"p": "minkowski", "infinity": "chebyshev", "tanimoto": "jaccard"}
MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
# At the peak: the search's label and distance, and the result's.
BYTES_PER_NEIGHBOR = 32

# Each model's index, and the rows that it is of. It stays out of the model, and so out of pickles.
_spaces: WeakKeyDictionary[Any, tuple[Stored, Space]] = WeakKeyDictionary()


class KNeighborsTransformer(DropIn, _ScikitKNeighborsTransformer):
    """Turns rows into the sparse graph of their nearest neighbours among the fitted rows.

    The model keeps a copy of the fitted rows, and so does its pickle.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether `transform` stores distances or ones.
    n_neighbors : int, default=5
        With distances, `transform` stores one more, since a fitted row is its own neighbour.
    algorithm : {"auto", "approximate", "ball_tree", "kd_tree", "brute"}, default="auto"
        "approximate" may miss 1% of the neighbours. The other names all mean the exact search.
    leaf_size : int, default=30
        Accepted as in scikit-learn, and without effect.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's, "tanimoto" (Jaccard), a function of two rows, or "precomputed".
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan, and 2 Euclidean.
    metric_params : dict, default=None
        Keyword arguments for the metric.
    n_jobs : int, default=None
        The most threads. None and -1 mean all cores.

    Attributes
    ----------
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had string column names.

    Examples
    --------
    >>> from simdlearn import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [4]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 3., 0.]])
    """

    _parameter_constraints = {
        "mode": [StrOptions({"distance", "connectivity"})],
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "algorithm": [StrOptions({"auto", "approximate", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "metric": [StrOptions(set(ALIASES).union(*VALID_METRICS.values())), callable],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }

    # scikit-learn's `kneighbors_graph` and `NearestNeighbors` read these and `_fit_X`.
    _tree, _fit_method = None, "brute"

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @property
    def _fit_X(self) -> Any:
        return restored_rows(self._rows)

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of X, an array or a sparse matrix, to search among."""
        X = check_matrix(X, self, reset=True)
        self.effective_metric_, self.effective_metric_params_ = _effective_metric(self)
        self._rows = stored_rows(X)
        self.n_samples_fit_ = self._n_features_out = X.shape[0]
        if self.metric == "precomputed":  # the search reads such rows only if asked about them
            require_finite(X, "KNeighborsTransformer")
            if stored_values(X).min(initial=0) < 0:
                raise ValueError("Negative values in data passed to precomputed distance matrix.")
        with limit_threads(self.n_jobs), serial_blas:
            _space_of(self)
        return self

    def transform(self, X: Any) -> Any:
        """The CSR graph from each row of X to the fitted rows, nearest first in each row."""
        check_is_fitted(self)
        n_neighbors = self.n_neighbors + (self.mode == "distance")
        return self.kneighbors_graph(X, mode=self.mode, n_neighbors=n_neighbors)

    @fit_method
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit(X).transform(X)`, in which a row comes before any copies of itself."""
        self.fit(X)
        cls, metric, n = KNeighborsTransformer, self.effective_metric_, self.n_samples_fit_
        methods = cls.fit, cls.transform, cls.kneighbors_graph, cls.kneighbors
        n_others = self.n_neighbors - (self.mode != "distance")
        # Under our own metrics a row is zero from itself, which allows a quicker search.
        is_ours = isinstance(metric, str) and ALIASES.get(metric, metric) in NORMS
        if not (is_ours and 0 < n_others < n) or any(overrides(self, m) for m in methods):
            return self.transform(X)
        distances, labels = _ranked(self, None, n_others)
        values = np.column_stack([np.zeros(n), distances]) if self.mode == "distance" else None
        return _graph(values, np.column_stack([np.arange(n, dtype=labels.dtype), labels]), n)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's nearest fitted rows, ascending, and their row numbers.

        Without X, each fitted row's nearest others. Both arrays are (n_queries, n_neighbors).
        """
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        distances, labels = _ranked(self, None if X is None else check_matrix(X, self), int(k))
        labels = labels.astype(np.intp)
        return (distances, labels) if return_distance else labels

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit_)."""
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if mode == "connectivity":
            distances, labels = None, self.kneighbors(X, k, return_distance=False)
        elif mode == "distance":
            distances, labels = self.kneighbors(X, k, return_distance=True)
        else:
            raise ValueError(
                f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
                "instead"
            )
        return _graph(distances, labels, self.n_samples_fit_)


def _effective_metric(model: KNeighborsTransformer) -> tuple[str | Callable, dict[str, Any]]:
    metric, parameters = model.metric, dict(model.metric_params or {})
    if metric == "pyfunc":
        if "func" not in parameters:
            raise ValueError("metric='pyfunc' needs a function, as metric_params={'func': ...}.")
        return parameters.pop("func"), parameters
    if callable(metric) or (metric := USUAL_NAMES.get(metric, metric)) != "minkowski":
        return metric, parameters
    p, w = parameters.pop("p", model.p), parameters.pop("w", None)
    if p is None:
        raise ValueError("The Minkowski metric needs p.")
    if w is None and p in MINKOWSKI_NAMES:
        return MINKOWSKI_NAMES[p], parameters
    return metric, {**parameters, "p": p, "w": w}


def _space_of(model: KNeighborsTransformer) -> Space:
    rows, space = _spaces.get(model, (None, None))
    if space is None or rows is not model._rows:
        metric, parameters = model.effective_metric_, model.effective_metric_params_
        space = make_space(model._fit_X, metric, parameters, owner="KNeighborsTransformer")
        _spaces[model] = model._rows, space
    return space


def _ranked(model: KNeighborsTransformer, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    n = model.n_samples_fit_
    n_queries = n if X is None else X.shape[0]
    if k > n - (X is None):
        raise ValueError(
            f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = "
            f"{k}, n_samples_fit = {n}, n_samples = {n_queries}"
        )
    job = f"Finding {k:,} neighbours for each of {n_queries:,} rows"
    require_memory(BYTES_PER_NEIGHBOR * n_queries * k, job, "Ask for fewer, or in batches of rows.")
    weigh = equal_weights if model.algorithm == "approximate" else None
    with limit_threads(model.n_jobs), serial_blas, usual_errors():
        distances, labels = _space_of(model).ranked(k, X, weigh)
    if labels.shape[1] < k or labels[:, -1].min() < 0:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only "
            f"{(labels >= 0).sum(axis=1).min()} neighbors in precomputed graph matrix. Decrease "
            "number of neighbors used or recompute the graph with more neighbors."
        )
    return distances, labels


def _graph(distances: np.ndarray | None, labels: np.ndarray, n_columns: int) -> Any:
    values = np.ones(labels.size) if distances is None else distances.ravel()
    row_start = np.arange(0, labels.size + 1, labels.shape[1])
    kind = (
        sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    )
    return kind((values, labels.ravel(), row_start), shape=(len(labels), n_columns))
