"""A linear classifier's scores, probabilities or choices, in one pass with little call overhead."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from simdlearn._core.buffers cimport doubles, new_doubles
from simdlearn._core.runtime cimport Index, ceil_div, parallel_for, thread_count
from simdlearn.linear_model._loss.row_pass cimport (
    Design, LinearModel, Output, Storage, describe, logistic_kernels, max_tile_rows
)

cnp.import_array()

cpdef enum:
    SCORES
    PROBABILITIES
    LOG_PROBABILITIES
    LABELS

cdef enum:
    # Multiply-adds in one task, and what a score's exponential costs in them.
    TASK_WORK = 50000
    LINK_WORK = 12
    MAX_TASKS = 1024

cdef struct Job:
    Design design
    LinearModel model
    Output output
    bint single, finite
    Index n_stored, task_rows, seat_size
    void* out
    double* scratch


cdef void predict_task(void* context, Index task, int seat) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Index first = task * job.task_rows
    if not logistic_kernels().predict(
        job.design, job.model, first, min(first + job.task_rows, job.design.n_rows), job.output,
        job.single, job.out, job.scratch + seat * job.seat_size,
    ):
        job.finite = False


def predict(X, coef, intercept, int output, bint single, classes):
    """Return the `output`, or None if a score is not finite. The shapes must agree.

    Only `LABELS` uses the array `classes`.
    """
    cdef Job job
    job.n_stored = describe(X, &job.design)
    job.single = single
    cdef int order = cnp.NPY_ARRAY_IN_ARRAY if cnp.PyArray_Check(X) else cnp.NPY_ARRAY_IN_FARRAY
    cdef cnp.ndarray table = cnp.PyArray_FROM_OTF(coef, cnp.NPY_DOUBLE, order)
    cdef cnp.ndarray offsets = cnp.PyArray_FROM_OTF(
        intercept, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY
    )
    job.model = LinearModel(table.shape[0], doubles(table), doubles(offsets), NULL)
    return run(&job, output, None, classes)


def predict_from_scores(cnp.ndarray scores, int output, classes):
    """The same, from a C-contiguous array of scores, which it may overwrite."""
    cdef Job job
    job.n_stored = describe(scores, &job.design) // scores.shape[1]
    cdef cnp.ndarray zeros = cnp.PyArray_ZEROS(1, &scores.shape[1], cnp.NPY_DOUBLE, False)
    job.single, job.design.storage = job.design.single, Storage.by_rows
    job.model.n_scores, job.model.intercept = scores.shape[1], doubles(zeros)
    job.model.coef = NULL
    cdef bint in_place = scores.shape[1] > 1 and output != LABELS
    return run(&job, output, scores if in_place else None, classes)


cdef object run(Job* job, int output, cnp.ndarray out, classes):
    cdef Index n = job.design.n_rows, K = job.model.n_scores
    cdef cnp.npy_intp[2] shape = [n, max(K, 2)]
    cdef bint flat = output == LABELS or (output == SCORES and K == 1)
    cdef int dtype = cnp.NPY_FLOAT if job.single else cnp.NPY_DOUBLE
    cdef cnp.ndarray names = None
    if output == LABELS:  # the kernel copies eight bytes, which are a class or else its place
        names = classes
        dtype = cnp.PyArray_TYPE(names)
        if not (cnp.PyArray_ISCARRAY_RO(names) and dtype in (cnp.NPY_INT64, cnp.NPY_DOUBLE)):
            names, dtype = cnp.PyArray_Arange(0, shape[1], 1, cnp.NPY_INT64), cnp.NPY_INT64
        job.model.names = <int64_t*>cnp.PyArray_DATA(names)
    if out is None:
        out = cnp.PyArray_EMPTY(1 if flat else 2, shape, dtype, False)
    job.out, job.output, job.finite = cnp.PyArray_DATA(out), <Output>output, True

    cdef Index work = (job.n_stored + LINK_WORK * n) * K
    cdef Index n_tasks = max(min(work // TASK_WORK, <Index>MAX_TASKS), 1)
    cdef Index unit = 256 if job.design.storage == Storage.by_columns else 16
    job.task_rows = min(unit * ceil_div(n, unit * n_tasks), 16 * ceil_div(n, 16))
    n_tasks = ceil_div(n, job.task_rows)
    job.seat_size = max(K, 2) * min(job.task_rows, max_tile_rows)
    cdef int n_threads = min(thread_count(), n_tasks)
    cdef cnp.ndarray scratch = new_doubles(n_threads * job.seat_size)
    job.scratch, job.design.shift = doubles(scratch), <double*>NULL
    if n_tasks == 1:
        predict_task(job, 0, 0)
    else:
        with nogil:
            parallel_for(predict_task, job, n_tasks, n_threads)
    if not job.finite:
        return None
    return out if names is None or names is classes else classes.take(out)
