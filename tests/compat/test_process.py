"""Living in someone else's process: threads, forks, signals and limited memory."""

import gc
import os
import pickle
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import numpy as np
import psutil
import pytest
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from simdlearn import PCA, TSNE, IncrementalPCA, LogisticRegression, LogisticRegressionCV
from simdlearn._core.runtime import set_isa, thread_count
from simdlearn._core.threads import blas_libraries, serial_blas

pytestmark = pytest.mark.slow

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or interval timers")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")


def data(n_rows, n_columns, n_classes=3):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns))
    return X, (X[:, :n_classes] + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


def threaded_jobs():
    """Models, each with data that is large enough to be shared among threads."""
    X, y = data(20_000, 40)
    X_sparse = sparse.csr_array(X * (X > 1))
    return [
        (LogisticRegression(), X, y),
        (LogisticRegression(l1_ratio=1, C=0.01), X_sparse, y),
        (LogisticRegressionCV(Cs=2, cv=2), X, y),
        (PCA(5), X, y),
        (PCA(5), X_sparse, y),
        (IncrementalPCA(5, batch_size=10_000), X, y),
        (TSNE(), X[:1000], y[:1000]),
    ]


def outcome(job):
    model, X, y = job
    model = clone(model).fit(X, y)
    return (model.transform if hasattr(model, "transform") else model.predict_proba)(X).tobytes()


def test_fits_from_several_threads_give_the_bits_of_one_thread():
    jobs, pools = threaded_jobs(), threadpool_info()
    with threadpool_limits(1):
        expected = list(map(outcome, jobs))
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(outcome, 3 * jobs)) == 3 * expected
    assert threadpool_info() == pools


def blas_threads():
    return {library.get_num_threads() for library in blas_libraries()}


@pytest.mark.parametrize("first_in", [False, True], ids=["inner", "outer"])
@pytest.mark.parametrize("first_out", [False, True], ids=["stays", "leaves"])
def test_overlapping_fits_each_have_a_serial_blas_and_restore_it(first_in, first_out):
    """Some libraries have a count for each thread, and others one for the process."""
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        threads = [lambda f, *args: other.submit(f, *args).result(), lambda f, *args: f(*args)]
        earlier = [on(blas_threads) for on in threads]
        threads[first_in](serial_blas.__enter__)
        threads[not first_in](serial_blas.__enter__)
        inside = [on(blas_threads) for on in threads]
        threads[first_out](serial_blas.__exit__, None, None, None)
        inside.append(threads[not first_out](blas_threads))
        threads[not first_out](serial_blas.__exit__, None, None, None)
        assert set().union(*inside) <= {1}
        assert [on(blas_threads) for on in threads] == earlier


def multiply_on_the_team():
    set_isa("baseline")  # whose large products call BLAS from each worker
    X = data(4000, 600)[0]
    with threadpool_limits({"simdlearn": 2}):
        PCA(2).fit(X[:2000, :30]).transform(X[:, :30])
        n_threads = psutil.Process().num_threads()
        PCA(100, svd_solver="full").fit_transform(X)
    assert psutil.Process().num_threads() == n_threads


@linux_only
def test_blas_starts_no_threads_from_the_workers(run_alone):
    run_alone(multiply_on_the_team)


def fork_beside_a_fit():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        earlier = blas_threads()
        other.submit(serial_blas.__enter__).result()
        if not (child := os.fork()):
            PCA(2).fit(data(300, 30)[0])
            os._exit(blas_threads() != earlier)
        assert os.waitpid(child, 0)[1] == 0


@unix_only
def test_a_child_forked_during_another_thread_s_fit_gets_blas_back(run_alone):
    run_alone(fork_beside_a_fit)


def test_ctrl_c_at_any_moment_of_a_fit_leaves_the_thread_counts_as_they_were():
    X, y = data(40, 5)
    model = LogisticRegression(n_jobs=1).fit(X, y)

    def press(frame, event, argument):
        if event in ("call", "c_return") and next(moments) == chosen:  # when Python looks
            raise KeyboardInterrupt

    with threadpool_limits(2):
        earlier = blas_threads(), thread_count()
        for chosen in count():  # noqa: B007
            moments = count()
            with suppress(KeyboardInterrupt), np.errstate():  # NumPy's own `with` can be cut short
                sys.setprofile(press)
                model.fit(X, y)
                sys.setprofile(None)
                break
            assert (blas_threads(), thread_count()) == earlier
    assert chosen > 30


def fit_in_child_and_grandchild():
    jobs = threaded_jobs()
    expected = list(map(outcome, jobs))
    for _ in range(2):
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
            break
        signal.alarm(120)  # a child that hangs must not outlive the test
    assert list(map(outcome, jobs)) == expected


@unix_only
def test_a_forked_child_gets_the_same_bits(run_alone):
    run_alone(fit_in_child_and_grandchild)


@unix_only
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (LogisticRegression(C=1e4, tol=1e-12), (10_000, 1000, 100)),
        (LogisticRegression(l1_ratio=1), (10_000, 1000, 100)),
        (LogisticRegression(solver="gd", learning_rate=1e-9, max_iter=10**7), (100, 5)),
        (LogisticRegressionCV(Cs=100, cv=10), (20_000, 200, 10)),
        (PCA(50), (5000, 5000)),
        (IncrementalPCA(50), (5000, 5000)),
        (TSNE(), (100_000, 50)),
        (TSNE(method="exact", learning_rate=1, max_iter=10**6, min_grad_norm=0), (2000, 5)),
    ],
    ids=lambda value: "".join(str(value).split()),
)
def test_ctrl_c_stops_a_fit_within_a_second_and_keeps_the_earlier_one(model, shape):
    X, y = data(*shape)
    model.__dict__ = {**vars(type(model)().fit(*data(60, 4))), **model.get_params()}
    before, delay = pickle.dumps(model), 0.1
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            pressed = time.monotonic() + delay
            signal.setitimer(signal.ITIMER_REAL, delay)
            model.fit(X, y)
        assert time.monotonic() - pressed < 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    assert pickle.dumps(model) == before


def fit_ten_thousand_times():
    X, y = data(60, 5)
    X_sparse, spoiled = sparse.csr_array(X), np.where(X > 2, np.nan, X)
    brief = TSNE(perplexity=5, callback=lambda *progress: True)
    models = [
        LogisticRegression(),
        LogisticRegression(l1_ratio=1),
        PCA(2),
        IncrementalPCA(2),
        brief,
    ]
    jobs = [(model, rows, y) for model in models for rows in (X, X_sparse)]
    rare_jobs = [*threaded_jobs()[:-1], (clone(brief).set_params(method="barnes_hut"), X, y)]

    def usage_after(n_rounds):
        for number in range(n_rounds):
            for job in jobs + (rare_jobs if number % 100 == 0 else []):
                outcome(job)
            with suppress(ValueError):
                models[number % len(models)].fit(spoiled, y)
        gc.collect()
        process = psutil.Process()
        counts = (process.num_threads(), sys.getrefcount(X), sys.getrefcount(y))
        return counts, sys.getallocatedblocks(), process.memory_info().rss

    counts, objects, resident = usage_after(201)  # caches and the allocator settle
    later_counts, later_objects, later_resident = usage_after(10_000 // len(jobs))
    assert later_counts == counts
    assert later_objects - objects < 500, "a leak of one object a fit, in one job, makes 1,000"
    assert later_resident - resident < 8e6


def test_ten_thousand_fits_leak_neither_memory_nor_threads(run_alone):
    run_alone(fit_ten_thousand_times)


def allow_only(extra_bytes):
    process = psutil.Process()
    _, hard = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + int(extra_bytes), hard))


def ask_for_too_much():
    rng = np.random.default_rng(0)
    wide = sparse.random_array((200_000, 100_000), density=1e-5, format="csr", random_state=rng)
    hashed = sparse.csr_array((wide.data, wide.indices, wide.indptr), shape=(200_000, 2**24))
    allow_only(2e9)
    for model, X in [
        (TSNE(method="exact"), rng.random((500_000, 2))),
        (TSNE(method="exact"), rng.random((30_000, 2))),  # only the limit is in the way
        (PCA(), wide),
        (PCA(50), hashed),
        (LogisticRegression(), wide),
        (LogisticRegression(l1_ratio=1), wide),
        (LogisticRegression(solver="gd"), wide),
        (LogisticRegression(), hashed),
        (LogisticRegression(), np.broadcast_to(np.int8(1), (10_000, 100_000))),
        (LogisticRegressionCV(), wide),
    ]:
        with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB.* can be had\. \w+"):
            model.fit(X, np.arange(X.shape[0]) % 400)


@linux_only
def test_a_job_that_cannot_fit_is_refused_with_its_size_and_advice(run_alone):
    run_alone(ask_for_too_much)


def fit_with_ever_more_memory():
    np.setbufsize(64)  # NumPy itself crashes if it cannot map a ufunc's buffer
    jobs = threaded_jobs()
    n_failures = 0
    for job in jobs:  # the first ones find BLAS without its work memory
        for extra_bytes in 1e4 * 2.0 ** np.arange(18):
            allow_only(extra_bytes)
            try:
                result = outcome(job)
                break
            except MemoryError:
                n_failures += 1
            finally:
                allow_only(1e12)
        assert result == outcome(job)
    assert n_failures > len(jobs)


@linux_only
def test_a_failed_allocation_is_a_memory_error(run_alone, monkeypatch):
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "16384")  # freed memory goes back to the system
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    run_alone(fit_with_ever_more_memory)
