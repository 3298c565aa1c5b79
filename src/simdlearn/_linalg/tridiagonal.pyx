"""A symmetric eigensolver that runs on the team and finds only the eigenpairs asked for."""

cimport numpy as cnp
from libc.math cimport fabs, frexp, ldexp
from libc.string cimport memset

from simdlearn._core.buffers cimport aligned, new_bytes
from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)

import numpy as np

from .divided import leading_vectors

cnp.import_array()


cdef extern from "kernels/tridiagonal.h" namespace "simdlearn" nogil:
    ctypedef struct Reduction:
        double* A
        Index size, stride
        double* diagonal
        double* below
        double* tau
        double* v
        double* w
        double* parts

    cppclass TridiagonalKernels:
        void load(Isa)
        Index panel_columns
        void reflect(const Reduction&, Index)
        void sweep(const Reduction&, Index, Index, Index)
        void combine(const Reduction&, Index, Index)
        void bisect(const Reduction&, Index, double*)
        void solve(const Reduction&, const double*, double*, double*)
        void unreflect(const Reduction&, double*)

cdef enum:
    # A sweep is shared in parts of this many rows' worth: each part adds a vector to sum serially.
    PART_ROWS = 192
    MAX_PARTS = 32
    # Fewer rows than this take less time than handing them to another thread.
    SHARED_ROWS = 256
    # From this size, a panel of eigenpairs is worth a thread.
    SHARED_PANEL_SIZE = 64

cdef struct Work:
    Reduction r
    TridiagonalKernels kernels
    Index row, n_parts  # of a sweep
    Index first, count  # eigenpairs
    double* values
    double* vectors
    bint solved  # whether `vectors` already holds the tridiagonal matrix's
    double* scratch


cdef void sweep_task(void* context, Index part, int seat) noexcept nogil:
    cdef Work* w = <Work*>context
    w.kernels.sweep(w.r, w.row, part, w.n_parts)


cdef void values_task(void* context, Index panel, int seat) noexcept nogil:
    cdef Work* w = <Work*>context
    cdef Index start = panel * w.kernels.panel_columns
    w.kernels.bisect(w.r, w.first + start, w.values + start)


cdef void vectors_task(void* context, Index panel, int seat) noexcept nogil:
    cdef Work* w = <Work*>context
    cdef Index width = w.kernels.panel_columns, size = w.r.size, start = panel * width, i, j
    cdef Index n_columns = min(width, w.count - start)
    cdef double* Z = w.scratch + 2 * seat * width * w.r.stride
    cdef double* rows = w.vectors + start * size
    if w.solved:
        for i in range(size):
            for j in range(width):
                Z[i * width + j] = rows[j * size + i] if j < n_columns else 0
    else:
        w.kernels.solve(w.r, w.values + start, Z, Z + width * w.r.stride)
    w.kernels.unreflect(w.r, Z)
    for j in range(n_columns):
        for i in range(size):
            rows[j * size + i] = Z[i * width + j]


cdef class Tridiagonal:
    """The reduction of a finite symmetric matrix, of which the lower triangle is read."""

    cdef Work work
    cdef cnp.ndarray memory
    cdef double scale

    def __init__(self, const double[:, :] A):
        cdef Work* w = &self.work
        cdef Index size = A.shape[0], padded = 8 * ceil_div(size, 8), i, j
        cdef Index stride = padded | 8  # an odd number of cache lines, so that rows do not collide
        cdef Index n_parts = min(max(size // PART_ROWS & ~1, 2), MAX_PARTS)
        cdef int n_threads = thread_count(), exponent
        cdef double largest = 0
        if size != A.shape[1] or size == 0:
            raise ValueError("The matrix must be square.")
        self.memory = new_bytes(8 * stride * (padded + 5 + n_parts))
        cdef double* rows = <double*>aligned(self.memory)
        cdef double* rest = rows + stride * padded
        w.r = Reduction(rows, size, stride, rest, rest + stride, rest + 2 * stride,
                        rest + 3 * stride, rest + 4 * stride, rest + 5 * stride)
        w.kernels.load(active_isa())
        with nogil:
            for i in range(size):  # bounds the entries, unless the matrix is only rounding noise
                largest = max(largest, max(fabs(A[i, i]), fabs(A[i, 0])))
            frexp(largest, &exponent)
            self.scale = ldexp(1, -max(exponent, -1000))
            memset(rows + stride * size, 0, 8 * stride * (padded - size + 5))
            for i in range(size):
                for j in range(i + 1):
                    rows[i * stride + j] = A[i, j] * self.scale
                for j in range(i + 1, (i | 7) + 1):
                    rows[i * stride + j] = A[j, i] * self.scale if j < size else 0
            for i in range(size - 1, -1, -1):
                w.row, w.n_parts = i, n_parts if i >= SHARED_ROWS else 1
                w.kernels.reflect(w.r, i)
                parallel_for(sweep_task, w, w.n_parts, n_threads)
                w.kernels.combine(w.r, i, w.n_parts)

    cdef int threads_for(self, Index n_panels) except -1:
        return min(thread_count(), n_panels) if self.work.r.size >= SHARED_PANEL_SIZE else 1

    def values(self, Index first, Index count):
        """`count` eigenvalues in descending order, after the `first` largest."""
        cdef Work* w = &self.work
        cdef Index n_panels = ceil_div(count, w.kernels.panel_columns)
        cdef int n_threads = self.threads_for(n_panels)
        values = np.empty(n_panels * w.kernels.panel_columns)
        w.first, w.values = first, <double*>cnp.PyArray_DATA(values)
        with nogil:
            parallel_for(values_task, w, n_panels, n_threads)
        return values[:count] / self.scale

    def vectors(self, values):
        """Eigenvectors as rows. Two overlap by about the rounding error over their values' gap."""
        cdef Index width = self.work.kernels.panel_columns, count = len(values)
        padded = np.zeros(ceil_div(count, width) * width)
        padded[:count] = values * self.scale
        self.work.values, self.work.solved = <double*>cnp.PyArray_DATA(padded), False
        return self.unreflected(np.empty((count, self.work.r.size)))

    def clustered_vectors(self, Index count):
        """The leading eigenvectors, orthogonal however close their values."""
        cdef Index size = self.work.r.size
        diagonal = np.array(<double[:size]>self.work.r.diagonal)
        below = np.array(<double[:size]>self.work.r.below)
        self.work.solved = True
        return self.unreflected(leading_vectors(diagonal, below[1:], count))

    cdef cnp.ndarray unreflected(self, cnp.ndarray vectors):
        cdef Work* w = &self.work
        cdef Index n_panels = ceil_div(len(vectors), w.kernels.panel_columns)
        cdef int n_threads = self.threads_for(n_panels)
        scratch = new_bytes(16 * n_threads * w.kernels.panel_columns * w.r.stride)
        w.count, w.vectors = len(vectors), <double*>cnp.PyArray_DATA(vectors)
        w.scratch = <double*>aligned(scratch)
        with nogil:
            parallel_for(vectors_task, w, n_panels, n_threads)
        return vectors
