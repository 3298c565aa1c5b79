import numpy as np

from .._matrix.logistic_pass import RowPass

class DualEpochs:
    coef: np.ndarray
    guesses: np.ndarray
    def __init__(self, rows: RowPass, strengths: np.ndarray, bias_square: float) -> None: ...
    def visit(self, order: np.ndarray) -> float: ...
