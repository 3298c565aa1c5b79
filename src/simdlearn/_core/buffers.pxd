# Work memory. It comes from NumPy, so that running out is a MemoryError.

cimport numpy as cnp

from simdlearn._core.runtime cimport Index


cdef inline cnp.ndarray new_doubles(Index n):
    cdef cnp.npy_intp size = n
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, False)


cdef inline double* doubles(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray new_bytes(Index size):
    """Room for `size` bytes from `aligned(result)`."""
    cdef cnp.npy_intp padded = size + 64
    return cnp.PyArray_EMPTY(1, &padded, cnp.NPY_UINT8, False)


cdef inline char* aligned(cnp.ndarray array) noexcept:
    """The array's first cache line. From there, no vector straddles two."""
    return <char*>((<size_t>cnp.PyArray_DATA(array) + 63) & ~<size_t>63)


cdef inline cnp.ndarray aligned_matrix(Index n_rows, Index n_columns, int typenum):
    """An empty array that starts a cache line."""
    cdef cnp.dtype dtype = cnp.PyArray_DescrFromType(typenum)
    cdef cnp.ndarray room = new_bytes(n_rows * n_columns * dtype.itemsize)
    cdef cnp.npy_intp[2] shape = [n_rows, n_columns]
    cdef cnp.ndarray result = cnp.PyArray_SimpleNewFromData(2, shape, typenum, aligned(room))
    cnp.set_array_base(result, room)
    return result
