"""Dask arrays on two worker processes, against dask-ml and against our own time in memory."""

import atexit
import os
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import real_data
from cases.logistic import MAX_GAP, Data, gaussian, objective, standardised
from cases.pca import exact_variances
from harness import OURS, Race

import simdlearn
from simdlearn._core.runtime import thread_count

IN_MEMORY = "simdlearn, in memory"
N_WORKERS = 2
# Each worker's limit in the on-disk cases. The data is four times their sum.
WORKER_BYTES = 500_000_000
CHUNK_SHAPE = 50_000, 100


@cache
def cluster(memory_limit: int | None = None) -> Any:
    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise FileNotFoundError("needs the dask extra") from error
    # The profiler reads other threads' frames, which can crash Python 3.11.
    import_module("dask").config.set({"distributed.worker.profile.enabled": False})
    client = distributed.Client(
        n_workers=N_WORKERS,
        threads_per_worker=max(thread_count() // N_WORKERS, 1),
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        set_as_default=False,
    )
    atexit.register(client.close)
    return client


def on(client: Any, call: Callable, *arguments: Any) -> Any:
    with import_module("dask").config.set(scheduler=client), client.as_current():
        return call(*arguments)


def held_by_workers(*arrays: np.ndarray) -> list[Any]:
    """Two blocks for each of the workers' threads, with the same rows of each array together."""
    client, dask, da = cluster(), import_module("dask"), import_module("dask.array")
    workers, n_blocks = list(client.nthreads()), 2 * sum(client.nthreads().values())

    def spread(array: np.ndarray) -> Any:
        blocks = []
        for i, part in enumerate(np.array_split(array, n_blocks)):
            future = client.scatter(part, workers[i % N_WORKERS], direct=True, hash=False)
            blocks.append(da.from_delayed(dask.delayed(future), part.shape, part.dtype))
        return da.concatenate(blocks).persist()

    return [on(client, spread, array) for array in arrays]


def passes(model: Any) -> dict[str, float]:
    return {"passes": model.n_passes_} if hasattr(model, "n_passes_") else {}


def logistic_race(load: Callable[[], Data], solvers: tuple[str, ...] = ()) -> Race:
    X, y = load()
    blocks = held_by_workers(X, y.astype(np.int64))
    best = simdlearn.LogisticRegression(tol=1e-6).fit(X, y)
    least = objective(X, y, {}, best.coef_, best.intercept_)

    def dask_ml(solver: str) -> Any:
        return import_module("dask_ml.linear_model").LogisticRegression(solver=solver).fit(*blocks)

    def score(model: Any) -> dict[str, float]:
        return {"gap": objective(X, y, {}, model.coef_, model.intercept_) / least - 1} | passes(
            model
        )

    contestants = {f"dask-ml {name}": partial(on, cluster(), dask_ml, name) for name in solvers}
    contestants[IN_MEMORY] = partial(simdlearn.LogisticRegression().fit, X, y)
    contestants[OURS] = partial(on, cluster(), simdlearn.LogisticRegression().fit, *blocks)
    return Race(contestants, score, lambda peer, ours: peer["gap"] <= max(MAX_GAP, ours["gap"]))


def pca_race(load: Callable[[], Data], k: int, solvers: tuple[str, ...] = ()) -> Race:
    X = load()[0]
    (blocks,), truth = held_by_workers(X), exact_variances(X, k)

    def dask_ml(solver: str) -> Any:
        # It centres its argument in place.
        return import_module("dask_ml.decomposition").PCA(k, svd_solver=solver).fit(blocks.copy())

    def score(model: Any) -> dict[str, float]:
        return {"error": float(abs(model.explained_variance_[:k] / truth - 1).max())} | passes(
            model
        )

    contestants = {f"dask-ml {name}": partial(on, cluster(), dask_ml, name) for name in solvers}
    contestants[IN_MEMORY] = partial(simdlearn.PCA(k).fit, X)
    contestants[OURS] = partial(on, cluster(), simdlearn.PCA(k).fit, blocks)
    return Race(contestants, score, lambda peer, ours: peer["error"] <= 1e-6)


@cache
def on_disk() -> tuple[Any, Any]:
    """Uncompressed Zarr arrays in a temporary folder."""
    cluster(WORKER_BYTES)
    zarr, da = import_module("zarr"), import_module("dask.array")
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    n_rows, n_features = CHUNK_SHAPE
    n_chunks = 4 * N_WORKERS * WORKER_BYTES // (8 * n_rows * n_features)
    paths = Path(folder.name, "X"), Path(folder.name, "y")
    X, y = (
        zarr.create_array(
            path,
            shape=(n_chunks * n_rows, *rest),
            chunks=(n_rows, *rest),
            dtype=dtype,
            compressors=None,
        )
        for path, rest, dtype in zip(paths, [(n_features,), ()], ["f8", "i1"], strict=True)
    )
    rng = np.random.default_rng(0)
    weights = rng.normal(size=n_features) * 2 / n_features**0.5
    for i in range(n_chunks):
        X.blocks[i] = block = rng.standard_normal(CHUNK_SHAPE)
        y.blocks[i] = block @ weights > rng.logistic(size=n_rows)
    return da.from_zarr(paths[0]), da.from_zarr(paths[1])


def disk_race(model: Any) -> Race:
    """The fit against one bare read of the data. No worker may be restarted for its memory."""
    (X, y), client = on_disk(), cluster(WORKER_BYTES)
    workers = set(client.run(os.getpid).values())

    def score(result: Any) -> dict[str, float]:
        return passes(result) | {"restarts": len(workers - set(client.run(os.getpid).values()))}

    read = partial(on, client, X.sum().compute)
    return Race({"Dask, X.sum()": read, OURS: partial(on, client, model.fit, X, y)}, score)


def fashion() -> Data:
    X, y = real_data.fashion()
    return X / 255, y


GLM_SOLVERS, SVD_SOLVERS = ("admm", "lbfgs", "newton"), ("randomized", "full")
LARGE = partial(gaussian, 4_000_000, 100)
FULL = {
    "Dask logistic Gaussian 1,000,000 x 50": partial(
        logistic_race, partial(gaussian, 1_000_000, 50), GLM_SOLVERS
    ),
    "Dask logistic flights, standardised": partial(
        logistic_race, partial(standardised, "flights"), GLM_SOLVERS
    ),
    "Dask logistic Gaussian 4,000,000 x 100": partial(logistic_race, LARGE),
    "Dask logistic Zarr 5,000,000 x 100": partial(disk_race, simdlearn.LogisticRegression()),
    "Dask PCA Gaussian 1,000,000 x 50, k=10": partial(
        pca_race, partial(gaussian, 1_000_000, 50), 10, SVD_SOLVERS
    ),
    "Dask PCA Fashion, k=50": partial(pca_race, fashion, 50, SVD_SOLVERS),
    "Dask PCA Gaussian 4,000,000 x 100, k=10": partial(pca_race, LARGE, 10),
    "Dask PCA Zarr 5,000,000 x 100, k=10": partial(disk_race, simdlearn.PCA(10)),
}
