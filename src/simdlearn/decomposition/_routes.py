"""Which way to the eigenvectors is fastest. Costs count float64 multiply-adds in a dense kernel."""

import math
from typing import Any

import numpy as np

from .._core.memory import require_memory, usable_bytes
from ._krylov import basis_size

# What one block product costs for each entry of a dense matrix, and for each stored sparse one.
DENSE_PASS, SPARSE_PASS = 16, 50
# A sparse Gram matrix's cost for each pair of stored entries, and any one's for each result.
SPARSE_PAIR, GRAM_RESULT = 40, 100
# A dense eigensolver's cost over size**3, and the Python in a Lanczos step.
DIRECT_EIGH, STEP_OVERHEAD = 5, 8e6
# Problems with under this many multiply-adds are quick enough in float64.
ROUGH_WORK, ROUGH_COLUMNS = 5e8, 40
# The number of components that a share of the variance is taken to need, over the size.
FRACTION_GUESS = 0.2


def lanczos_cost(pass_cost: float, size: int, k: int, tolerance: float) -> float:
    """For a spectrum that is neither flat nor steep."""
    if 2 * basis_size(k) > size:
        return math.inf
    n_steps = (15 + 0.6 * k) * math.log(tolerance) / math.log(1e-6)
    return n_steps * (pass_cost + 3 * DENSE_PASS * size * basis_size(k) + STEP_OVERHEAD)


def gram_prefers_lanczos(size: int, k: int, tolerance: float) -> bool:
    return lanczos_cost(DENSE_PASS * size**2, size, k, tolerance) < DIRECT_EIGH * size**3


def prefers_lanczos(X: Any, k: int, tolerance: float) -> bool:
    """Whether to iterate on X itself, rather than form the Gram matrix of its short side."""
    size, depth = sorted(X.shape)
    if 2 * basis_size(k) > size:
        return False
    gram, one_pass = depth * size**2 / 4, DENSE_PASS * depth * size
    if not isinstance(X, np.ndarray) and hasattr(X, "nnz"):
        gram = min(gram + 4 * one_pass, SPARSE_PAIR * X.nnz**2 / depth)
        one_pass = SPARSE_PASS * (X.nnz + 4 * depth)
    solve = min(lanczos_cost(DENSE_PASS * size**2, size, k, tolerance), DIRECT_EIGH * size**3)
    gram += GRAM_RESULT * size**2 + solve
    return lanczos_cost(2 * one_pass, size, k, tolerance) < gram or (
        size > 4096 and 32 * size**2 > usable_bytes()
    )


def gram_dtype(shape: tuple[int, int], k: int, tolerance: float) -> type:
    """float32, if that saves time and is likely to resolve the k-th eigenvalue."""
    size, depth = sorted(shape)
    worthwhile = size >= ROUGH_COLUMNS and depth * size**2 / 2 > ROUGH_WORK
    share = 0 if tolerance < 1e-7 else 0.25 if tolerance < 1e-5 else 0.5
    return np.float32 if worthwhile and k <= share * size else np.float64


def require_room(shape: tuple[int, int], k: int, lanczos: bool) -> None:
    size = min(shape)
    working = 2 * size * basis_size(k) if lanczos else size**2 * (2 if 8 * k < size else 5)
    require_memory(
        8 * (working + 3 * k * shape[1]),
        f"PCA of a {shape[0]:,} x {shape[1]:,} matrix with {k:,} components",
        "Pass a smaller integer as n_components.",
    )
