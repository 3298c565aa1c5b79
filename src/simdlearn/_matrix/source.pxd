# Describing NumPy arrays to the dense kernels.

cimport numpy as cnp
from cython cimport floating

from simdlearn._core.runtime cimport Index, Isa, active_isa


cdef extern from "kernels/source.h" namespace "simdlearn":
    ctypedef struct Source:
        const char* data
        Index n_rows, n_columns, row_stride, column_stride
        char kind
        int item_size
        bint swapped
        const Index* rows
        const double* column_shift
        const double* column_scale
        const double* row_shift
        const double* row_scale

    ctypedef struct Block:
        Index row, n_rows, column, n_columns

cdef extern from "kernels/copy.h" namespace "simdlearn" nogil:
    cppclass CopyKernels[T]:
        void load(Isa)
        void copy(const Source&, Block, T*, Index, double*)


cdef inline void copy_block(
    const Source* X, Block block, floating* out, Index width, double* sums
) noexcept nogil:
    cdef CopyKernels[floating] kernels
    kernels.load(active_isa())
    kernels.copy(X[0], block, out, width, sums)


cdef inline int describe(Source* source, cnp.ndarray X) except -1:
    if X.ndim != 2 or X.descr.kind not in b"biuf":
        raise ValueError(f"Expected a real matrix, but got {X.ndim} dimensions of {X.dtype}.")
    source.data = cnp.PyArray_BYTES(X)
    source.kind, source.item_size = X.descr.kind, X.descr.itemsize
    source.n_rows, source.n_columns = X.shape[0], X.shape[1]
    source.row_stride, source.column_stride = X.strides[0], X.strides[1]
    source.swapped = cnp.PyArray_ISBYTESWAPPED(X)
    source.rows = NULL
    source.column_shift = source.column_scale = source.row_shift = source.row_scale = NULL
    return 0


cdef inline object point_at(const double** pointer, values, Index length):
    """Point at `values` as float64, or at nothing for None. Keep the result while in use."""
    pointer[0] = NULL
    if values is None:
        return None
    cdef cnp.ndarray array = values if holds_plain_doubles(values) else cnp.PyArray_FROM_OTF(
        values, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )
    if array.ndim != 1 or array.shape[0] != length:
        raise ValueError(f"Expected shape ({length},), but got {(<object>array).shape}.")
    pointer[0] = <const double*>cnp.PyArray_DATA(array)
    return array


cdef inline bint holds_plain_doubles(values) noexcept:
    return (
        cnp.PyArray_CheckExact(values)
        and cnp.PyArray_TYPE(values) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(values)
    )


cdef inline object describe_view(Source* source, X, shift, scale, bint transposed):
    """Describe (X - shift) * scale or its transpose. Keep the result while in use."""
    describe(source, X.T if transposed else X)
    if transposed:
        return (point_at(&source.row_shift, shift, source.n_rows),
                point_at(&source.row_scale, scale, source.n_rows))
    return (point_at(&source.column_shift, shift, source.n_columns),
            point_at(&source.column_scale, scale, source.n_columns))
