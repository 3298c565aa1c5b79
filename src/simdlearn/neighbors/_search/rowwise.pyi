import numpy as np

def coordinates(
    values: np.ndarray,
    out: np.ndarray,
    centre: np.ndarray,
    exponent: int,
    limit: float,
    metric: str,
) -> np.ndarray: ...
def encode(rows: np.ndarray, order: np.ndarray | None = None) -> np.ndarray: ...
def cell_sums(
    rows: np.ndarray, order: np.ndarray, starts: np.ndarray, weights: np.ndarray
) -> np.ndarray: ...
def measure(queries: np.ndarray, rows: np.ndarray, labels: np.ndarray, norm: int) -> np.ndarray: ...
