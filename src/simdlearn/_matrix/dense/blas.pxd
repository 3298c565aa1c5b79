# Tiles of large products by SciPy's BLAS. Our portable kernels cannot use a matrix unit such as
# Apple's, nor vectors over 128 bits. Each task makes its own calls, on one BLAS thread.

from cython cimport floating
from scipy.linalg.cython_blas cimport dgemm, sgemm

from simdlearn._core.runtime cimport Index, Isa, active_isa

cdef enum:
    # With fewer results a row, reading X takes the time, and a copy would add to it.
    BLAS_LEAST_COLUMNS = 32
    BLAS_LEAST_WORK = 1 << 24
    # A tile of each operand fits in half a megabyte.
    BLAS_TILE = 256


cdef inline bint suits_blas(Index n_rows, Index depth, Index n_columns) noexcept:
    return (
        active_isa() == Isa.baseline and n_columns >= BLAS_LEAST_COLUMNS
        and <double>n_rows * depth * n_columns >= BLAS_LEAST_WORK
    )


cdef inline void add_product(
    char* transposed, int n_rows, int depth, int n_columns, floating* A, floating* B, floating* out,
    int out_stride,
) noexcept nogil:
    """out += A B, or A' B for b"T". A and B are tiles whose rows are BLAS_TILE apart."""
    cdef floating one = 1
    cdef int stride = BLAS_TILE
    if floating is float:
        sgemm(b"N", transposed, &n_columns, &n_rows, &depth, &one, B, &stride, A, &stride, &one,
              out, &out_stride)
    else:
        dgemm(b"N", transposed, &n_columns, &n_rows, &depth, &one, B, &stride, A, &stride, &one,
              out, &out_stride)
