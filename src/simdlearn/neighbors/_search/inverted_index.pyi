from typing import Any

import numpy as np

class SparseRows:
    def __init__(self, rows: Any, norm: int) -> None: ...

class InvertedIndex:
    def __init__(self, rows: Any, norm: int) -> None: ...
    def distances(self, queries: Any) -> np.ndarray: ...
