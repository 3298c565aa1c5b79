import numpy as np

from .objective import Penalty

PROMISED_GAP: float

def fade_level(value: float, allowed: float) -> float: ...
def sum_rounding(n_rows: float) -> float: ...
def with_unshifted_intercept(gap: float, coef: np.ndarray, shift: np.ndarray) -> float: ...

class Certificate:
    gradient: np.ndarray
    doubt: np.ndarray
    divergence: float
    def __init__(
        self,
        coef: np.ndarray,
        gradient: np.ndarray,
        value: float,
        penalty: Penalty,
        divergence: float = 0,
    ) -> None: ...
    def tilt(
        self, B: np.ndarray, step: np.ndarray, n_rows: int, fade: float, regular: bool
    ) -> bool: ...
    def gap(self) -> float: ...
    def charges(self) -> np.ndarray: ...
