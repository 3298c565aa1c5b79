import numpy as np

from ..._loss.row_pass import RowPass

PROBLEMS_PER_VECTOR: int

class DualEpochs:
    coef: np.ndarray
    padded_coef: np.ndarray
    guesses: np.ndarray
    strengths: np.ndarray
    bias_squares: np.ndarray
    row_gaps: np.ndarray
    gaps: np.ndarray
    def __init__(self, rows: RowPass, n_problems: int, relaxation: float) -> None: ...

def visit_together(states: list[DualEpochs], orders: list[np.ndarray]) -> None: ...
