"""scikit-learn's own tests, run from its wheel against our classes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

SKLEARN = Path(sklearn.__file__).parent


@pytest.mark.parametrize(
    "file",
    [
        "linear_model/tests/test_logistic.py",
        "decomposition/tests/test_pca.py",
        "decomposition/tests/test_incremental_pca.py",
        "decomposition/tests/test_truncated_svd.py",
        "neighbors/tests/test_graph.py",
        "manifold/tests/test_t_sne.py",
    ],
)
def test_every_case_passes_but_the_listed_ones(file, tmp_path):
    path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    plugins = ["-p", "rebind", "-p", "no:cacheprovider"]
    settings = ["-c", os.devnull, f"--rootdir={SKLEARN}", f"--confcutdir={SKLEARN}"]
    report = ["-q", "--tb=short", "--disable-warnings"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, *settings, *report, SKLEARN / file],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"\d+ passed", result.stdout)
    print(result.stdout.splitlines()[-1])
