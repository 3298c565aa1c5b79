from typing import Any

import numpy as np

class Columns:
    size: int
    within: Any
    outside: Any
    means: Any
    def __init__(
        self,
        X: Any,
        classes: np.ndarray,
        features: np.ndarray,
        curvatures: np.ndarray,
        slots: tuple[np.ndarray, ...],
        centre: bool,
    ) -> None: ...

class ColumnProduct:
    def __init__(self, columns: Columns, ridge: np.ndarray) -> None: ...
