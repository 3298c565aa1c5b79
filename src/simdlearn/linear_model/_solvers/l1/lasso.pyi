import numpy as np

def minimise_lasso_model(
    blocks: np.ndarray,
    scale: float,
    free: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    gradient: np.ndarray,
    start: np.ndarray,
    l1: np.ndarray,
    exact: bool,
) -> np.ndarray: ...
