"""A real cluster: two worker processes on loopback, with a memory limit."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from simdlearn import PCA, TSNE, LogisticRegression
from simdlearn._backends.dask.row_blocks import RowBlocks
from simdlearn._core import runtime
from simdlearn._core.threads import blas_libraries

pytestmark = pytest.mark.slow

WORKER_BYTES = 500_000_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {
        "temporary-directory": str(tmp_path_factory.mktemp("workers")),
        "distributed.worker.profile.enabled": False,  # reading live frames can crash Python 3.11
    }
    with (
        dask.config.set(options),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=60)
    with dask.config.set(scheduler=cluster), cluster.as_current():
        yield cluster


def fit_both(X, y):
    return LogisticRegression().fit(X, y), PCA(3).fit(X)


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_same_bits_as_in_one_process(client, labelled, storage):
    X, y = labelled(4000, 6, 3)
    blocks = da.from_array(X, (400, 6)).map_blocks(storage)
    with dask.config.set(scheduler="synchronous"):
        expected = fit_both(blocks, y)
    logistic, pca = fit_both(blocks.persist(), y)
    assert_array_equal(logistic.coef_, expected[0].coef_)
    assert_array_equal(pca.components_, expected[1].components_)
    assert_allclose(logistic.predict_proba(blocks).compute(), logistic.predict_proba(X))
    assert_allclose(pca.transform(blocks).compute(), pca.transform(X), atol=1e-12)


def test_a_shuffled_frame(client, labelled):
    X, y = labelled(3000, 3)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abc")).assign(y=y), npartitions=4)
    frame = frame.shuffle("a", ignore_index=True)
    model = LogisticRegression().fit(frame[list("abc")], frame.y)
    assert_allclose(model.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-3)


def test_tsne_places_rows_on_the_workers(client, labelled):
    X = labelled(2000, 50)[0]
    blocks = da.from_array(X, (500, 50))
    model = TSNE().fit(blocks[::8])
    assert_allclose(model.transform(blocks).compute(), model.transform(X), atol=1e-3)
    assert not model.store_rows


def test_a_task_uses_one_thread():
    def threads(block):
        return max(runtime.thread_count(), *(lib.get_num_threads() for lib in blas_libraries()), 1)

    with dask.config.set(scheduler="threads"):
        assert RowBlocks(da.ones((8, 2), chunks=2)).reduce(threads, max) == 1


def test_data_on_disk_of_four_times_a_workers_memory(client, labelled, tmp_path):
    """Each chunk's file is a link to the first, so the answer is that of one chunk, weighted."""
    X, y = labelled(50_000, 50)
    n_chunks = 4 * WORKER_BYTES // X.nbytes
    for name, values in (("X", X), ("y", y)):
        shape = (n_chunks * len(X), *values.shape[1:])
        options = {"chunks": values.shape, "dtype": values.dtype, "compressors": None}
        zarr.create_array(tmp_path / name, shape=shape, zarr_format=2, **options)[: len(X)] = values
        (first,) = (tmp_path / name).glob("0*")
        for i in range(1, n_chunks):
            os.link(first, first.with_name(f"{i}{first.name[1:]}"))
    workers = client.run(os.getpid)
    logistic, pca = fit_both(*(da.from_zarr(tmp_path / name) for name in "Xy"))
    assert client.run(os.getpid) == workers  # none was restarted for using too much
    best = LogisticRegression(C=n_chunks, tol=1e-6).fit(X, y)
    assert_allclose(logistic.coef_, best.coef_, atol=2e-4)
    expected = PCA(3, svd_solver="full").fit(X).singular_values_ * n_chunks**0.5
    assert_allclose(pca.singular_values_, expected, 1e-6)


def test_a_worker_is_killed_during_a_fit(client, labelled, tmp_path):
    X, y = labelled(8000, 250)  # too wide for a start from a sample, so several passes
    blocks = da.from_array(X.astype(np.float32), (1000, 250)).persist()
    wait(blocks)
    expected, workers = LogisticRegression().fit(blocks, y), client.run(os.getpid)
    assert expected.n_passes_ > 2

    def die_in_the_third_pass(block):
        for read in range(1000):
            try:
                (tmp_path / str(read)).touch(exist_ok=False)
            except FileExistsError:
                continue
            if read == 2 * 8 + 3:
                psutil.Process().kill()
            return block

    model = LogisticRegression().fit(blocks.map_blocks(die_in_the_third_pass, meta=blocks._meta), y)
    assert len(set(workers.values()) & set(client.run(os.getpid).values())) == 1
    assert_array_equal(model.coef_, expected.coef_)
    assert_array_equal(model.intercept_, expected.intercept_)
