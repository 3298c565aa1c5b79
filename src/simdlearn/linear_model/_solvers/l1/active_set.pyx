"""Minimises g.d + d.B.d / 2 + l1.|w + d| exactly, for a dense B of any conditioning.

With the signs of the nonzero coefficients fixed, the minimum solves a linear system. Each move goes
there, or stops where a coefficient reaches zero and drops it; at the minimum, the zero coefficient
with the most to gain joins. The system's Cholesky factor follows these changes in O(n^2) each.
"""

from libc.math cimport copysign, fabs, hypot, sqrt
from libc.string cimport memmove
from scipy.linalg.cython_blas cimport daxpy, ddot, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from simdlearn._core.runtime cimport Index, poll_signals

import numpy as np

# Added to the unit diagonal, which keeps the model bounded along dependent columns.
cdef double DAMPING = 1e-13
# A coefficient joins if its gradient passes the L1 strength by this share.
cdef double MARGIN = 1e-9
# Rounding could make a coefficient come and go for ever.
cdef Index MOVES_PER_COEFFICIENT = 8


cdef class ActiveSet:
    cdef double[:, ::1] B, L  # B[members][:, members] = L @ L.T
    cdef double[::1] w, moved, gradient, l1, signs, step
    cdef Index[::1] members
    cdef unsigned char[::1] is_member
    cdef int n, size

    def __init__(self, B, gradient, w, l1):
        self.B, self.gradient, self.w, self.l1 = B, gradient, w, l1
        self.n, self.size = len(w), 0
        self.L = np.empty((self.n, self.n))
        self.signs, self.step, self.moved = np.zeros((3, self.n))
        self.members, self.is_member = np.empty(self.n, np.intp), np.zeros(self.n, np.uint8)

    cdef void solve(self, double* vector, bint transposed) noexcept nogil:
        cdef int one = 1
        if self.size:  # to Fortran, L is upper triangular
            dtrsv(b"U", b"N" if transposed else b"T", b"N", &self.size, &self.L[0, 0], &self.n,
                  vector, &one)

    cdef void join(self, Index j, double sign) noexcept nogil:
        cdef double* row = &self.L[self.size, 0]
        cdef int one = 1
        cdef Index a
        for a in range(self.size):
            row[a] = self.B[j, self.members[a]]
        self.solve(row, False)
        # Rounding can make the pivot negative; its size then shows how much of it is noise.
        cdef double pivot = self.B[j, j] - ddot(&self.size, row, &one, row, &one)
        row[self.size] = sqrt(max(fabs(pivot), DAMPING))
        self.members[self.size], self.signs[self.size], self.is_member[j] = j, sign, True
        self.size += 1

    cdef void join_first_members(self) noexcept nogil:
        """Factorise at once as many as are independent, and add the others one by one."""
        cdef int count = 0, failed = 0
        cdef Index a, j
        for j in range(self.n):
            if self.w[j] or not self.l1[j]:
                self.members[count], self.signs[count] = j, copysign(1, self.w[j])
                self.is_member[j] = True
                count += 1
                for a in range(count):
                    self.L[count - 1, a] = self.B[j, self.members[a]]
        if count:
            dpotrf(b"U", &count, &self.L[0, 0], &self.n, &failed)
        self.size = failed - 1 if failed else count
        for a in range(self.size, count):
            self.join(self.members[a], self.signs[a])

    cdef void drop(self, Index place) noexcept nogil:
        """Delete a row of L, then rotate away the entries that it leaves above the diagonal."""
        cdef double* cosines = &self.step[0]
        cdef double* sines = &self.L[self.size - 1, 0]
        cdef double* row
        cdef double left, length
        cdef Index a, b
        self.is_member[self.members[place]] = False
        self.size -= 1
        for a in range(place, self.size):
            self.members[a], self.signs[a] = self.members[a + 1], self.signs[a + 1]
            memmove(&self.L[a, 0], &self.L[a + 1, 0], (a + 2) * sizeof(double))
        for a in range(place, self.size):
            row = &self.L[a, 0]
            for b in range(place, a):
                left = row[b]
                row[b] = cosines[b] * left + sines[b] * row[b + 1]
                row[b + 1] = cosines[b] * row[b + 1] - sines[b] * left
            length = hypot(row[a], row[a + 1])
            cosines[a], sines[a], row[a] = row[a] / length, row[a + 1] / length, length

    cdef Index move(self) noexcept nogil:
        """Head for the minimum over the members. Return the place of one that blocks, or -1."""
        cdef double length = 1, change
        cdef Index a, j, blocker = -1
        cdef int one = 1
        for a in range(self.size):
            j = self.members[a]
            self.step[a] = -self.gradient[j] - self.signs[a] * self.l1[j]
        self.solve(&self.step[0], False)
        self.solve(&self.step[0], True)
        for a in range(self.size):
            j = self.members[a]
            if self.l1[j] and self.signs[a] * (self.w[j] + length * self.step[a]) < 0:
                length, blocker = max(-self.w[j] / self.step[a], 0), a
        for a in range(self.size):
            j = self.members[a]
            change = -self.w[j] if a == blocker else length * self.step[a]
            self.w[j] += change
            self.moved[j] += change
            daxpy(&self.n, &change, &self.B[j, 0], &one, &self.gradient[0], &one)
        return blocker

    cdef int minimise(self) except -1 nogil:
        cdef Index j, best, blocker, _, newest = -1
        cdef double excess, most
        self.join_first_members()
        for _ in range(MOVES_PER_COEFFICIENT * self.n):
            poll_signals()
            blocker = self.move()
            if blocker >= 0:
                if self.members[blocker] == newest:  # its gain was only rounding
                    break
                self.drop(blocker)
                newest = -1
                continue
            best, most = -1, 0
            for j in range(self.n):
                excess = fabs(self.gradient[j]) - (1 + MARGIN) * self.l1[j]
                if excess > most and not self.is_member[j]:
                    best, most = j, excess
            if best < 0:
                break
            self.join(best, -copysign(1, self.gradient[best]))
            newest = best
        return 0


def minimise_dense_model(B, gradient, start, l1):
    """Return d. Where w + d is zero, d is exactly -w."""
    roots = np.sqrt(np.maximum(B.diagonal(), 0))
    curved = roots > 1e-150  # the others stay where they are
    scale = np.divide(1, roots, out=np.zeros(len(roots)), where=curved)
    unit = np.ascontiguousarray(B * scale * scale[:, None])
    np.fill_diagonal(unit, 1 + DAMPING)
    after = start * roots * curved
    cdef ActiveSet active = ActiveSet(unit, gradient * scale, after, l1 * scale)
    with nogil:
        active.minimise()
    return np.where(curved & (after == 0), -start, np.asarray(active.moved) * scale)
