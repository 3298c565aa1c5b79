import pickle
import subprocess
import sys
from importlib import import_module

import pytest
from sklearn import decomposition, linear_model

import simdlearn
from simdlearn._patch import ESTIMATORS

NAMES = [
    (import_module(f"sklearn.{package}"), name)
    for package, names in ESTIMATORS.items()
    for name in names
]

PROGRAM = """
import pickle, sys
from sklearn.decomposition import PCA
import neighbour

class Mine(PCA):
    pass

if __name__ == "__main__":
    model = pickle.loads(pickle.dumps(Mine(1).fit([[0, 0], [3, 4]])))
    print(PCA.__module__.partition(".")[0], model.components_.round(6).tolist(), sys.argv[1:])
    sys.exit(7)
"""


@pytest.fixture(autouse=True)
def unpatched_afterwards():
    yield
    simdlearn.unpatch_sklearn()


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_patching_twice_is_undone_at_once(module, name):
    original = getattr(module, name)
    simdlearn.patch_sklearn()
    simdlearn.patch_sklearn()
    assert getattr(module, name) is getattr(simdlearn, name) is not original
    simdlearn.unpatch_sklearn()
    assert getattr(module, name) is original


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_scikit_learn_s_models_are_instances_of_their_patched_names(module, name):
    ours, model = getattr(simdlearn, name), getattr(module, name)()
    child = type("Child", (ours,), {})
    assert not isinstance(model, ours)
    simdlearn.patch_sklearn()
    assert isinstance(model, getattr(module, name)) and issubclass(type(model), ours)
    assert not isinstance(model, child) and not isinstance(linear_model.Ridge(), ours)
    simdlearn.unpatch_sklearn()
    assert not isinstance(model, ours)


def test_pickles_keep_their_class_across_patching():
    theirs = decomposition.PCA()
    simdlearn.patch_sklearn()
    assert type(pickle.loads(pickle.dumps(theirs))) is type(theirs)
    ours = pickle.dumps(decomposition.PCA())
    simdlearn.unpatch_sklearn()
    assert type(pickle.loads(ours)) is simdlearn.PCA


def run(folder, *arguments):
    command = [sys.executable, "-m", "simdlearn", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(("folder", "target"), [(".", ["app/main.py"]), ("app", ["-m", "main"])])
@pytest.mark.slow
def test_a_program_runs_with_its_own_arguments_imports_and_status(tmp_path, folder, target):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text(PROGRAM)
    (tmp_path / "app/neighbour.py").touch()
    result = run(tmp_path / folder, *target, "--", "-m", "--help")
    assert result.stdout == "simdlearn [[0.6, 0.8]] ['--', '-m', '--help']\n", result.stderr
    assert result.returncode == 7


@pytest.mark.parametrize("arguments", [[], ["-m"], ["-x"], ["absent.py"], ["-m", "absent.module"]])
def test_a_wrong_command_gets_the_usage(arguments, monkeypatch, capsys):
    from simdlearn.__main__ import main

    monkeypatch.setattr(sys, "argv", ["simdlearn", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "usage: python -m simdlearn" in capsys.readouterr().err
