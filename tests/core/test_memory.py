import sys

import psutil
import pytest

from simdlearn._core import memory

MB = 10**6


def version_1(limit, held):
    usage = f"cache {9 * MB}\nrss 0\ntotal_rss {held * MB}\ntotal_shmem {MB}\n"
    return {"memory.limit_in_bytes": f"{limit * MB if limit else 2**63}\n", "memory.stat": usage}


def version_2(limit, held):
    usage = f"anon {held * MB}\nfile {9 * MB}\nshmem {MB}\n"
    return {"memory.max": f"{limit * MB or 'max'}\n", "memory.stat": usage}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("own", "groups", "expected"),
    [
        ("0::/", {"": version_2(50, 19)}, 30),
        ("0::/job/step", {"job": version_2(50, 29), "job/step": version_2(0, 5)}, 20),
        ("0::/job/step", {"job": version_2(50, 29), "job/step": version_2(16, 5)}, 10),
        ("0::/", {"": version_2(50, 60)}, 0),
        ("5:cpu:/a\n4:memory:/docker/a:b\n0::/", {"memory": version_1(50, 9)}, 40),
        ("4:memory:/job", {"memory": version_1(0, 900), "memory/job": version_1(30, 9)}, 20),
    ],
)
def test_a_container_s_limit_counts_less_what_it_holds(
    own, groups, expected, tmp_path, monkeypatch
):
    (tmp_path / "own").write_text(own + "\n")
    for folder, files in groups.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / folder / name).write_text(text)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    assert memory.usable_bytes() == expected * MB
    with pytest.raises(MemoryError, match=r"It needs 1\.0 GB, and 0\.0 GB can be had\. Do less\."):
        memory.require_memory(1e9, "It", "Do less.")


def test_some_of_the_machine_s_memory_can_be_had():
    assert 0 < memory.usable_bytes() <= psutil.virtual_memory().total
