"""scikit-learn's own tests, run from its wheel against our classes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

from simdlearn._patch import CLASSES

pytestmark = pytest.mark.slow

SKLEARN = Path(sklearn.__file__).parent
# sklearn/decomposition/_pca.py is tested by sklearn/decomposition/tests/test_pca.py.
OWN_FILES = sorted(
    {
        SKLEARN / package / "tests" / f"test{module}.py"
        for _, package, module in (cls._original.__module__.split(".") for cls in CLASSES)
    }
)


def run_patched(folder, *arguments):
    path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    plugins = ["-p", "rebind", "-p", "no:cacheprovider"]
    settings = ["-c", os.devnull, f"--rootdir={SKLEARN}", f"--confcutdir={SKLEARN}"]
    report = ["-q", "--tb=short", "--disable-warnings"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, *settings, *report, *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path)},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"\d+ passed", result.stdout)
    print(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("file", OWN_FILES, ids=lambda file: file.name)
def test_every_case_passes_but_the_listed_ones(file, tmp_path):
    run_patched(tmp_path, "--own", file)


@pytest.mark.parametrize("half", [0, 1])
def test_other_modules_cases_that_use_our_classes_pass(half, request, tmp_path):
    if not request.config.getoption("other_modules"):
        pytest.skip("takes minutes; pass --other-modules")
    names = re.compile(rf"\b({'|'.join(cls.__name__ for cls in CLASSES)})\b")
    files = sorted(set(SKLEARN.rglob("tests/test_*.py")) - set(OWN_FILES))
    files = [file for file in files if names.search(file.read_text("utf-8"))]
    run_patched(tmp_path, *[file for file in files if file.name != "test_js.py"][half::2])
