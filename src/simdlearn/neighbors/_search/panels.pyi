import numpy as np

class Panels:
    def __init__(
        self,
        rows: np.ndarray,
        norm: int,
        order: np.ndarray | None = None,
        first_row: np.ndarray | None = None,
    ) -> None: ...
    def distances(self, queries: np.ndarray) -> np.ndarray: ...
    def nearest(self, queries: np.ndarray) -> np.ndarray: ...
