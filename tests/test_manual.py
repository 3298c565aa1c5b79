"""The examples, and the Python blocks of the README and the docs, run as they are written."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import simdlearn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A page may show these packages, which only the extras of the same kind install.
OPTIONAL = {"dask", "mlflow", "onnxruntime", "scanpy", "shap", "skl2onnx", "zarr"}

pytestmark = pytest.mark.usefixtures("figures")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    simdlearn.unpatch_sklearn()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert plt.imread(f"{script.stem}.png").std() > 0
    score, percent = re.search(
        r"(\d+\.\d+)(%?)", capsys.readouterr().out.split("\n\n")[-1]
    ).groups()
    assert float(score) > (90 if percent else 0.6)


@pytest.mark.filterwarnings("default")  # other packages' deprecations are not the page's fault
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page):
    """A page's blocks run in order, and share their variables."""
    text, variables, absent = page.read_text("utf-8"), {"__name__": "page"}, set()
    for block in BLOCK.finditer(text):
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]  # for true line numbers
        try:
            exec(compile(source, str(page), "exec"), variables)
        except ModuleNotFoundError as error:
            if error.name not in OPTIONAL:
                raise
            absent.add(error.name)
    if absent:
        pytest.skip(f"ran all but the blocks that need {', '.join(sorted(absent))}")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
