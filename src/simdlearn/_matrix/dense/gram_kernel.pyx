"""Z.T @ Z for Z = (X - shift) * scale, where X is dense and read in place."""

cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp cimport bool

from simdlearn._core.buffers cimport aligned, new_bytes
from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)
from simdlearn._matrix.dense.blas cimport BLAS_TILE, add_product, suits_blas
from simdlearn._matrix.source cimport Block, Source, copy_block, describe_view, point_at

from contextlib import nullcontext

import numpy as np

from ..._core.threads import serial_blas

cnp.import_array()

ctypedef double (*Pack)(const Source&, Index, char*, double*) noexcept nogil
ctypedef void (*Add)(
    const Source&, Index, const char*, Index, Index, double*, Index, bool
) noexcept nogil

cdef extern from "kernels/gram.h" namespace "simdlearn" nogil:
    cppclass GramKernels[T]:
        void load(Isa)
        Index block_rows, panel_columns, panel_bytes
        Pack pack
        Add add

ctypedef fused arithmetic:
    double
    float
    int32_t

cdef enum:
    # Up to this width, each task adds its rows to a Gram matrix of its own. Beyond, those would
    # not stay in cache, so the threads share packed rows and split one Gram matrix.
    NARROW = 288
    # Tasks that own a partial sum: enough to balance many threads, each worth its summing.
    MAX_PARTS = 32
    PART_ITEMS = 1 << 15
    PART_ROWS = 512
    PART_ROWS_PER_COLUMN = 24
    # Items that one parallel loop reads, so that no task is slow to answer Ctrl-C.
    ROUND_ITEMS = 1 << 27
    # Packed rows that the threads share should stay in the last-level cache.
    SHARED_BYTES = 8 << 20
    MIN_SHARED_BLOCKS = 4
    MAX_SHARED_BLOCKS = 16

cdef struct Gram:
    Source Z
    Pack pack
    Add add
    Index block_rows, n_panels, block_bytes, stride, part_size
    Index first_block, n_blocks, n_parts  # of this round
    char* packed
    double* G
    double* sums
    double tolerance
    bint abandoned


cdef double pack_for_blas(const Source& Z, Index block, char* packed, double* sums) noexcept nogil:
    cdef Block tile = Block(block * BLAS_TILE, 0, 0, 0)
    tile.n_rows = min(<Index>BLAS_TILE, Z.n_rows - tile.row)
    while tile.column < Z.n_columns:
        tile.n_columns = min(<Index>BLAS_TILE, Z.n_columns - tile.column)
        copy_block(&Z, tile, <double*>packed + tile.column * BLAS_TILE, BLAS_TILE, sums)
        tile.column += BLAS_TILE
    return 0


cdef void add_by_blas(
    const Source& Z, Index block, const char* packed, Index i, Index j, double* G, Index stride,
    bool look_ahead,
) noexcept nogil:
    cdef Index size = BLAS_TILE
    cdef double* tiles = <double*>packed
    add_product(
        b"T", min(size, Z.n_columns - i * size), min(size, Z.n_rows - block * size),
        min(size, Z.n_columns - j * size), tiles + i * size * size, tiles + j * size * size,
        G + (i * stride + j) * size, stride,
    )


cdef void choose_kernels(Gram* g, arithmetic* _, bint by_blas=False) noexcept:
    cdef GramKernels[arithmetic] kernels
    kernels.load(active_isa())
    if by_blas:
        kernels.pack, kernels.add = pack_for_blas, add_by_blas
        kernels.block_rows = kernels.panel_columns = BLAS_TILE
        kernels.panel_bytes = BLAS_TILE * BLAS_TILE * sizeof(double)
    g.pack, g.add, g.block_rows = kernels.pack, kernels.add, kernels.block_rows
    g.n_panels = ceil_div(g.Z.n_columns, kernels.panel_columns)
    g.block_bytes, g.stride = g.n_panels * kernels.panel_bytes, g.n_panels * kernels.panel_columns
    g.part_size = (g.stride + 1) * g.stride


cdef bint pack_block(Gram* g, Index block, Index slot, Index part) noexcept nogil:
    cdef char* packed = g.packed + slot * g.block_bytes
    if g.abandoned or g.pack(g.Z, block, packed, g.sums + part * g.Z.n_columns) > g.tolerance:
        g.abandoned = True
    return not g.abandoned


cdef void own_rows_task(void* context, Index part, int seat) noexcept nogil:
    cdef Gram* g = <Gram*>context
    cdef double* G = g.G + part * g.part_size
    cdef Index block, i, j
    if g.first_block == 0:
        memset(G, 0, g.part_size * sizeof(double))
    for block in range(g.first_block + g.n_blocks * part // g.n_parts,
                       g.first_block + g.n_blocks * (part + 1) // g.n_parts):
        if not pack_block(g, block, seat, part):
            return
        for i in range(g.n_panels):
            for j in range(i + 1):
                g.add(g.Z, block, g.packed + seat * g.block_bytes, i, j, G, g.stride, True)


cdef void pack_task(void* context, Index slot, int seat) noexcept nogil:
    cdef Gram* g = <Gram*>context
    pack_block(g, g.first_block + slot, slot, slot)


cdef void panel_pair_task(void* context, Index task, int seat) noexcept nogil:
    cdef Gram* g = <Gram*>context
    cdef Index i = 0, j = task, slot
    cdef char* packed
    while j > i:
        i += 1
        j -= i
    for slot in range(g.n_blocks):
        packed = g.packed + slot * g.block_bytes
        g.add(g.Z, g.first_block + slot, packed, i, j, g.G, g.stride, False)


cdef void mirror_task(void* context, Index task, int seat) noexcept nogil:
    """Sum the parts of eight rows of the lower triangle, and copy them to the upper."""
    cdef Gram* g = <Gram*>context
    cdef Index first = 8 * task, end = min(first + 8, g.Z.n_columns), part, i, j
    cdef double* row
    for part in range(1, g.n_parts):
        for i in range(first, end):
            row = g.G + i * g.stride
            for j in range(i + 1):
                row[j] += row[part * g.part_size + j]
    for j in range(end):
        for i in range(max(first, j + 1), end):
            g.G[j * g.stride + i] = g.G[i * g.stride + j]


cdef object pick_rows(Source* Z, rows):
    if rows is None:
        return None
    cdef cnp.ndarray picks = np.ascontiguousarray(rows, np.intp)
    if picks.ndim != 1 or (picks.size and not 0 <= picks.min() <= picks.max() < Z.n_rows):
        raise IndexError("The chosen rows are outside the matrix.")
    Z.rows, Z.n_rows = <const Index*>cnp.PyArray_DATA(picks), picks.shape[0]
    return picks


cdef Index count_parts(Source* Z) noexcept:
    cdef Index n_parts = min(Z.n_rows * Z.n_columns // PART_ITEMS, Z.n_rows // PART_ROWS)
    n_parts = min(n_parts, max(Z.n_rows // (PART_ROWS_PER_COLUMN * Z.n_columns), 4), MAX_PARTS)
    return max(n_parts & ~1, 1)


def gram(X, shift, scale, bint transposed, row_scale, rows, dtype, double tolerance=0):
    """Z.T @ Z and Z's column totals, in float64. Z is the view's `rows`, times `row_scale`.

    `dtype` is the arithmetic within a block of rows. For int16, the result is that of Z rounded,
    or None if some entry is further than `tolerance` from an integer of at most 2047.
    A third result, for float32, is the sum over blocks of the square of their diagonals.
    """
    cdef Gram g
    if transposed and not (rows is None and row_scale is None):
        raise ValueError("A transposed view takes no choice or scaling of rows.")
    _alive = describe_view(&g.Z, X, shift, scale, transposed), pick_rows(&g.Z, rows)
    if not transposed:
        _row_scale = point_at(&g.Z.row_scale, row_scale, g.Z.n_rows)
    cdef Index d = g.Z.n_columns
    cdef bint narrow = d <= NARROW, by_blas = False
    if dtype is np.int16:
        choose_kernels(&g, <int32_t*>NULL)
    elif dtype is np.float32:
        choose_kernels(&g, <float*>NULL)
    else:
        by_blas = not narrow and suits_blas(d, g.Z.n_rows, d)
        choose_kernels(&g, <double*>NULL, by_blas)
    cdef Index n_blocks = ceil_div(g.Z.n_rows, g.block_rows), per_round, n_slots
    if n_blocks == 0 or d == 0:
        return np.zeros((d, d)), np.zeros(d), np.zeros(d)
    cdef int n_threads
    if narrow:
        g.n_parts, per_round = count_parts(&g.Z), ceil_div(ROUND_ITEMS, d * g.block_rows)
        n_slots = n_threads = min(thread_count(), g.n_parts)
        total = new_bytes(g.n_parts * g.part_size * 8)
    else:
        per_round = min(max(SHARED_BYTES // g.block_bytes, MIN_SHARED_BLOCKS), MAX_SHARED_BLOCKS)
        g.n_parts, n_slots, n_threads = 1, min(per_round & ~1, n_blocks), thread_count()
        per_round = n_slots
        total = np.zeros(g.part_size * 8 + 64, np.uint8)
    packed = new_bytes(n_slots * g.block_bytes)
    sums = np.zeros((g.n_parts if narrow else n_slots, d))
    g.packed, g.G = aligned(packed), <double*>aligned(total)
    g.sums = <double*>cnp.PyArray_DATA(sums)
    g.tolerance, g.abandoned, g.first_block = tolerance, False, 0
    with serial_blas if by_blas else nullcontext(), nogil:
        while g.first_block < n_blocks and not g.abandoned:
            g.n_blocks = min(per_round, n_blocks - g.first_block)
            if narrow:
                parallel_for(own_rows_task, &g, g.n_parts, n_threads)
            else:
                parallel_for(pack_task, &g, g.n_blocks, n_threads)
                if not g.abandoned:
                    parallel_for(panel_pair_task, &g, g.n_panels * (g.n_panels + 1) // 2, n_threads)
            g.first_block += g.n_blocks
        if not g.abandoned:
            parallel_for(mirror_task, &g, ceil_div(d, 8), n_threads)
    if g.abandoned:
        return None
    start = <char*>g.G - cnp.PyArray_BYTES(total)
    G = np.ndarray((d, d), np.float64, total, start, (8 * g.stride, 8))
    spread = np.ndarray(
        (g.n_parts, d), np.float64, total, start + 8 * g.stride * g.stride, (8 * g.part_size, 8)
    )
    return (G.copy() if narrow else G), add_parts(sums), add_parts(spread.copy())


cdef object add_parts(cnp.ndarray parts):
    """The sum over the first axis, without NumPy's warnings for NaN and overflow."""
    cdef double* values = <double*>cnp.PyArray_DATA(parts)
    cdef Index size = parts.shape[1], part, j
    for part in range(1, parts.shape[0]):
        for j in range(size):
            values[j] += values[part * size + j]
    return parts[0]


def subtract_outer(double[:, :] G, const double[::1] a, const double[::1] b):
    """G -= (outer(a, b) + outer(b, a)) / 2, in place and with no temporary."""
    cdef Index size = G.shape[0], i, j
    cdef double a_i, b_i
    if not size == G.shape[1] == a.shape[0] == b.shape[0]:
        raise ValueError("The vectors do not fit the matrix.")
    with nogil:
        for i in range(size):
            a_i, b_i = a[i] / 2, b[i] / 2
            for j in range(size):
                G[i, j] -= a_i * b[j] + b_i * a[j]
