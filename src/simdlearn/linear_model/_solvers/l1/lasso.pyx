"""Minimises g.d + d.B.d / 2 + l1.|w + d|, given B as a `Product`.

Coordinate descent finds which coefficients are zero, and is slow to settle the rest when they are
correlated. Conjugate gradients are good at just that, so the two alternate.
"""

from libc.math cimport INFINITY, copysign, fabs
from scipy.linalg.cython_blas cimport daxpy, ddot

from simdlearn._core.runtime cimport Index, poll_signals

from collections import namedtuple

import numpy as np

from .active_set import minimise_dense_model

cdef enum:
    MAX_ROUNDS = 100
    MAX_DENSE_COEFFICIENTS = 1000
    # Rounds on one dense block are dearer, so a factor pays up to this size.
    MAX_FACTORED_BLOCK = 3000
    SWEEPS_PER_ROUND = 3
    MAX_HALVINGS = 6

# A search has at most `n_rounds`, each with at most `n_steps` of conjugate gradients. It has
# settled when a round adds less than the `tolerance` times the gain so far.
Effort = namedtuple("Effort", "n_rounds tolerance n_steps")
# A model that has not settled by then is ill-conditioned, and a dense factor is quicker.
BEFORE_DENSE = Effort(4, 3e-3, 200)
# Conjugate gradients stop at this share of their first squared residual.
cdef double RESIDUAL_SHARE = 0.03
# Keeps the model bounded along dependent columns.
cdef double DAMPING = 1e-12


cdef class Product:
    """B times a vector that is built one entry at a time."""

    cdef void clear(self) noexcept nogil:
        pass

    cdef void add(self, Index i, double amount) noexcept nogil:
        pass

    cdef double entry(self, Index i) noexcept nogil:
        return 0

    cdef double diagonal(self, Index i) noexcept nogil:
        return 0


cdef class BlockProduct(Product):
    """For a block-diagonal B plus a term of low rank."""

    cdef const double[:, :, ::1] blocks
    cdef const double[:, ::1] left, right
    cdef const Index[::1] free
    cdef double[::1] by_blocks, by_rank
    cdef double scale
    cdef int size, rank

    def __init__(self, blocks, scale, free, left, right):
        self.blocks, self.scale, self.free, self.left, self.right = blocks, scale, free, left, right
        self.size, self.rank = blocks.shape[1], left.shape[1]
        self.by_blocks = np.zeros(blocks.shape[0] * self.size)
        self.by_rank = np.zeros(self.rank + 1)

    cdef void clear(self) noexcept nogil:
        cdef Index i
        for i in range(self.free.shape[0]):  # the other entries are never read
            self.by_blocks[self.free[i]] = 0
        self.by_rank[:] = 0

    cdef void add(self, Index i, double amount) noexcept nogil:
        cdef Index j = self.free[i]
        cdef double* row = <double*>&self.blocks[0, 0, 0] + j * self.size
        cdef double scaled = amount * self.scale
        cdef int one = 1
        if self.size == 1:
            self.by_blocks[j] += scaled * row[0]
        else:
            daxpy(&self.size, &scaled, row, &one, &self.by_blocks[j - j % self.size], &one)
            self.by_blocks[j] += DAMPING * scaled * row[j % self.size]
        if self.rank:
            daxpy(&self.rank, &amount, <double*>&self.right[i, 0], &one, &self.by_rank[0], &one)

    cdef double low_rank(self, Index i, const double* other) noexcept nogil:
        cdef int one = 1
        if not self.rank:
            return 0
        return ddot(&self.rank, <double*>&self.left[i, 0], &one, <double*>other, &one)

    cdef double entry(self, Index i) noexcept nogil:
        return self.by_blocks[self.free[i]] + self.low_rank(i, &self.by_rank[0])

    cdef double diagonal(self, Index i) noexcept nogil:
        cdef Index j = self.free[i]
        cdef double own = self.scale * self.blocks[j // self.size, j % self.size, j % self.size]
        return max(own + self.low_rank(i, &self.right[i, 0]), DAMPING * own) + DAMPING * own


cdef class Search:
    cdef Product moved, trial  # B (w - start), and B times a candidate
    cdef const double[::1] gradient, l1
    cdef double[::1] w, inverse, slope, residual, direction, image, step
    cdef Index[::1] face
    cdef object preconditioner, solve
    cdef Index n_face, n_products

    def __init__(self, moved, trial, gradient, start, l1):
        cdef Index i, n = len(start)
        cdef double curvature
        self.moved, self.trial, self.gradient, self.l1 = moved, trial, gradient, l1
        self.w, self.face = start.copy(), np.empty(n, np.intp)
        self.inverse, self.slope, self.residual = np.empty((3, n))
        self.direction, self.image, self.step = np.empty((3, n))
        for i in range(n):
            curvature = self.moved.diagonal(i)
            self.inverse[i] = 1 / curvature if curvature > 1e-300 else 0

    cdef void move(self, Index i, double target) noexcept nogil:
        self.moved.add(i, target - self.w[i])
        self.w[i] = target

    cdef double sweep(self) noexcept nogil:
        """Minimise over each coordinate in turn, and return the gain."""
        cdef double gain = 0, slope, target, change
        cdef Index i
        self.n_products += 1
        for i in range(self.w.shape[0]):
            slope = self.gradient[i] + self.moved.entry(i)
            target = self.w[i] - slope * self.inverse[i]
            target = copysign(max(fabs(target) - self.l1[i] * self.inverse[i], 0), target)
            change = target - self.w[i]
            if change:
                gain -= change * (slope + change / self.inverse[i] / 2)
                gain -= self.l1[i] * (fabs(target) - fabs(self.w[i]))
                self.move(i, target)
        return gain

    cdef double curvature_along(self) noexcept nogil:
        """Set image = B direction on the face, and return their product."""
        cdef double total = 0
        cdef Index a
        self.n_products += 1
        self.trial.clear()
        for a in range(self.n_face):
            self.trial.add(self.face[a], self.direction[a])
        for a in range(self.n_face):
            self.image[a] = self.trial.entry(self.face[a])
            total += self.image[a] * self.direction[a]
        return total

    cdef double precondition(self, bint new_face) except? -1 nogil:
        """Set image = about B^-1 residual on the face, and return their product."""
        cdef double size = 0
        cdef Index a
        if self.preconditioner is None:
            for a in range(self.n_face):
                self.image[a] = self.residual[a] * self.inverse[self.face[a]]
        else:
            with gil:
                if new_face:
                    self.solve = self.preconditioner(np.asarray(self.face)[:self.n_face])
                np.asarray(self.image)[:self.n_face] = self.solve(
                    np.asarray(self.residual)[:self.n_face]
                )
        for a in range(self.n_face):
            size += self.image[a] * self.residual[a]
        return size

    cdef int solve_on_face(self, Index n_steps) except -1 nogil:
        """Set `step` to the minimum over the nonzero coefficients, as if no sign could change."""
        cdef double size, first_size, last_size = INFINITY, curvature
        cdef Index i, a, _step
        self.n_face = 0
        for i in range(self.w.shape[0]):
            if self.w[i] or not self.l1[i]:
                a, self.n_face = self.n_face, self.n_face + 1
                self.face[a], self.step[a], self.direction[a] = i, 0, 0
                self.slope[a] = (
                    self.gradient[i] + self.moved.entry(i) + copysign(self.l1[i], self.w[i])
                )
                self.residual[a] = -self.slope[a]
        first_size = size = self.precondition(True)
        for _step in range(min(3 * self.n_face, n_steps)):
            poll_signals()
            for a in range(self.n_face):
                self.direction[a] = self.image[a] + size / last_size * self.direction[a]
            curvature = self.curvature_along()
            if not curvature > 0:
                break
            for a in range(self.n_face):
                self.step[a] += size / curvature * self.direction[a]
                self.residual[a] -= size / curvature * self.image[a]
            last_size, size = size, self.precondition(False)
            if size <= RESIDUAL_SHARE * first_size:
                break
        return 0

    cdef double follow_step(self) noexcept nogil:
        """Go as far along `step` as helps, stopping coefficients at zero, and return the gain."""
        cdef double first_zero = 1, length = 1, gain, w
        cdef Index a, attempt
        for a in range(self.n_face):
            w = self.w[self.face[a]]
            if self.l1[self.face[a]] and w * self.step[a] < 0:
                first_zero = min(first_zero, -w / self.step[a])
        for attempt in range(MAX_HALVINGS + 1):
            if attempt == MAX_HALVINGS or length < first_zero:
                length = first_zero
            gain = 0
            for a in range(self.n_face):
                w = self.w[self.face[a]]
                self.direction[a] = length * self.step[a]
                if self.l1[self.face[a]] and w * self.step[a] < 0 and -w / self.step[a] <= length:
                    self.direction[a] = -w
                gain -= self.slope[a] * self.direction[a]
            gain -= self.curvature_along() / 2
            if gain > 0:
                for a in range(self.n_face):
                    self.move(self.face[a], self.w[self.face[a]] + self.direction[a])
                return gain
            if length == first_zero:
                break
            length /= 2
        return 0


def search_model(products, model, effort, preconditioner=None):
    """Return d, whether the search settled, and how many products by B it took.

    `model` is g, w and l1, and `products` are two of B. A `preconditioner` takes the numbers of
    some coefficients, and gives a solver for their part of B.
    """
    cdef Search search = Search(*products, *model)
    cdef double total = 0, gain
    cdef Index _sweep, n_steps = effort.n_steps
    cdef bint settled = False
    search.preconditioner = preconditioner
    for _ in range(effort.n_rounds):
        with nogil:
            gain = 0
            for _sweep in range(SWEEPS_PER_ROUND):
                gain += search.sweep()
            search.solve_on_face(n_steps)
            gain += search.follow_step()
        total += gain
        settled = not gain > effort.tolerance * total
        if settled:
            break
    return np.asarray(search.w) - model[1], settled, search.n_products


def minimise_lasso_model(blocks, scale, free, left, right, gradient, start, l1, bint exact):
    """Return d for B = scale * blocks + left @ right.T. Only the coordinates `free` may move, and
    the later arguments hold only those. Where w + d is zero, d is exactly -w.

    An `exact` model deserves its precise minimum, if it is small enough.
    """
    cdef bint small = len(free) <= MAX_DENSE_COEFFICIENTS
    cdef bint factorable = small or (len(blocks) == 1 and len(free) <= MAX_FACTORED_BLOCK)
    if not (exact and small):
        products = [BlockProduct(blocks, scale, free, left, right) for _ in range(2)]
        effort = BEFORE_DENSE if factorable else BEFORE_DENSE._replace(n_rounds=MAX_ROUNDS)
        moves, settled, _ = search_model(products, (gradient, start, l1), effort)
        if settled or not factorable:
            return moves
    block, place = np.divmod(free, blocks.shape[1])
    B = scale * blocks[block[:, None], place[:, None], place] * (block[:, None] == block)
    return minimise_dense_model(B + left @ right.T, gradient, start, l1)
