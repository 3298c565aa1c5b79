"""Leading eigenpairs of a positive semi-definite operator: block Lanczos with thick restarts."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._matrix import DenseMatrix, Matrix
from .._matrix.scatter import rotated_gram
from .dimension import Wanted
from .residuals import (
    DIRECT_RANGE,
    ZERO_VARIANCE,
    Pairs,
    above_rounding,
    deflated,
    n_proved,
    orthonormalised,
    project_out,
)
from .symmetric import descending_eigh

Operator = Callable[[np.ndarray], np.ndarray]

# Vectors multiplied at once. Eight fill a cache line, so they cost a sparse pass little more than
# one does; more would need more vectors in all.
BLOCK = 8
# Blocks added between restarts, at least: a longer cycle converges better and costs more a step.
CYCLE_BLOCKS = 8
MAX_CYCLES = 500
# Residuals cannot fall under this share of the largest eigenvalue.
ROUNDING = 1e-15
# A run aims this far under the tolerance, since it only estimates its residuals.
MARGIN = 0.9
# What is left of a set of columns is found by subtraction, if it is at least this share of them.
SUBTRACTED_SHARE = 1e-2
# Subtracting in each entry cancels half as many digits, and resolves this share of the variance.
ENTRYWISE_SHARE = 1e-17
# Entries of a block of rows that stays in the cache.
CACHED_ITEMS = 2**16
# Columns whose remainders one pass measures.
MEASURED_COLUMNS = 128


def basis_size(n_wanted: int, block: int = BLOCK) -> int:
    return _n_kept(n_wanted, block) + max(n_wanted, CYCLE_BLOCKS * block) + 2 * block


def _n_kept(n_wanted: int, block: int) -> int:
    return n_wanted + max(n_wanted // 4, block)


def staged_eigenpairs(
    Z: Matrix, sizes: np.ndarray, wanted: Wanted, tolerance: float
) -> Pairs | None:
    """The wanted pairs of Z.T @ Z that are not zero, or None if they cannot be proved.

    `sizes` is its diagonal. Each stage keeps the pairs that their residuals prove, and projects
    them out of the operator, so that the next can resolve smaller ones.
    """
    size = len(sizes)
    values, vectors = np.empty(0), np.empty((0, size))
    while len(values) < wanted.among(values):
        if len(values) and _only_rounding_is_left(Z, sizes, vectors):
            return Pairs(values, vectors)
        rest = Wanted(wanted.limit - len(values), wanted.total - values.sum())
        found = leading_eigenpairs(partial(_deflated_product, Z, vectors), size, rest, tolerance)
        if found is None:
            return None
        new, columns = found[0], deflated(vectors, found[1].T)
        images = Z.normal_product(columns)
        couplings = DenseMatrix(vectors).product(images)
        images = deflated(vectors, images)
        k = n_proved(new, columns, images, tolerance)
        # A residual's part along a larger component moves the value by its square over that one's.
        if k == 0 or ((1 / values) @ couplings[:, :k] ** 2 > tolerance**1.5 * new[:k]).any():
            return None
        # An image has each entry right to its own size, as projecting out a huge column needs.
        vectors = np.vstack([vectors, orthonormalised(images[:, :k] / new[:k])])
        values = np.concatenate([values, new[:k]])
    return Pairs(values, vectors, _rest(Z, sizes, values, vectors))


def _deflated_product(Z: Matrix, basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    return deflated(basis, Z.normal_product(deflated(basis, block)))


def _only_rounding_is_left(Z: Matrix, sizes: np.ndarray, basis: np.ndarray) -> bool:
    """Probes in each column's own units see what is left of it, however small the column."""
    probes = np.random.default_rng(0).normal(size=(len(sizes), BLOCK))
    probes /= np.sqrt(np.where(sizes > 0, sizes, np.inf))[:, None]
    left = rotated_gram(Z, deflated(basis, probes)).trace()
    return bool(left <= ZERO_VARIANCE * BLOCK * np.count_nonzero(sizes))


def _rest(Z: Matrix, sizes: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> float:
    """What the pairs leave of each column: by subtraction, or by a pass where that would cancel."""
    if (rest := sizes.sum() - values.sum()) > DIRECT_RANGE * values[0]:
        return rest
    order = np.argsort(sizes, kind="stable")
    left = np.cumsum(np.r_[0, (sizes - values @ vectors**2)[order]])
    n_sure = np.flatnonzero(left >= SUBTRACTED_SHARE * np.cumsum(np.r_[0, sizes[order]]))[-1]
    if isinstance(Z, DenseMatrix) and len(sizes) - n_sure > 4 * len(values):
        rest = sum(
            _left_of(block, vectors) for block in Z.row_blocks(CACHED_ITEMS // len(sizes) + 8)
        )
        if rest > ENTRYWISE_SHARE * sizes.sum():
            return rest
    if _only_rounding_is_left(Z, sizes, vectors):
        return 0.0
    rest = left[n_sure]
    for start in range(n_sure, len(sizes), MEASURED_COLUMNS):
        units = np.equal.outer(np.arange(len(sizes)), order[start : start + MEASURED_COLUMNS])
        columns = deflated(vectors, units.astype(float))
        squares = rotated_gram(Z, columns).diagonal()
        rest += squares[above_rounding(squares, columns, sizes)].sum()
    return rest


def _left_of(Z: Matrix, basis: np.ndarray) -> float:
    """The sum of squares of a dense Z, once the basis is subtracted from each row."""
    shift, scale = 0 if Z.shift is None else Z.shift, 1 if Z.scale is None else Z.scale
    rows = DenseMatrix(Z.product(basis.T)).product(basis / scale)
    rows -= np.subtract(Z.X, shift, dtype=np.float64)
    return DenseMatrix(rows, None, Z.scale).row_squares().sum()


def leading_eigenpairs(
    operator: Operator, size: int, wanted: Wanted, tolerance: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Descending Ritz values, and vectors as rows, for the caller to prove.

    None if that needs most of the space, or does not converge.
    """
    rng, block = np.random.default_rng(0), BLOCK
    while True:
        found = _run(operator, size, wanted, MARGIN * tolerance, block, rng)
        if found is None or not _may_hide_repeats(found[0], block, tolerance):
            return found
        block *= 2


def _may_hide_repeats(values: np.ndarray, block: int, tolerance: float) -> bool:
    """A block of b vectors sees at most b copies of a repeated eigenvalue."""
    values = values[values >= DIRECT_RANGE * values[0]]
    close = 1 - 10 * min(tolerance, 1e-4)
    last, first = values[block - 1 :], values[: max(len(values) - block + 1, 0)]
    return bool(((last >= close * first) & (values[-1:] < close * last)).any())


def _run(
    operator: Operator,
    size: int,
    wanted: Wanted,
    tolerance: float,
    block: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray] | None:
    k = wanted.limit if wanted.total == np.inf else min(wanted.limit, block)
    basis, used = np.empty((0, size)), 0
    projected = np.empty((0, 0))  # basis @ operator @ basis.T, in the lower triangle
    if basis_size(k, block) + block > size:
        return None
    # Within the operator's range, no vector has large entries that cancel in equal columns.
    fresh = orthonormal_extension(basis, operator(rng.random((size, block)) - 0.5), rng)[0]
    for _ in range(MAX_CYCLES):
        capacity = basis_size(k, block)
        if capacity + block > size:
            return None
        if capacity > len(projected):
            basis = np.concatenate([basis[:used], np.empty((capacity - used, size))])
            projected = np.pad(projected, (0, capacity - len(projected)))
        recent, full = 0, False
        while not full:
            start, used = used, used + block
            basis[start:used] = fresh.T
            # Nearly all of the image lies along the recent vectors; removing that first lets one
            # pass over the whole basis finish the job.
            near, image = project_out(basis[recent:used], operator(fresh))
            fresh, far, leftover = orthonormal_extension(basis[:used], image, rng)
            projected[start:used, :used] = far.T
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
            goal = np.maximum(tolerance * np.sqrt(sizes * sizes[-1]), ROUNDING * sizes[0])
            if k <= used and (residuals <= goal).all():
                return values[:k], DenseMatrix(rotation[:k]).product(basis[:used])
        k = min(k if k <= used else 2 * used, wanted.limit)
        n_kept = min(_n_kept(k, block), used)
        basis[:n_kept] = DenseMatrix(rotation[:n_kept]).product(basis[:used])
        projected[:n_kept, :n_kept], used = np.diag(values[:n_kept]), n_kept
    return None


def orthonormal_extension(
    basis: np.ndarray, block: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal columns that, with the rows of `basis`, span `block`; random where it is short.

    Also the block's coordinates in the basis, and the Gram matrix of what was left of it.
    """
    first = None
    while True:
        coordinates, block = project_out(basis, block)
        gram = DenseMatrix(block).gram()[0]
        first = first or (coordinates, gram)
        squares, directions = descending_eigh(gram)
        floor = max(1e-14 * squares[0], 1e-290)
        block = DenseMatrix(block).product(directions.T / np.sqrt(np.maximum(squares, floor)))
        if squares[-1] > max(1e-3 * squares[0], 0.01 * (coordinates**2).sum(), floor):
            return block, *first
        if (lost := squares <= floor).any():  # too faint to disturb what remains there
            block[:, lost] += 1e-10 * (rng.random((len(block), lost.sum())) - 0.5)
