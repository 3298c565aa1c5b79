"""Leading eigenpairs of a positive semi-definite operator: block Lanczos with thick restarts."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._matrix import DenseMatrix
from ._dimension import Wanted
from ._symmetric import descending_eigh

Operator = Callable[[np.ndarray], np.ndarray]

# Vectors multiplied at once. Eight fill a cache line, so they cost a sparse pass little more than
# one does; more would need more vectors in all.
BLOCK = 8
# Blocks added between restarts, at least: a longer cycle converges better and costs more a step.
CYCLE_BLOCKS = 8
MAX_CYCLES = 500
# One run finds eigenvalues down to this share of its largest. Smaller ones need another, with the
# larger ones projected out.
RUN_RANGE = 1e-8
# Residuals cannot fall under this share of the largest eigenvalue.
ROUNDING = 1e-15
# Eigenvalues under this share of the largest are the rounding of the operator itself.
NOTHING = 1e-28


def basis_size(n_wanted: int, block: int = BLOCK) -> int:
    return _n_kept(n_wanted, block) + max(n_wanted, CYCLE_BLOCKS * block) + 2 * block


def _n_kept(n_wanted: int, block: int) -> int:
    return n_wanted + max(n_wanted // 4, block)


def leading_eigenpairs(
    operator: Operator, size: int, wanted: Wanted, tolerance: float, factored: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Descending eigenvalues, and eigenvectors as rows. None if that needs most of the space.

    Each residual is at most `tolerance` times its eigenvalue. Only a `factored` operator, applied
    as Z.T @ (Z @ v), is accurate enough to look beyond RUN_RANGE; for others that gives None.
    """
    rng = np.random.default_rng(0)
    values, vectors, block = np.empty(0), np.empty((0, size)), BLOCK
    while len(values) < wanted.among(values):
        rest = Wanted(wanted.limit - len(values), wanted.total - values.sum())
        largest = values[0] if len(values) else 0.0
        found = _run(operator, vectors, largest, rest, tolerance, block, rng)
        if found is None:
            return None
        new = found[0]
        n_sure = int(np.count_nonzero(new >= RUN_RANGE * new[0]))
        if n_sure < len(new) and not factored:
            return None
        if new[0] <= NOTHING * largest:
            n_sure = len(new)  # nothing but rounding is left
        elif _may_hide_repeats(new[:n_sure], block, tolerance):
            block *= 2
            continue
        values = np.concatenate([values, np.maximum(new[:n_sure], 0)])
        vectors = np.concatenate([vectors, found[1][:n_sure]])
    return values, vectors


def _may_hide_repeats(values: np.ndarray, block: int, tolerance: float) -> bool:
    """A block of b vectors sees at most b copies of a repeated eigenvalue."""
    close = 1 - 10 * min(tolerance, 1e-4)
    last, first = values[block - 1 :], values[: max(len(values) - block + 1, 0)]
    return bool(((last >= close * first) & (values[-1] < close * last)).any())


def _run(
    operator: Operator,
    locked: np.ndarray,
    largest_locked: float,
    wanted: Wanted,
    tolerance: float,
    block: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray] | None:
    n_locked, size = locked.shape
    k = wanted.limit if wanted.total == np.inf else min(wanted.limit, block)
    basis, used = locked, 0
    projected = np.empty((0, 0))  # basis @ operator @ basis.T, in the lower triangle
    fresh = orthonormal_extension(locked, rng.random((size, block)) - 0.5, rng)[0]
    for cycle in range(MAX_CYCLES):
        capacity = basis_size(k, block)
        if n_locked + capacity + block > size:
            return None
        if capacity > len(projected):
            basis = np.concatenate([basis[: n_locked + used], np.empty((capacity - used, size))])
            projected = np.pad(projected, (0, capacity - len(projected)))
        active, recent = basis[n_locked:], 0
        while True:
            start, used = used, used + block
            active[start:used] = fresh.T
            # Nearly all of the image lies along the recent vectors; removing that first lets one
            # pass over the whole basis finish the job.
            near, image = _project_out(active[recent:used], operator(fresh))
            fresh, far, leftover = orthonormal_extension(basis[: n_locked + used], image, rng)
            projected[start:used, :used] = far[n_locked:].T
            projected[start:used, recent:used] += near.T
            recent = start
            full = used + block > len(projected)
            # A small eigenproblem costs less than a needless pass over a large operator.
            if not (full or (used >= k and used**2 < size * block / 8)):
                continue
            values, rotation = descending_eigh(projected[:used, :used])
            k = wanted.among(values)
            tail = rotation[:k, start:]
            residuals = np.sqrt(np.abs(((tail @ leftover) * tail).sum(axis=1)))
            sizes = np.abs(values[:k])
            floor = ROUNDING * max(sizes[0], (sizes[0] * largest_locked) ** 0.5)
            goal = np.maximum(tolerance * np.sqrt(sizes * sizes[-1]), floor)
            done = k <= used and (
                (residuals <= goal).all() or values[0] <= NOTHING * largest_locked
            )
            if done or full:
                break
        if done or cycle == MAX_CYCLES - 1:
            break
        k = min(k if k <= used else 2 * used, wanted.limit)
        n_kept = min(_n_kept(k, block), used)
        active[:n_kept] = DenseMatrix(rotation[:n_kept]).product(active[:used])
        projected[:n_kept, :n_kept], used = np.diag(values[:n_kept]), n_kept
    if not done:
        message = f"PCA stopped with a relative residual of {(residuals / sizes).max():.1e}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return values[:k], DenseMatrix(rotation[:k]).product(active[:used])


def _project_out(basis: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = DenseMatrix(basis)
    coordinates = rows.product(block)
    along = rows.T.product(coordinates)
    return coordinates, np.subtract(block, along, out=along)


def orthonormal_extension(
    basis: np.ndarray, block: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal columns that, with the rows of `basis`, span `block`; random where it is short.

    Also the block's coordinates in the basis, and the Gram matrix of what was left of it.
    """
    first = None
    while True:
        coordinates, block = _project_out(basis, block)
        gram = DenseMatrix(block).gram()[0]
        first = first or (coordinates, gram)
        squares, directions = descending_eigh(gram)
        floor = max(1e-14 * squares[0], 1e-290)
        block = DenseMatrix(block).product(directions.T / np.sqrt(np.maximum(squares, floor)))
        if squares[-1] > max(1e-3 * squares[0], 0.01 * (coordinates**2).sum(), floor):
            return block, *first
        if (lost := squares <= floor).any():  # too faint to disturb what remains there
            block[:, lost] += 1e-10 * (rng.random((len(block), lost.sum())) - 0.5)
