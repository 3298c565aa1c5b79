"""((X - shift) * scale) @ B for a dense X of any dtype and layout, which is read in place."""

cimport numpy as cnp
from cython cimport floating

from simdlearn._core.buffers cimport aligned, new_bytes
from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)
from simdlearn._matrix.dense.blas cimport BLAS_TILE, add_product, suits_blas
from simdlearn._matrix.source cimport Block, Source, copy_block, describe, describe_view, point_at

from contextlib import nullcontext

import numpy as np

from ..._core.threads import serial_blas

cnp.import_array()


cdef extern from "kernels/product.h" namespace "simdlearn" nogil:
    Index product_scratch_bytes

    cppclass ProductKernels[T]:
        void load(Isa)
        bint product(const Source&, const Source&, Block, Block, const double*, T*, char*)
        bint few_rows(const Source&, const Source&, const double*, T*)

cdef enum:
    # Up to this many rows, dot products cost less than packing B.
    FEW_ROWS = 4
    # The least multiply-adds in a task, and the least rows: each task packs B again.
    TASK_WORK = 1 << 20
    TASK_ROWS = 240
    # Larger tasks would be slow to answer Ctrl-C.
    LARGEST_TASK_WORK = 1 << 30
    # Enough tasks to balance many threads.
    WANTED_TASKS = 64
    FEWEST_TASKS = 16
    # A product with few results is also cut along its depth, into partial sums of this size in all.
    PARTIAL_SUM_ITEMS = 1 << 19
    # Results in one task's row: their share of B must stay in cache.
    TASK_COLUMNS = 192
    PACKED_ITEMS = 48 << 10

cdef object FLOAT32 = np.float32, ANY_BLAS = nullcontext()

cdef struct Product:
    Source A, B
    const double* offset
    char* out
    char* scratch
    bint single, finite, by_blas
    Index task_rows, task_columns, task_depth
    Index down, across, deep  # tasks along each


cdef bint multiply_by_blas(
    Product* p, Block part, Block of_B, const double* offset, floating* out, char* scratch
) noexcept nogil:
    cdef floating* a = <floating*>scratch
    cdef floating* b = a + BLAS_TILE * BLAS_TILE
    cdef Index k = p.B.n_columns, n_columns = of_B.n_columns, i, j
    cdef Block tile = part
    cdef floating check = 0
    for i in range(part.n_rows):
        for j in range(n_columns):
            out[i * k + j] = <floating>offset[of_B.column + j] if offset else 0
    for j in range(ceil_div(part.n_columns, BLAS_TILE)):
        of_B.row = tile.column = part.column + j * BLAS_TILE
        of_B.n_rows = tile.n_columns = min(<Index>BLAS_TILE, part.n_columns - j * BLAS_TILE)
        copy_block(&p.B, of_B, b, BLAS_TILE, NULL)
        for i in range(ceil_div(part.n_rows, BLAS_TILE)):
            tile.row = part.row + i * BLAS_TILE
            tile.n_rows = min(<Index>BLAS_TILE, part.n_rows - i * BLAS_TILE)
            copy_block(&p.A, tile, a, BLAS_TILE, NULL)
            add_product(
                b"N", tile.n_rows, tile.n_columns, n_columns, a, b, out + i * BLAS_TILE * k, k
            )
    for i in range(part.n_rows):
        for j in range(n_columns):
            check += out[i * k + j] * 0
    return check == 0


cdef void multiply(Product* p, Index task, int seat, floating* out) noexcept nogil:
    cdef ProductKernels[floating] kernels
    cdef Block part
    cdef Index k = p.B.n_columns, layer = task // (p.down * p.across)
    cdef Index column = task % p.across * p.task_columns
    cdef const double* offset = p.offset
    if layer > 0:
        offset = NULL
    part.row, part.column = task // p.across % p.down * p.task_rows, layer * p.task_depth
    part.n_rows = min(p.task_rows, p.A.n_rows - part.row)
    part.n_columns = min(p.task_depth, p.A.n_columns - part.column)
    kernels.load(active_isa())
    cdef Block of_B = Block(part.column, part.n_columns, column, min(p.task_columns, k - column))
    cdef char* scratch = p.scratch + seat * product_scratch_bytes
    cdef bint finite
    out += (layer * p.A.n_rows + part.row) * k + column
    if p.by_blas:
        finite = multiply_by_blas(p, part, of_B, offset, out, scratch)
    else:
        finite = kernels.product(p.A, p.B, part, of_B, offset, out, scratch)
    if not finite:
        p.finite = False


cdef void multiply_task(void* context, Index task, int seat) noexcept nogil:
    cdef Product* p = <Product*>context
    if p.single:
        multiply(p, task, seat, <float*>p.out)
    else:
        multiply(p, task, seat, <double*>p.out)


cdef bint multiply_few_rows(Product* p, floating* out) noexcept nogil:
    cdef ProductKernels[floating] kernels
    kernels.load(active_isa())
    return kernels.few_rows(p.A, p.B, p.offset, out)


cdef void cut_into_tasks(Product* p) noexcept:
    cdef Index n = p.A.n_rows, depth = p.A.n_columns, k = p.B.n_columns
    p.task_columns = min(k, max(<Index>TASK_COLUMNS, PACKED_ITEMS // max(depth, 24) // 48 * 48))
    p.by_blas = suits_blas(n, depth, k)
    p.across = ceil_div(k, TASK_COLUMNS if p.by_blas else p.task_columns)
    p.task_columns = min(k, ceil_div(k, 48 * p.across) * 48)  # even shares of whole tiles
    p.across = ceil_div(k, p.task_columns)
    cdef Index row_work = (depth + 8) * (p.task_columns + 8)
    cdef Index rows = min(ceil_div(n, WANTED_TASKS), LARGEST_TASK_WORK // row_work)
    rows = max(rows, min(n * p.across // FEWEST_TASKS, 4 * TASK_ROWS))
    p.task_rows = ceil_div(max(rows, ceil_div(TASK_WORK, row_work)), TASK_ROWS) * TASK_ROWS
    p.deep = min(PARTIAL_SUM_ITEMS // (n * k), n * row_work // TASK_WORK, depth // 256)
    if p.deep >= 8 and depth > n:  # whole rows of a transposed matrix are one run of memory
        p.task_rows = max(p.task_rows, min(n, 4 * TASK_ROWS))
    elif p.deep >= 2 and n < 4 * TASK_ROWS:  # cutting the depth instead packs B only once
        p.task_rows = n
    p.down = ceil_div(n, p.task_rows)
    p.task_depth = ceil_div(depth, max(min(p.deep, WANTED_TASKS // (p.down * p.across)), 1))
    p.deep = ceil_div(depth, p.task_depth)


def product(X, B, shift=None, scale=None, offset=None, dtype=None, bint transposed=False):
    """Z @ B + offset, or Z.T @ B + offset, where Z = (X - shift) * scale; None if not finite.

    The arithmetic and the result are float32 if `dtype` is, and otherwise float64.
    """
    cdef Product p
    _alive = describe_view(&p.A, X, shift, scale, transposed)
    describe(&p.B, B)
    _offset = point_at(&p.offset, offset, p.B.n_columns)
    if p.A.n_columns != p.B.n_rows:
        raise ValueError(f"Cannot multiply {p.A.n_columns} columns by {p.B.n_rows} rows.")
    p.single, p.finite = dtype is FLOAT32, True
    cdef int typenum = cnp.NPY_FLOAT if p.single else cnp.NPY_DOUBLE, n_threads = 1
    cdef cnp.npy_intp[3] shape = [1, p.A.n_rows, p.B.n_columns]
    if p.A.n_rows == 0 or p.A.n_columns == 0 or p.B.n_columns == 0:
        out = cnp.PyArray_ZEROS(2, shape + 1, typenum, False)
        return out if offset is None else np.add(out, offset, out=out)

    if (
        p.A.n_rows <= FEW_ROWS and p.B.n_rows * p.B.n_columns < TASK_WORK
        and cnp.PyArray_TYPE(B) == typenum and cnp.PyArray_ISFARRAY_RO(B)
    ):
        out = cnp.PyArray_EMPTY(2, shape + 1, typenum, False)
        if p.single:
            p.finite = multiply_few_rows(&p, <float*>cnp.PyArray_DATA(out))
        else:
            p.finite = multiply_few_rows(&p, <double*>cnp.PyArray_DATA(out))
        return out if p.finite else None

    cut_into_tasks(&p)
    cdef Index n_tasks = p.down * p.across * p.deep
    if n_tasks > 1:
        n_threads = min(thread_count(), n_tasks)
    shape[0] = p.deep
    out = cnp.PyArray_EMPTY(2 + (p.deep > 1), shape + (p.deep == 1), typenum, False)
    scratch = new_bytes(n_threads * product_scratch_bytes)
    p.out, p.scratch = cnp.PyArray_BYTES(out), aligned(scratch)
    with serial_blas if p.by_blas else ANY_BLAS, nogil:
        parallel_for(multiply_task, &p, n_tasks, n_threads)
    if p.deep > 1:
        with np.errstate(all="ignore"):
            out = out.sum(axis=0)
        p.finite = np.isfinite(out).all()
    return out if p.finite else None
