import numpy as np

from .._matrix.logistic import LocalLoss
from ._objective import Trace

MAX_UNKNOWNS: int

def small_newton(
    loss: LocalLoss, penalty: np.ndarray, start: np.ndarray, accuracy: float, trace: Trace
) -> tuple[np.ndarray, bool]: ...
