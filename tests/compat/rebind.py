"""A pytest plugin that points scikit-learn's own tests at simdlearn; see test_upstream.py."""

import ast
import re
import sys
import tomllib
from itertools import groupby
from pathlib import Path

import pytest
from sklearn.manifold import _t_sne

import simdlearn
from simdlearn._core.versions import RELEASE
from simdlearn._patch import CLASSES
from simdlearn.manifold import trustworthiness

NAMES = {cls.__name__ for cls in CLASSES}
GOOD_REASONS = {"their_algorithm", "private_name", "lifted_refusal", "their_fault", "our_addition"}
EXPECTED = tomllib.loads(Path(__file__).with_name("expected_failures.toml").read_text("utf-8"))

simdlearn.patch_sklearn()


def pytest_addoption(parser):
    parser.addoption("--own", action="store_true", help="the file is one class's own tests")


def pytest_configure(config):
    """A class's own tests may import it from the private module, which the patch leaves alone."""
    if config.getoption("own"):
        for cls in CLASSES:
            setattr(sys.modules[cls._original.__module__], cls.__name__, cls)
        _t_sne.trustworthiness = trustworthiness


def users_of_our_classes(module):
    """The module's tests, helpers, fixtures and tables that name a class, or name one of these."""
    users = set(NAMES)
    for statement in ast.parse(Path(module.__file__).read_text("utf-8")).body:
        words = set(re.findall(r"\w+", ast.unparse(statement)))
        if users & words and not isinstance(statement, ast.Import | ast.ImportFrom):
            targets = getattr(statement, "targets", [statement])
            users |= {getattr(node, "name", getattr(node, "id", None)) for node in targets}
    return users


def applies(releases):
    """To "", "1.6", "1.6-1.8" or "1.9-"."""
    first, dash, last = releases.partition("-")
    first, last = (tuple(map(int, re.findall(r"\d+", part))) for part in (first, last))
    return first <= RELEASE <= ((last if dash else first) or RELEASE)


def table_name(module):
    """Several packages have a test_common, and only the topmost gets that name."""
    name = module.__name__.rpartition(".")[2]
    shared = name == "test_common" and module.__name__ != "sklearn.tests.test_common"
    return module.__name__ if shared else name


def mark_expected_failures(module, items):
    for heading, reasons in EXPECTED.get(table_name(module), {}).items():
        kind, _, releases = heading.partition(" ")
        assert kind in GOOD_REASONS
        for pattern, reason in reasons.items() if applies(releases) else ():
            cases = [item for item in items if re.fullmatch(rf"(?:{pattern})(\[.*)?", item.name)]
            assert cases, f"no test matches {pattern}"
            for case in cases:
                case.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    chosen = []
    for module, cases in groupby(items, lambda item: item.module):
        cases = list(cases)
        if config.getoption("own"):
            named = {value for value in vars(module).values() if isinstance(value, type)}
            assert named & CLASSES.keys() and not named & {cls._original for cls in CLASSES}
        else:
            users = users_of_our_classes(module)
            cases = [case for case in cases if users & set(re.findall(r"\w+", case.name))]
        mark_expected_failures(module, cases)
        chosen += cases
    items[:] = chosen
