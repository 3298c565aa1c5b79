import numpy as np

def probe_rows(n_rows: int, weights: np.ndarray | None) -> np.ndarray: ...
def usual_values(X: np.ndarray, rows: np.ndarray) -> np.ndarray: ...
def curvature_sample(
    errors: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    k: int,
    other: int,
    n_wanted: int,
    fade: float,
) -> tuple[np.ndarray | None, np.ndarray]: ...
