"""What each special route gains: a case's time with the route turned off, over its time with it.

usage: python benchmarks/ablation.py [REGEX]. Each instruction set but the baseline has a column.
"""

import re
import sys
from functools import partial
from typing import Any
from unittest.mock import patch

import real_data
from cases import logistic, logistic_classes, logistic_sparse, pca
from harness import OURS, best_time

from simdlearn._core import runtime

SOLVERS = "simdlearn.linear_model._solvers."
CASES = logistic.QUICK | logistic.FULL | pca.QUICK | pca.FULL
CASES["clicks"] = partial(logistic.fit_race, partial(logistic_sparse.clicks, 200_000, 16), {})
CASES["word counts"] = partial(logistic.fit_race, logistic.newsgroup_counts, {})
CASES["text, C=10,000"] = partial(logistic.fit_race, logistic.two_newsgroup_halves, {}, C=1e4)
CASES["probe"] = partial(
    logistic.fit_race, partial(logistic_classes.embeddings, 10_000, 384, 50), {}
)
CASES["cells, L1"] = partial(logistic.fit_race, real_data.pbmc_log_counts, {}, l1_ratio=1)


def never(*_: Any) -> None:
    return None


# Each route's case, and the name whose replacement turns it off.
ROUTES = {
    "small Newton": ("logistic breast cancer", SOLVERS + "routes._is_small", never),
    "span of the rows": ("logistic golub", SOLVERS + "routes.is_wide", never),
    "sample's optimum": (
        "logistic Gaussian 500,000 x 100",
        SOLVERS + "routes._sample_optimum",
        never,
    ),
    "dual ascent": ("logistic newsgroups, 20 classes", SOLVERS + "routes.suits_dual_ascent", never),
    "settling rows": ("text, C=10,000", SOLVERS + "dual.ascent.settle_stiff_rows", never),
    "shrinking columns": ("word counts", SOLVERS + "dual.ascent.column_shares", never),
    "frequent columns": ("clicks", SOLVERS + "quasi_newton.planner.affordable_size", never),
    "working sets": (
        "logistic newsgroups, L1",
        SOLVERS + "quasi_newton.working_set.MIN_NEWCOMERS",
        10**9,
    ),
    "rough passes": ("probe", "simdlearn.linear_model._loss.loss.ROUGH_WORK", float("inf")),
    "shared axes": ("probe", SOLVERS + "quasi_newton.planner.shared_axes", never),
    "by columns": ("cells, L1", SOLVERS + "pursuit.suits_columns", never),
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
    "Lanczos": (
        "PCA sparse 5,000 x 8,000, k=20",
        "simdlearn.decomposition._solvers.routes.prefers_lanczos",
        never,
    ),
    "Lanczos on the Gram": (
        "PCA fit pbmc3k dense, k=50",
        "simdlearn.decomposition._solvers.routes.gram_prefers_lanczos",
        never,
    ),
    "our eigensolver": ("PCA fit Fashion 5,000, 95%", "simdlearn._linalg.symmetric.SMALL", 10**9),
}

if __name__ == "__main__":
    for route in filter(re.compile("".join(sys.argv[1:2])).search, ROUTES):
        case, name, replacement = ROUTES[route]
        fit = CASES[case]().contestants[OURS]
        gains = []
        for isa in runtime.available_isas()[:0:-1] or ["baseline"]:
            runtime.set_isa(isa)
            on, _ = best_time(fit, 0.2)
            with patch(name, replacement):
                gains.append(f"{best_time(fit, 0.2)[0] / on:.1f}x")
        print("|", " | ".join([route, case, *gains]), "|", flush=True)
