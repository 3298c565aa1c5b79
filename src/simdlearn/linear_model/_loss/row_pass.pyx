"""One fused, threaded pass over rows in memory: scores, cross-entropy and gradient."""

from libc.string cimport memset

from simdlearn._core.buffers cimport aligned, doubles, new_bytes
from simdlearn._core.runtime cimport Task, active_isa, ceil_div, parallel_for, thread_count

import numpy as np

cnp.import_array()

cdef enum:
    # Multiply-adds in one task: fewer would not repay its private sums and the hand-over.
    TASK_WORK = 16000
    # What the exponential and logarithm of one score cost, in multiply-adds.
    LINK_WORK = 16
    MAX_TASKS = 64
    # Stored values that a task reads for each entry of its private sums, at the least.
    DENSE_VALUES_PER_SUM = 16
    SPARSE_VALUES_PER_FEATURE = 8
    FIRST_CUT_VALUES_PER_FEATURE = 3
    # With many scores that leaves too few tasks, so there may be this many of this many rows.
    MANY_SCORE_TASKS = 16
    MANY_SCORE_ROWS = 1024
    # Features in one task of the loops that lay out coefficients and add up the tasks' sums.
    FEATURE_RUN = 2048


cdef LogisticKernels logistic_kernels() noexcept nogil:
    cdef LogisticKernels kernels
    kernels.load(active_isa())
    return kernels


cdef Index describe(object X, Design* design) except -1:
    """Point `design` at X, as `logistic.readable` gives it, and return its stored values' count."""
    cdef cnp.ndarray values = X if cnp.PyArray_Check(X) else X.data
    cdef Index size = cnp.PyArray_ITEMSIZE(values)
    design.values, design.single = cnp.PyArray_DATA(values), size == 4
    if values is not X:
        design.n_rows, design.n_features = X.shape
        design.indices, design.indptr = cnp.PyArray_DATA(X.indices), cnp.PyArray_DATA(X.indptr)
        design.storage = Storage.csr32 if X.indices.itemsize == 4 else Storage.csr64
        return values.shape[0]
    design.n_rows, design.n_features = values.shape[0], values.shape[1]
    if values.strides[0] == size or values.strides[1] != size and values.shape[1] > 1:
        design.storage, design.stride = Storage.by_columns, values.strides[1] // size
    else:
        design.storage, design.stride = Storage.by_rows, values.strides[0] // size
    if values.shape[0] == 1 and values.strides[1] == size:
        design.storage = Storage.by_rows
    return design.n_rows * design.n_features


cdef inline bint is_sparse(const Design* design) noexcept nogil:
    return design.storage == Storage.csr32 or design.storage == Storage.csr64


cdef inline Index table_entry(const Design* X, Index n_scores, Index k, Index j) noexcept nogil:
    return j * n_scores + k if is_sparse(X) else k * X.n_features + j


cdef void lay_out_task(void* context, Index task, int seat) noexcept nogil:
    cdef Index K = (<RowPass>context).n_scores, n_terms = (<RowPass>context).n_terms, j, k
    cdef const Design* X = &(<RowPass>context).design
    cdef const double* coef = (<RowPass>context).coef
    cdef double* table = (<RowPass>context).table
    cdef float* narrowed = <float*>(<RowPass>context).rough.coef
    cdef bint changed = False
    for k in range(K):
        for j in range(task * FEATURE_RUN, min((task + 1) * FEATURE_RUN, X.n_features)):
            changed |= table[table_entry(X, K, k, j)] != coef[k * n_terms + j]
            table[table_entry(X, K, k, j)] = coef[k * n_terms + j]
            if narrowed:
                narrowed[k * X.n_features + j] = coef[k * n_terms + j]
    if changed:
        (<RowPass>context).repeated = False


cdef void rows_task(void* context, Index task, int seat) noexcept nogil:
    cdef Index size = (<RowPass>context).table_size, n_tables = (<RowPass>context).n_tables
    cdef Index n_rows = (<RowPass>context).task_rows
    cdef double* own = (<RowPass>context).partial + task * (<RowPass>context).task_size
    cdef Sums sums = Sums(NULL, NULL, NULL)
    cdef Rough rough = (<RowPass>context).rough
    rough.room += seat * (<RowPass>context).room_size
    if n_tables:
        sums.gradient = own
    if n_tables > 1:
        sums.first_moment, sums.second_moment = own + size, own + 2 * size
    memset(own, 0, (<RowPass>context).task_size * sizeof(double))
    (<RowPass>context).losses[task] = logistic_kernels().accumulate(
        (<RowPass>context).design, (<RowPass>context).model, (<RowPass>context).targets,
        task * n_rows, min((task + 1) * n_rows, (<RowPass>context).design.n_rows), sums,
        &rough if (<RowPass>context).is_rough else <Rough*>NULL,
        (<RowPass>context).scratch + seat * 2 * (<RowPass>context).n_scores * max_tile_rows,
    )


cdef void total_task(void* context, Index task, int seat) noexcept nogil:
    cdef Index K = (<RowPass>context).n_scores, n_terms = (<RowPass>context).n_terms
    cdef Index size = (<RowPass>context).table_size, n_tables = (<RowPass>context).n_tables
    cdef const Design* X = &(<RowPass>context).design
    cdef Index first = task * FEATURE_RUN, last = min(first + FEATURE_RUN, X.n_features), t, k, j
    cdef double* total
    cdef double* out
    if (<RowPass>context).interleaved:
        total, last = (<RowPass>context).partial, n_terms if last == X.n_features else last
        add_tasks(total + first * interleaved_sums, (last - first) * interleaved_sums, context)
        for t in range(n_tables):
            out = (<RowPass>context).sums + t * n_terms
            for j in range(first, last):
                out[j] = total[j * interleaved_sums + t]
        return
    for t in range(n_tables):
        total = (<RowPass>context).partial + t * size
        if is_sparse(X):
            add_tasks(total + first * K, (last - first) * K, context)
        for k in range(K):
            out = (<RowPass>context).sums + (t * K + k) * n_terms
            if not is_sparse(X):
                add_tasks(total + k * X.n_features + first, last - first, context)
            for j in range(first, last):
                out[j] = total[table_entry(X, K, k, j)]
            if last == X.n_features < n_terms:
                add_tasks(total + K * last + k, 1, context)
                out[last] = total[K * last + k]


cdef inline void add_tasks(double* total, Index n, void* context) noexcept nogil:
    cdef Index stride = (<RowPass>context).task_size, task, i
    if (<RowPass>context).repeated:  # the first task's table holds the totals already
        return
    for task in range(1, (<RowPass>context).n_tasks):
        for i in range(n):
            total[i] += total[task * stride + i]


cdef class RowPass:
    """The pass over one matrix. It owns work arrays, so it serves one caller at a time.

    Asked again about the same coefficients, as at the start of each fit on a path, it reads no row.
    """

    def __init__(
        self, X, cnp.ndarray labels, cnp.ndarray weights, cnp.ndarray shift, Index n_scores,
        bint fit_intercept, bint keeps_errors,
    ):
        self.inputs = (X, labels, weights, shift)
        self.n_stored = describe(X, &self.design)
        self.design.shift = doubles(shift)
        cdef Index n = self.design.n_rows, p = self.design.n_features
        cdef cnp.npy_intp[2] shape = [n_scores, n]
        self.n_scores = self.model.n_scores = n_scores
        self.n_terms = p + fit_intercept
        if keeps_errors:
            self.errors = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, False)
            self.targets.errors = doubles(self.errors)
        self.targets.labels = <int32_t*>cnp.PyArray_DATA(labels)
        self.targets.weights = <double*>NULL if weights is None else doubles(weights)
        self.targets.stacked = weights is not None and weights.ndim == 2
        self.n_kept_tables = -1

        cdef Index n_tasks = (self.n_stored + LINK_WORK * n) * n_scores // TASK_WORK
        n_tasks = min(n_tasks, 2 + n_tasks // 8)  # the first cuts pay soonest
        if is_sparse(&self.design):
            n_tasks = min(n_tasks, max(
                self.n_stored // (SPARSE_VALUES_PER_FEATURE * p),
                min(self.n_stored // (FIRST_CUT_VALUES_PER_FEATURE * p), 2),
            ))
        else:
            n_tasks = min(n_tasks, max(
                n // (DENSE_VALUES_PER_SUM * n_scores),
                min(n // MANY_SCORE_ROWS, <Index>MANY_SCORE_TASKS),
            ))
        self.n_tasks = 1
        while 2 * self.n_tasks <= min(n_tasks, <Index>MAX_TASKS):  # so that cores get equal shares
            self.n_tasks *= 2
        self.task_rows = 16 * ceil_div(n, 16 * self.n_tasks)
        self.n_tasks = ceil_div(n, self.task_rows)
        self.n_threads = thread_count()

        self.table_size = 16 * ceil_div((p + 1) * n_scores + sum_padding, 16)
        cdef Index n_seats = min(self.n_threads, self.n_tasks)
        cdef Index scratch_size = n_seats * 2 * n_scores * max_tile_rows
        self.workspace = new_bytes(8 * (self.table_size + scratch_size + self.n_tasks))
        self.table = <double*>aligned(self.workspace)
        self.model.coef, self.model.intercept = self.table, self.table + p * n_scores
        self.scratch = self.table + self.table_size
        self.losses = self.scratch + scratch_size

    cdef int make_rough_space(self) except -1:
        cdef Index p = self.design.n_features, K = self.n_scores, j
        cdef Index table_size = 16 * ceil_div(K * p, 16), shift_size = 16 * ceil_div(p, 16)
        self.room_size = max_rough_rows * (K + p + 16)
        cdef Index rooms = min(self.n_threads, self.n_tasks) * self.room_size
        self.rough_space = new_bytes(4 * (table_size + shift_size + rooms))
        cdef float* shift = <float*>aligned(self.rough_space) + table_size
        self.rough = Rough(K, shift - table_size, shift, shift + shift_size)
        for j in range(p):
            shift[j] = self.design.shift[j] if self.design.single else 0
        return 0

    cdef double run(self, const double* coef, double* sums, Index n_tables, bint rough) except? -1:
        cdef Index p = self.design.n_features, n_runs = ceil_div(p, FEATURE_RUN), k, task
        cdef double loss = 0, intercept
        self.coef, self.sums, self.n_tables = coef, sums, n_tables
        self.is_rough = rough and not is_sparse(&self.design)
        if self.is_rough and self.rough_space is None:
            self.make_rough_space()
        self.repeated = self.n_kept_tables >= n_tables and (self.is_rough or not self.kept_rough)
        cdef Index n_kept_tables = self.n_kept_tables
        self.n_kept_tables = -1  # in case this pass is interrupted
        cdef bint interleaved = n_tables > 1 and self.n_scores == 1 and is_sparse(&self.design)
        cdef Index task_size = (interleaved_sums if interleaved else n_tables) * self.table_size
        cdef Index needed = 8 * self.n_tasks * task_size
        if self.partial_sums is None or self.partial_sums.shape[0] < needed:
            self.partial_sums = new_bytes(needed)
            self.partial = <double*>aligned(self.partial_sums)
        for k in range(self.n_scores):
            intercept = coef[k * (p + 1) + p] if self.n_terms > p else 0
            self.repeated &= self.table[p * self.n_scores + k] == intercept
            self.table[p * self.n_scores + k] = intercept
        with nogil:
            spread(lay_out_task, <void*>self, n_runs, self.n_threads)
            if not self.repeated:
                self.interleaved, self.task_size = interleaved, task_size
                parallel_for(rows_task, <void*>self, self.n_tasks, self.n_threads)
            spread(total_task, <void*>self, n_runs, self.n_threads)
        for task in range(self.n_tasks):
            loss += self.losses[task]
        self.n_kept_tables = n_kept_tables if self.repeated else self.n_tables
        self.kept_rough = self.kept_rough if self.repeated else self.is_rough
        return loss

    def __call__(self, cnp.ndarray coef, Index n_tables, bint rough):
        """Return the loss, and 0, 1 or 3 tables: the gradient and then the two moments.

        A `rough` pass over dense rows multiplies in float32.
        """
        if not (
            cnp.PyArray_ISCARRAY_RO(coef) and cnp.PyArray_TYPE(coef) == cnp.NPY_DOUBLE
            and cnp.PyArray_SIZE(coef) == self.n_scores * self.n_terms
        ):
            coef = np.ascontiguousarray(coef, np.float64).reshape(self.n_scores, self.n_terms)
        cdef cnp.npy_intp[3] shape = [n_tables, self.n_scores, self.n_terms]
        cdef cnp.ndarray sums = cnp.PyArray_EMPTY(3, shape, cnp.NPY_DOUBLE, False)
        return self.run(doubles(coef), doubles(sums), n_tables, rough), sums


cdef inline int spread(Task task, void* context, Index n_tasks, int n_threads) except -1 nogil:
    if n_tasks > 1:
        return parallel_for(task, context, n_tasks, n_threads)
    task(context, 0, 0)
    return 0
