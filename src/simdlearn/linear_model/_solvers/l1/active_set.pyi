import numpy as np

def minimise_dense_model(
    B: np.ndarray, gradient: np.ndarray, start: np.ndarray, l1: np.ndarray
) -> np.ndarray: ...
