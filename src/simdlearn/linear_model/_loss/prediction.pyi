from typing import Any

import numpy as np

SCORES: int
PROBABILITIES: int
LOG_PROBABILITIES: int
LABELS: int

def predict(
    X: Any, coef: Any, intercept: Any, output: int, single: bool, classes: Any
) -> np.ndarray | None: ...
def predict_from_scores(scores: np.ndarray, output: int, classes: Any) -> np.ndarray | None: ...
