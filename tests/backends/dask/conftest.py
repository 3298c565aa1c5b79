import dask
import dask.array as da
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def one_thread_scheduler(quiet_blas):
    """Tests that name no scheduler get the simplest, which fails in the same order each time."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def labelled():
    def make(n_rows, n_features, n_classes=2):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, n_features))
        scores = X @ rng.normal(size=(n_features, n_classes)) * 1.5 / n_features**0.5
        return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)

    return make


@pytest.fixture
def cut():
    def make(X, *edges, known=True):
        """X as a Dask array that is cut before these rows. A repeated edge makes an empty chunk."""
        edges = (0, *edges, X.shape[0])
        blocks = [X[start:stop] for start, stop in zip(edges[:-1], edges[1:], strict=True)]
        name = f"cut-{dask.base.tokenize(X, edges, known)}"
        graph = {(name, i) + (0,) * (X.ndim - 1): block for i, block in enumerate(blocks)}
        lengths = tuple(block.shape[0] if known else np.nan for block in blocks)
        return da.Array(graph, name, (lengths, *((n,) for n in X.shape[1:])), meta=X[:0])

    return make


@pytest.fixture
def counted():
    def make(X):
        """X, and a list that grows whenever one of its blocks is computed."""
        reads = []

        def read(block):
            reads.append(block.shape)
            return block

        return X.map_blocks(read, meta=X._meta, name=f"counted{id(reads)}"), reads

    return make
