"""Vector-vector and matrix-vector products with very little call overhead."""

cimport numpy as cnp
from cython cimport floating

from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)

import numpy as np

cnp.import_array()


cdef extern from "kernels/dot.h" namespace "simdlearn" nogil:
    cppclass DotKernels[T]:
        void load(Isa)
        double dot(const T*, Index, const T*, Index, Index)
        void matvec(const T*, Index, Index, Index, Index, const T*, T*)

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* value, cnp.dtype descr, void* base)

cdef enum:
    # Elements of `a` in one task. A product of under two tasks is not worth sharing.
    TASK_SIZE = 16384
    # A long product is cut into at most this many tasks, whose sums fit on the stack.
    MAX_TASKS = 512
    # Rows in a task on a column-major matrix. Shorter runs down a column defeat the prefetcher.
    COLUMN_RUN = 2048

cdef cnp.dtype FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)

cdef struct Product:
    bint single  # float32, not float64
    void* a
    void* b
    void* out
    Index a_stride, b_stride, row_stride
    Index length, n_rows, task_size


cdef void dot_part(Product* p, Index task, floating* a) noexcept nogil:
    cdef DotKernels[floating] kernels
    cdef Index start = task * p.task_size
    kernels.load(active_isa())
    (<double*>p.out)[task] = kernels.dot(
        a + start * p.a_stride, p.a_stride, <floating*>p.b + start * p.b_stride, p.b_stride,
        min(p.task_size, p.length - start)
    )


cdef void matvec_part(Product* p, Index task, floating* a) noexcept nogil:
    cdef DotKernels[floating] kernels
    cdef Index start = task * p.task_size
    kernels.load(active_isa())
    kernels.matvec(
        a + start * p.row_stride, p.row_stride, p.a_stride, min(p.task_size, p.n_rows - start),
        p.length, <floating*>p.b, <floating*>p.out + start
    )


cdef void dot_task(void* context, Index task, int seat) noexcept nogil:
    cdef Product* p = <Product*>context
    if p.single:
        dot_part(p, task, <float*>p.a)
    else:
        dot_part(p, task, <double*>p.a)


cdef void matvec_task(void* context, Index task, int seat) noexcept nogil:
    cdef Product* p = <Product*>context
    if p.single:
        matvec_part(p, task, <float*>p.a)
    else:
        matvec_part(p, task, <double*>p.a)


cdef inline Index stride_of(cnp.ndarray array, int axis) noexcept:
    return cnp.PyArray_STRIDE(array, axis) >> (2 if array.descr is FLOAT32 else 3)


cdef object vector_dot(Product* p):
    cdef double sums[MAX_TASKS]
    cdef Index n_tasks = 1, step = 1, i
    cdef int n_threads
    p.out = sums
    if p.length < 2 * TASK_SIZE:
        p.task_size = p.length
        dot_task(p, 0, 0)
    else:
        p.task_size = TASK_SIZE * ceil_div(p.length, TASK_SIZE * MAX_TASKS)
        n_tasks, n_threads = ceil_div(p.length, p.task_size), thread_count()
        with nogil:
            parallel_for(dot_task, p, n_tasks, n_threads)
    while step < n_tasks:  # pairwise, so that the error grows with log(n_tasks)
        for i in range(ceil_div(n_tasks - step, 2 * step)):
            sums[2 * step * i] += sums[2 * step * i + step]
        step *= 2
    cdef float narrow = <float>sums[0]
    if p.single:
        return PyArray_Scalar(&narrow, FLOAT32, NULL)
    return PyArray_Scalar(sums, FLOAT64, NULL)


cdef object matrix_dot(Product* p, cnp.ndarray A, cnp.ndarray x):
    cdef cnp.ndarray out = cnp.PyArray_EMPTY(1, cnp.PyArray_DIMS(A), cnp.PyArray_TYPE(A), False)
    cdef int n_threads
    if p.b_stride != 1:
        x = x.copy()
    p.b, p.out = cnp.PyArray_DATA(x), cnp.PyArray_DATA(out)
    p.n_rows, p.row_stride = cnp.PyArray_DIM(A, 0), stride_of(A, 0)
    if p.n_rows * p.length < 2 * TASK_SIZE:
        p.task_size = p.n_rows
        matvec_task(p, 0, 0)
        return out
    p.task_size = max(ceil_div(TASK_SIZE, p.length), ceil_div(p.n_rows, MAX_TASKS))
    n_threads = thread_count()
    if p.row_stride == 1:  # a row's sum does not depend on its task, so threads may set the size
        p.task_size = max(p.task_size, min(COLUMN_RUN, ceil_div(p.n_rows, n_threads)))
    with nogil:
        parallel_for(matvec_task, p, ceil_div(p.n_rows, p.task_size), n_threads)
    return out


cdef inline bint is_plain(array) noexcept:
    if not cnp.PyArray_CheckExact(array) or not cnp.PyArray_ISALIGNED(array):
        return False
    return (<cnp.ndarray>array).descr is FLOAT64 or (<cnp.ndarray>array).descr is FLOAT32


def as_plain(a, b):
    if np.ma.is_masked(a) or np.ma.is_masked(b):
        raise ValueError("dot does not take arrays with masked entries.")
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype.kind not in "biufO" or b.dtype.kind not in "biufO":
        raise TypeError(f"dot takes real numbers, but got {a.dtype} and {b.dtype}.")
    dtype = FLOAT32 if np.result_type(a, b) in (np.float16, np.float32) else FLOAT64
    return [np.require(array, dtype, "A").view(dtype) for array in (a, b)]


def dot(a, b, /):
    """dot(a, b, /)
--

    The product of a vector or a matrix with a vector.

    Parameters
    ----------
    a : array-like of shape (n,) or (m, n)
    b : array-like of shape (n,)

    Returns
    -------
    scalar or ndarray of shape (m,)
        float32 where NumPy would give float32 or float16, and otherwise float64.
    """
    if not (is_plain(a) and is_plain(b) and (<cnp.ndarray>a).descr is (<cnp.ndarray>b).descr):
        a, b = as_plain(a, b)
    cdef cnp.ndarray left = <cnp.ndarray>a, right = <cnp.ndarray>b
    cdef int last = left.ndim - 1
    if last not in (0, 1) or right.ndim != 1 or left.shape[last] != right.shape[0]:
        raise ValueError(
            f"dot takes shapes (n,) or (m, n), and (n,), but got {a.shape} and {b.shape}."
        )
    cdef Product p
    p.single, p.length = left.descr is FLOAT32, right.shape[0]
    p.a, p.a_stride = cnp.PyArray_DATA(left), stride_of(left, last)
    p.b, p.b_stride = cnp.PyArray_DATA(right), stride_of(right, 0)
    return matrix_dot(&p, left, right) if last else vector_dot(&p)
