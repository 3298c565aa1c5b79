from typing import Any

import numpy as np

class InvertedIndex:
    def __init__(self, rows: Any, sizes: np.ndarray, norm: int) -> None: ...
    def distances(self, queries: Any, sizes: np.ndarray) -> np.ndarray: ...
