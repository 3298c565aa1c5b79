import numpy as np

from .inverted_index import SparseRows

class Screen:
    def __init__(self, rows: SparseRows, norm: int) -> None: ...
    def search(
        self, queries: SparseRows, first: int, end: int, n_candidates: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
