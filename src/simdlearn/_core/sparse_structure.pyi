import numpy as np

def check_compressed(
    indptr: np.ndarray, indices: np.ndarray, n_major: int, n_minor: int, n_values: int
) -> bool: ...
