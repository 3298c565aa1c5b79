from collections.abc import Callable
from typing import Any

import numpy as np

def search(
    cells: Any,
    queries: np.ndarray,
    homes: np.ndarray,
    own_rows: np.ndarray,
    k: int,
    reach: float,
    report: Callable[[int], None] | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]: ...
