import numpy as np

def pick_columns(
    values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
