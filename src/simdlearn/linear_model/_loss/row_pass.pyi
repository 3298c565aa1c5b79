from typing import Any

import numpy as np

class RowPass:
    n_terms: int
    n_stored: int
    errors: np.ndarray
    def __init__(
        self,
        X: Any,
        labels: np.ndarray,
        weights: np.ndarray | None,
        shift: np.ndarray,
        n_scores: int,
        fit_intercept: bool,
        keeps_errors: bool,
    ) -> None: ...
    def __call__(
        self, coef: np.ndarray, n_tables: int, rough: bool
    ) -> tuple[float, np.ndarray]: ...
