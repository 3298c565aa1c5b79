from typing import Any

import numpy as np

def least_slopes(point: Any, penalty: Any, as_floors: bool = ...) -> np.ndarray: ...
