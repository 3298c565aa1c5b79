"""Placing new rows in a fitted model's map."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...neighbors._search import PrecomputedSpace, Space, make_space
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
        self.placer = Placer(embedding, training["dof"], training.get("exaggeration", 0))
        self.space: Space | None = None
        if training["rows"] is not None:
            rows = restored_rows(training["rows"])
            self.space = make_space(rows, training["metric"], training["metric_params"])


_searches: WeakKeyDictionary[Any, _Search] = WeakKeyDictionary()


def place_rows(model: Any, X: Any) -> np.ndarray:
    training, embedding = model._training, np.asarray(model.embedding_, dtype=np.float32)
    n = training["n_samples"]
    if embedding.ndim != 2 or len(embedding) != n or not embedding.size:
        raise ValueError(f"embedding_ must have {n} rows, but its shape is {embedding.shape}.")
    search = _searches.get(model)
    if not (search and search.training is training and np.array_equal(search.embedding, embedding)):
        if not np.isfinite(embedding).all():
            raise ValueError("embedding_ contains NaN or infinity.")
        search = _searches[model] = _Search(training, embedding)

    space = search.space or PrecomputedSpace(X, "TSNE")
    perplexities = [min(training["perplexity"], MAX_PERPLEXITY)]
    weigh = Affinities(tuple(perplexities)) if training["neighbors"] == "auto" else None
    labels, p, _ = space.nearest(neighbor_count(perplexities, n), X, weigh)
    originals = np.where(p == 0, labels, n).min(axis=1)
    is_new = originals == n
    out = embedding[np.where(is_new, 0, originals)]
    if is_new.any():
        labels, p = labels[is_new], p[is_new]
        calibrate(p, perplexities, space.units.needs_squaring)
        out[is_new] = search.placer.place(np.maximum(labels, 0), p)
    return out
