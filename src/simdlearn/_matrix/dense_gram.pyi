import numpy as np

def gram(
    X: np.ndarray,
    shift: np.ndarray | None,
    scale: np.ndarray | None,
    transposed: bool,
    row_scale: np.ndarray | None,
    rows: np.ndarray | None,
    dtype: type,
    tolerance: float = 0,
) -> tuple[np.ndarray, np.ndarray] | None: ...
def power_sums(
    X: np.ndarray, shift: np.ndarray | None, scale: np.ndarray | None, weights: np.ndarray | None
) -> np.ndarray: ...
