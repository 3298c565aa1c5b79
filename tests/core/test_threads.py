import os
import sys
import threading

import pytest
from threadpoolctl import threadpool_limits

from simdlearn import show_config
from simdlearn._core import cores, runtime
from simdlearn._core.threads import blas_libraries, limit_threads, serial_blas


def blas_threads():
    return [library.get_num_threads() for library in blas_libraries()]


@pytest.mark.parametrize(
    ("n_jobs", "expected"), [(None, 4), (-1, 4), (-2, 3), (-9, 1), (2, 2), (9, 4)]
)
def test_n_jobs_only_lowers_the_count(n_jobs, expected):
    with threadpool_limits({"simdlearn": 4}):
        with limit_threads(n_jobs):
            assert runtime.thread_count() == expected
        assert runtime.thread_count() == 4


def test_n_jobs_is_private_to_its_thread():
    seen = []
    with threadpool_limits({"simdlearn": 4}), limit_threads(1):
        other = threading.Thread(target=lambda: seen.append(runtime.thread_count()))
        other.start()
        other.join()
    assert seen == [4]


def test_blas_is_restored_after_the_last_holder():
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with serial_blas:
            with serial_blas:
                pass
            assert set(blas_threads()) <= {1}
        assert blas_threads() == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's description of the cores")
@pytest.mark.parametrize(
    ("mask", "quota", "asked", "expected"),
    [
        (range(8), 8, "", 4),
        ([0, 1, 4, 5], 8, "", 2),
        ([0, 1, 2], 8, "", 3),
        (range(8), 6, "", 4),
        (range(8), 3, "", 3),
        (range(8), 8, "2,1", 2),
        (range(8), 8, "16", 4),
        (range(8), 8, "0", 4),
        ([8, 9], 8, "", 2),  # of which nothing is known
    ],
)
def test_physical_cores_are_counted(mask, quota, asked, expected, tmp_path, monkeypatch):
    for cpu in range(8):
        (folder := tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}\n")
    monkeypatch.setattr(cores, "CPUS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(mask))
    monkeypatch.setattr(cores.joblib, "cpu_count", lambda: min(quota, len(mask)))
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert cores.default_threads() == expected


def test_show_config(isa, capsys):
    show_config()
    shown = capsys.readouterr().out
    assert f"instruction set: {isa}" in shown and "threads:" in shown and "BLAS:" in shown


def test_unknown_instruction_set():
    with pytest.raises(ValueError, match="SIMDLEARN_ISA"):
        runtime.set_isa("sse9")
