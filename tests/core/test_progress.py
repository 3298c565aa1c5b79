import re
import sys

import pytest
from sklearn.datasets import load_iris

from simdlearn import TSNE, LogisticRegression, LogisticRegressionCV
from simdlearn._core.progress import Progress

X, y = load_iris(return_X_y=True)
each_class = pytest.mark.parametrize("cls", [LogisticRegression, LogisticRegressionCV, TSNE])


def pretend(place, monkeypatch):
    if place == "terminal":
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    else:
        monkeypatch.setitem(sys.modules, "ipykernel", None)


@each_class
@pytest.mark.parametrize("place", ["terminal", "notebook"])
def test_bars_show_the_time_left_and_the_loss(cls, place, monkeypatch, capsys):
    pretend(place, monkeypatch)
    cls().fit(X, y)
    assert capsys.readouterr() == ("", "")
    cls(verbose=1).fit(X, y)
    assert re.search(r"100%\|.*\d\d<\d\d:\d\d, .*=\d", capsys.readouterr().out)


@each_class
def test_a_file_gets_plain_lines(cls, capsys):
    cls(verbose=1).fit(X, y)
    output = capsys.readouterr().out
    assert output.endswith("\n") and "\r" not in output


def test_only_a_finished_phase_says_so(monkeypatch, capsys):
    pretend("terminal", monkeypatch)
    with Progress(1).phase("first"):
        pass
    with pytest.raises(KeyboardInterrupt), Progress(1).phase("second", 10) as phase:
        phase.advance(3)
        raise KeyboardInterrupt
    first, second, _ = capsys.readouterr().out.split("\n")
    assert "first: done in" in first
    assert "3/10" in second.rpartition("\r")[2]
