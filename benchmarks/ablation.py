"""What each special route gains: a case's time with the route turned off, over its time with it.

usage: python benchmarks/ablation.py [REGEX]. SIMDLEARN_ISA=avx2 measures another instruction set.
"""

import re
import sys
from functools import partial
from typing import Any
from unittest.mock import patch

from cases import logistic, pca
from harness import OURS, best_time, format_seconds

SOLVERS = "simdlearn.linear_model._solvers."
CASES = logistic.QUICK | logistic.FULL | pca.FULL
CASES["word counts"] = partial(logistic.fit_race, logistic.newsgroup_counts, {})
CASES["text, C=10,000"] = partial(logistic.fit_race, logistic.two_newsgroup_halves, {}, C=1e4)


def never(*_: Any) -> None:
    return None


# Each route's case, and the name whose replacement turns it off.
ROUTES = {
    "small Newton": ("logistic breast cancer", SOLVERS + "routes._is_small", never),
    "span of the rows": ("logistic golub", SOLVERS + "routes.is_wide", never),
    "sample's optimum": ("logistic flights", SOLVERS + "routes._sample_optimum", never),
    "dual ascent": ("logistic newsgroups, 20 classes", SOLVERS + "routes.suits_dual_ascent", never),
    "settling rows": ("text, C=10,000", SOLVERS + "dual.ascent.settle_stiff_rows", never),
    "shrinking columns": ("word counts", SOLVERS + "dual.ascent.column_shares", never),
    "working sets": (
        "logistic newsgroups, L1",
        SOLVERS + "quasi_newton.working_set.MIN_NEWCOMERS",
        10**9,
    ),
    "stacked folds": (
        "logistic CV Gaussian 200,000 x 100",
        SOLVERS + "routes.Solver.gains_by_stacking",
        never,
    ),
    "16-bit lattice": (
        "PCA fit Fashion uint8, k=50",
        "simdlearn._matrix.scatter._on_lattice",
        never,
    ),
    "float32 Gram": ("PCA fit Fashion roots, k=50", "simdlearn._matrix.scatter._in_float32", never),
    "our eigensolver": ("PCA fit Fashion 5,000, 95%", "simdlearn._linalg.symmetric.SMALL", 10**9),
}

if __name__ == "__main__":
    for route in filter(re.compile("".join(sys.argv[1:2])).search, ROUTES):
        case, name, replacement = ROUTES[route]
        fit = CASES[case]().contestants[OURS]
        on, _ = best_time(fit, 0.5)
        with patch(name, replacement):
            off, _ = best_time(fit, 0.5)
        print(f"| {route} | {case} | {format_seconds(on)} | {off / on:.1f}x |", flush=True)
