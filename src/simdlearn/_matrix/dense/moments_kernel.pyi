import numpy as np

def power_sums(
    X: np.ndarray, shift: np.ndarray | None, scale: np.ndarray | None, weights: np.ndarray | None
) -> np.ndarray: ...
def row_squares(
    X: np.ndarray, shift: np.ndarray | None, scale: np.ndarray | None
) -> np.ndarray: ...
