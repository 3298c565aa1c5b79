from collections.abc import Callable
from typing import NamedTuple

import numpy as np

class Effort(NamedTuple):
    n_rounds: int
    tolerance: float
    n_steps: int

def search_model(
    products: list, model: tuple, effort: Effort, preconditioner: Callable | None = ...
) -> tuple[np.ndarray, bool, int]: ...
def minimise_lasso_model(
    blocks: np.ndarray,
    scale: float,
    free: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    gradient: np.ndarray,
    start: np.ndarray,
    l1: np.ndarray,
    exact: bool,
) -> np.ndarray: ...
