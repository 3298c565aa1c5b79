"""Placing new rows in a fitted model's map, and telling which of them do not belong."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...neighbors._search import Neighbors, PrecomputedSpace, Space, Units, make_space
from ...neighbors._stored import restored_rows
from .._affinity import calibrate
from .placement import Placer
from .problem import Affinities, neighbor_count

# Choosing a start costs the square of the neighbours, and more than these hardly move a point.
MAX_PERPLEXITY = 30.0


class _Search:
    """What a model's first `transform` builds. It stays out of the model, and so out of pickles."""

    def __init__(self, training: dict[str, Any], embedding: np.ndarray) -> None:
        self.training, self.embedding = training, embedding.copy()
        self.perplexities = [min(training["perplexity"], MAX_PERPLEXITY)]
        self.placer = Placer(embedding, training["dof"], training.get("exaggeration", 0))
        self.space: Space | None = None
        if training["rows"] is not None:
            rows = restored_rows(training["rows"])
            self.space = make_space(rows, training["metric"], training["metric_params"])

    def nearest(self, X: Any) -> tuple[Neighbors, Units]:
        space = self.space or PrecomputedSpace(X, "TSNE")
        k = neighbor_count(self.perplexities, len(self.embedding))
        is_exact = self.training["neighbors"] == "exact"
        weigh = None if is_exact else Affinities(tuple(self.perplexities))
        return space.nearest(k, X, weigh), space.units


_searches: WeakKeyDictionary[Any, _Search] = WeakKeyDictionary()


def _search_of(model: Any) -> _Search:
    training, embedding = model._training, np.asarray(model.embedding_, dtype=np.float32)
    n = training["n_samples"]
    if embedding.ndim != 2 or len(embedding) != n or not embedding.size:
        raise ValueError(f"embedding_ must have {n} rows, but its shape is {embedding.shape}.")
    search = _searches.get(model)
    if not (search and search.training is training and np.array_equal(search.embedding, embedding)):
        if not np.isfinite(embedding).all():
            raise ValueError("embedding_ contains NaN or infinity.")
        search = _searches[model] = _Search(training, embedding)
    return search


def novelty_of_rows(model: Any, X: Any) -> np.ndarray:
    if (spacings := model._training.get("spacings")) is None:
        raise ValueError("novelty needs a model that was fitted by release 0.3.0 or later.")
    found, units = _search_of(model).nearest(X)
    return np.searchsorted(spacings, units.metric(found.distances.min(axis=1))) / len(spacings)


def place_rows(model: Any, X: Any) -> np.ndarray:
    search = _search_of(model)
    (labels, p, _), units = search.nearest(X)
    n = len(search.embedding)
    originals = np.where(p == 0, labels, n).min(axis=1)
    is_new = originals == n
    out = search.embedding[np.where(is_new, 0, originals)]
    if is_new.any():
        labels, p = labels[is_new], p[is_new]
        calibrate(p, search.perplexities, units.needs_squaring)
        out[is_new] = search.placer.place(np.maximum(labels, 0), p)
    return out
