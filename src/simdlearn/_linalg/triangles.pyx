"""Cholesky factors of several blocks, side by side on the team, for use as a preconditioner.

They are found in float64 and kept in float32, since a solve only waits for memory. With their rows
scaled to length one, that rounding is small beside any pivot that float64 resolves.
"""

from libc.math cimport INFINITY, fabs, sqrt
from scipy.linalg.cython_blas cimport strsv
from scipy.linalg.cython_lapack cimport dpotrf

from simdlearn._core.runtime cimport Index, parallel_for, thread_count

import numpy as np


cdef class Triangles:
    """From the lower triangles of `blocks`, which are spent. One that fails keeps its diagonal."""

    cdef double[:, :, ::1] blocks, vectors
    cdef float[:, :, ::1] factors, scratch
    cdef double[:, ::1] scales
    cdef int size

    def __init__(self, blocks):
        cdef int n_threads = thread_count()
        self.blocks, self.size = blocks, blocks.shape[1]
        self.factors, self.scales = np.zeros(blocks.shape, np.float32), np.empty(blocks.shape[:2])
        with nogil:
            parallel_for(factor_task, <void*>self, self.blocks.shape[0], n_threads)
        self.blocks = None

    def solve(self, vectors):
        """Each block's inverse times its part of `vectors`, of shape (any, blocks, size)."""
        cdef int n_threads = thread_count()
        result = np.array(vectors, np.float64, order="C")
        if result.shape[1:] != (self.factors.shape[0], self.size):
            raise ValueError("The vectors do not fit the blocks.")
        self.vectors, self.scratch = result, np.empty(result.shape, np.float32)
        cdef Index n_tasks = result.shape[0] * result.shape[1]
        with nogil:
            parallel_for(solve_task, <void*>self, n_tasks, n_threads)
        return result


cdef void factor_task(void* context, Index k, int seat) noexcept nogil:
    cdef int size = (<Triangles>context).size, failed
    cdef double* block = &(<Triangles>context).blocks[k, 0, 0]
    cdef float* factor = &(<Triangles>context).factors[k, 0, 0]
    cdef double* scales = &(<Triangles>context).scales[k, 0]
    cdef Index i, j
    for i in range(size):
        scales[i] = 1 / sqrt(block[i * size + i]) if block[i * size + i] > 1e-300 else 0
    dpotrf("U", &size, block, &size, &failed)
    for i in range(size):
        failed |= not block[i * size + i] < INFINITY
    for i in range(size):
        if failed or not scales[i]:
            factor[i * size + i] = 1
            continue
        for j in range(i + 1):
            factor[i * size + j] = block[i * size + j] * scales[i]


cdef void solve_task(void* context, Index task, int seat) noexcept nogil:
    cdef int size = (<Triangles>context).size, one = 1
    cdef Index n = (<Triangles>context).vectors.shape[0], k = task // n, i
    cdef float* factor = &(<Triangles>context).factors[k, 0, 0]
    cdef const double* scales = &(<Triangles>context).scales[k, 0]
    cdef double* vector = &(<Triangles>context).vectors[task % n, k, 0]
    cdef float* narrow = &(<Triangles>context).scratch[task % n, k, 0]
    cdef double unit = 1e-300  # for float32's range
    for i in range(size):
        unit = max(unit, fabs(vector[i] * scales[i]))
    for i in range(size):
        narrow[i] = vector[i] * scales[i] / unit
    strsv("U", "T", "N", &size, factor, &size, narrow, &one)
    strsv("U", "N", "N", &size, factor, &size, narrow, &one)
    for i in range(size):
        vector[i] = narrow[i] * unit * scales[i]
