import numpy as np

from .._loss.loss import LocalLoss
from .objective import Penalty, Trace

MAX_UNKNOWNS: int

class SmallNewton:
    def __init__(self, loss: LocalLoss, on_path: bool) -> None: ...
    def minimise(
        self, penalty: Penalty, start: np.ndarray, accuracy: float, allowed: float, trace: Trace
    ) -> tuple[np.ndarray, float]: ...
