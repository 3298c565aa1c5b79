import numpy as np

def product(
    X: np.ndarray,
    B: np.ndarray,
    shift: np.ndarray | None = None,
    scale: np.ndarray | None = None,
    offset: np.ndarray | None = None,
    dtype: type | None = None,
    transposed: bool = False,
) -> np.ndarray | None: ...
