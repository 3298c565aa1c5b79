import numpy as np

def bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
def spread(
    points: np.ndarray, origin: np.ndarray, spacing: float, shape: tuple[int, int]
) -> np.ndarray: ...
def gather(
    points: np.ndarray,
    origin: np.ndarray,
    spacing: float,
    potential: np.ndarray,
    factor: float,
    gradient: np.ndarray,
) -> float: ...
