import numpy as np

from .._loss.loss import LogisticLoss
from .objective import Penalty, Trace

def gradient_descent(
    loss: LogisticLoss,
    penalty: Penalty,
    start: np.ndarray | None,
    learning_rate: float,
    tol: float,
    trace: Trace,
) -> tuple[np.ndarray, bool]: ...
