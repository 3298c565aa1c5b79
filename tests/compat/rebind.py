"""A pytest plugin that points scikit-learn's own tests at simdlearn; see test_upstream.py."""

import re
import tomllib
from pathlib import Path

import pytest

import simdlearn
from simdlearn._patch import ESTIMATORS
from simdlearn.manifold import trustworthiness

NAMES = [name for names in ESTIMATORS.values() for name in names]
GOOD_REASONS = {"their_algorithm", "private_name", "lifted_refusal", "their_fault"}
EXPECTED = tomllib.loads(Path(__file__).with_name("expected_failures.toml").read_text("utf-8"))

simdlearn.patch_sklearn()


def pytest_collection_modifyitems(items):
    (module,) = {item.module for item in items}
    rebound = [name for name in NAMES if hasattr(module, name)]
    assert rebound, "the module names none of the estimators"
    assert all(getattr(module, name) is getattr(simdlearn, name) for name in rebound)
    if hasattr(module, "trustworthiness"):  # imported from a private module
        module.trustworthiness = trustworthiness

    for kind, reasons in EXPECTED.get(module.__name__.rpartition(".")[2], {}).items():
        assert kind in GOOD_REASONS
        for pattern, reason in reasons.items():
            cases = [item for item in items if re.fullmatch(rf"(?:{pattern})(\[.*)?", item.name)]
            assert cases, f"no test matches {pattern}"
            for case in cases:
                case.add_marker(pytest.mark.xfail(reason=reason, strict=True))
