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
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None: ...
def subtract_outer(G: np.ndarray, a: np.ndarray, b: np.ndarray) -> None: ...
