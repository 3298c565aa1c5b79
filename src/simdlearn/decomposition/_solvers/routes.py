"""Which way to the eigenvectors is fastest. Costs count float64 multiply-adds in a dense kernel."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.memory import require_memory, usable_bytes
from ..._linalg.krylov import basis_size
from ..._matrix import Matrix

# What one block product costs for each entry of a dense matrix, and for each stored sparse one.
DENSE_PASS, SPARSE_PASS = 16, 50
# A sparse Gram matrix's cost for each pair of stored entries, and any one's for each result.
SPARSE_PAIR, GRAM_RESULT = 40, 100
# The cost over size**3 of a few eigenpairs, and of all those of a steep spectrum.
DIRECT_EIGH, GRADED_EIGH = 1.2, 12
# The Python in a Lanczos step.
STEP_OVERHEAD = 8e6
# Problems with under this many multiply-adds are quick enough in float64.
ROUGH_WORK, ROUGH_COLUMNS = 2e8, 40
# The components that a share of the variance may need, over the size: few, and many.
FEW_COMPONENTS, MANY_COMPONENTS = 0.05, 0.2
# A greater share of the variance may need all of them.
NEARLY_ALL = 0.97
# The copies of a factor that its SVD holds at once.
FACTOR_COPIES = 7


class Plan(NamedTuple):
    lanczos: bool
    k: int  # the components that it counts on
    dtype: type  # of the Gram matrix's arithmetic


def lanczos_cost(pass_cost: float, size: int, k: int, tolerance: float) -> float:
    """For a spectrum that is neither flat nor steep."""
    if 2 * basis_size(k) > size:
        return math.inf
    n_steps = (15 + 0.6 * k) * math.log(tolerance) / math.log(1e-6)
    return n_steps * (pass_cost + 3 * DENSE_PASS * size * basis_size(k) + STEP_OVERHEAD)


def gram_prefers_lanczos(size: int, k: int, tolerance: float) -> bool:
    return lanczos_cost(DENSE_PASS * size**2, size, k, tolerance) < DIRECT_EIGH * size**3


def plan(X: Matrix, k: int, share: float | None, wide: bool, tolerance: float) -> Plan:
    """The route for k components, or for a share of the variance. Raises MemoryError."""
    depth, size = X.shape[::-1] if wide else X.shape
    few = many = k
    if share:
        few = int(FEW_COMPONENTS * size)
        many = size if share > NEARLY_ALL else int(MANY_COMPONENTS * size)
    lanczos = k == 0 or prefers_lanczos(depth, size, X.n_stored, few, tolerance)
    require_room(X.shape, wide, few, lanczos)
    return Plan(lanczos, few, gram_dtype(depth, size, many, tolerance))


def prefers_lanczos(depth: int, size: int, n_stored: int | None, k: int, tolerance: float) -> bool:
    """Whether to iterate on X itself, rather than form the Gram matrix of its short side."""
    if 2 * basis_size(k) > size:
        return False
    gram = depth * size**2 / 4
    if n_stored is not None:
        gram = min(2 * gram + 4 * DENSE_PASS * depth * size, SPARSE_PAIR * n_stored**2 / depth)
    solve = min(lanczos_cost(DENSE_PASS * size**2, size, k, tolerance), DIRECT_EIGH * size**3)
    gram += GRAM_RESULT * size**2 + solve
    return lanczos_cost(_two_passes(depth, size, n_stored), size, k, tolerance) < gram or (
        size > 4096 and 32 * size**2 > usable_bytes()
    )


def steep_prefers_lanczos(X: Matrix, k: int, wide: bool, tolerance: float) -> bool:
    """Whether Lanczos in stages, on the side of the columns, costs less than a factor's SVD."""
    n, d = X.shape
    size = n if wide else d
    if 2 * basis_size(k) > size:
        return False
    factor = GRADED_EIGH * size**2 * d + n * d * size / 2
    return lanczos_cost(_two_passes(n, d, X.n_stored), d, k, tolerance) < factor


def _two_passes(depth: int, size: int, n_stored: int | None) -> float:
    if n_stored is None:
        return 2 * DENSE_PASS * depth * size
    return 2 * SPARSE_PASS * (n_stored + 4 * depth)


def gram_dtype(depth: int, size: int, k: int, tolerance: float) -> type:
    """float32, if that saves time and is likely to resolve the k-th eigenvalue."""
    worthwhile = size >= ROUGH_COLUMNS and depth * size**2 / 2 > ROUGH_WORK
    share = 0 if tolerance < 1e-7 else 0.25 if tolerance < 1e-5 else 0.5
    return np.float32 if worthwhile and k <= share * size else np.float64


def require_room(shape: tuple[int, int], wide: bool, k: int, lanczos: bool) -> None:
    size = shape[not wide]
    working = 2 * size * basis_size(k) if lanczos else size**2 * (2 if 8 * k < size else 5)
    require_components_room(shape, k, working + 2 * k * shape[1])


def require_components_room(shape: tuple[int, int], k: int, working: int) -> None:
    require_memory(
        8 * (working + k * shape[1]),
        f"Finding {k:,} components of a {shape[0]:,} x {shape[1]:,} matrix",
        "Pass a smaller integer as n_components.",
    )


def require_factor_room(shape: tuple[int, int], wide: bool) -> None:
    require_memory(
        8 * FACTOR_COPIES * shape[not wide] * shape[1],
        f"Decomposing a {shape[0]:,} x {shape[1]:,} matrix whose variances span a wide range",
        "Pass a smaller integer as n_components.",
    )
