"""From neighbour distances to P: the search for each point's sigma, and symmetrisation."""

from libc.math cimport INFINITY, exp, fabs, log, signbit
from libc.stdint cimport int32_t, int64_t

from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)

import numpy as np


cdef extern from "kernels/affinity.h" namespace "simdlearn" nogil:
    struct GaussianSums:
        double total, first, second

    cppclass AffinityKernels:
        void load(Isa)
        GaussianSums gaussian(const double*, Index, double, double*)
        Index find(const int32_t*, Index, int32_t)
        double negative_entropy(const float*, Index)

cdef enum:
    ENTRIES_PER_TASK = 16384
    MAX_SEARCH_STEPS = 200
    # The attraction kernel reads whole vectors, so P's arrays run on by this much.
    EDGE_PADDING = 16

# In nats, so also the relative error of the perplexity.
cdef double ENTROPY_TOLERANCE = 1e-6
# Dropping smaller conditional probabilities keeps slow subnormal numbers out of the forces.
cdef double NEGLIGIBLE = 1e-18

cdef struct Rows:
    float* values
    const int32_t* labels
    Index n, k, per_task
    bint square
    const double* perplexities
    Index n_perplexities
    double* scratch
    double* betas
    # The symmetric matrix.
    const int64_t* row_start
    int32_t* column
    float* p


cdef double search_precision(
    AffinityKernels* kernels, const double* gaps, Index k, double perplexity, double* beta,
    double* weights,
) noexcept nogil:
    """Refine beta = 1 / (2 sigma^2), leave exp(-beta * gaps) in `weights`, and return their sum.

    The entropy falls as beta grows. This is a binary search on log(beta), which takes Newton's
    step in place of the midpoint whenever that step stays inside the bracket.
    """
    cdef double low = -INFINITY, high = INFINITY, at = log(beta[0]), reach = 2
    cdef double target = log(perplexity), mean, excess, proposal
    cdef GaussianSums sums
    for _ in range(MAX_SEARCH_STEPS):
        beta[0] = exp(at)
        sums = kernels.gaussian(gaps, k, beta[0], weights)
        mean = sums.first / sums.total
        excess = log(sums.total) + mean - target
        if fabs(excess) < ENTROPY_TOLERANCE:
            break
        if excess > 0:
            low = at
        else:
            high = at
        proposal = at + excess / max(sums.second / sums.total - mean * mean, 1e-300)
        if low == -INFINITY or high == INFINITY:
            if fabs(proposal - at) > reach:
                proposal = at + (reach if excess > 0 else -reach)
                reach = min(2 * reach, 32)
        elif not low < proposal < high:
            proposal = (low + high) / 2
        at = proposal
    return sums.total


cdef double calibrate_row(
    AffinityKernels* kernels, Rows* rows, float* row, double* gaps, double* weights
) noexcept nogil:
    cdef Index k = rows.k, j, scale, n_present = 0, n_nearest = 0
    cdef double nearest = INFINITY, gap_sum = 0, beta = 0, total, perplexity, share
    for j in range(k):
        gaps[j] = <double>row[j] * row[j] if rows.square else row[j]
        nearest = min(nearest, gaps[j])
        row[j] = 0
    if nearest == INFINITY:
        return 0
    for j in range(k):
        gaps[j] -= nearest  # so that the largest weight is 1, however far the point lies
        n_nearest += gaps[j] == 0
        if gaps[j] < INFINITY:
            n_present += 1
            gap_sum += gaps[j]
    for scale in range(rows.n_perplexities):
        perplexity = rows.perplexities[scale]
        if perplexity >= n_present or perplexity <= n_nearest:  # the limits of wide and narrow
            total = n_present if perplexity >= n_present else n_nearest
            for j in range(k):
                weights[j] = gaps[j] < INFINITY if perplexity >= n_present else gaps[j] == 0
        else:
            beta = 4 * n_present / gap_sum
            total = search_precision(kernels, gaps, k, perplexity, &beta, weights)
        share = 1 / (total * rows.n_perplexities)
        for j in range(k):
            row[j] += <float>(weights[j] * share if weights[j] > NEGLIGIBLE else 0)
    return beta


cdef void calibrate_task(void* context, Index task, int seat) noexcept nogil:
    cdef Rows* rows = <Rows*>context
    cdef double* gaps = rows.scratch + 2 * rows.k * seat
    cdef AffinityKernels kernels
    cdef Index i
    kernels.load(active_isa())
    for i in range(task * rows.per_task, min((task + 1) * rows.per_task, rows.n)):
        rows.betas[i] = calibrate_row(&kernels, rows, rows.values + i * rows.k, gaps, gaps + rows.k)


cdef Rows describe(float[:, ::1] values):
    cdef Rows rows
    rows.values, rows.n, rows.k = &values[0, 0], values.shape[0], values.shape[1]
    rows.per_task = ceil_div(ENTRIES_PER_TASK, rows.k)
    return rows


def calibrate(float[:, ::1] distances, perplexities, bint square):
    """Overwrite each row of distances with p(j|i), averaged over the perplexities.

    The distances are squared first if `square`. An infinite one marks an absent neighbour.
    Returns each row's beta for the last perplexity, or zero where no beta can give it.
    """
    cdef const double[::1] targets = np.array(perplexities, dtype=np.float64, ndmin=1)
    cdef Rows rows = describe(distances)
    cdef int n_threads = thread_count()
    cdef double[::1] scratch = np.empty(2 * rows.k * n_threads)
    cdef double[::1] betas = np.empty(rows.n)
    rows.square, rows.scratch, rows.betas = square, &scratch[0], &betas[0]
    rows.perplexities, rows.n_perplexities = &targets[0], targets.shape[0]
    with nogil:
        parallel_for(calibrate_task, &rows, ceil_div(rows.n, rows.per_task), n_threads)
    return np.asarray(betas)


cdef void pair_task(void* context, Index task, int seat) noexcept nogil:
    """Give both edges of a mutual pair their sum, and negate the edges that go one way."""
    cdef Rows* rows = <Rows*>context
    cdef AffinityKernels kernels
    cdef Index i, j, edge, back, k = rows.k
    kernels.load(active_isa())
    for i in range(task * rows.per_task, min((task + 1) * rows.per_task, rows.n)):
        for edge in range(i * k, (i + 1) * k):
            j = rows.labels[edge]
            back = kernels.find(rows.labels + j * k, k, <int32_t>i)
            if back < 0:
                rows.values[edge] = -rows.values[edge]
            elif i < j:  # the lower row alone writes the pair, so that tasks do not race
                rows.values[edge] += rows.values[j * k + back]
                rows.values[j * k + back] = rows.values[edge]


cdef void own_edges_task(void* context, Index task, int seat) noexcept nogil:
    cdef Rows* rows = <Rows*>context
    cdef Index i, j
    for i in range(task * rows.per_task, min((task + 1) * rows.per_task, rows.n)):
        for j in range(rows.k):
            rows.column[rows.row_start[i] + j] = rows.labels[i * rows.k + j]
            rows.p[rows.row_start[i] + j] = fabs(rows.values[i * rows.k + j])


def symmetrize(const int32_t[:, ::1] labels, float[:, ::1] conditional):
    """Return (row_start, column, p), the compressed rows of p(j|i) + p(i|j).

    `conditional` is used up. A row's labels are distinct, except that a row may list itself, with
    probability zero, to fill absent places.
    """
    cdef Rows rows = describe(conditional)
    cdef Index n = rows.n, k = rows.k, n_tasks = ceil_div(n, rows.per_task), i, edge, place
    cdef int n_threads = thread_count()
    starts = np.full(n + 1, k, dtype=np.int64)
    cdef int64_t[::1] row_start = starts
    rows.labels = &labels[0, 0]
    with nogil:
        parallel_for(pair_task, &rows, n_tasks, n_threads)
        for edge in range(n * k):
            row_start[rows.labels[edge] + 1] += signbit(rows.values[edge]) != 0
    starts[0] = 0
    np.cumsum(starts, out=starts)

    columns = np.zeros(row_start[n] + EDGE_PADDING, dtype=np.int32)
    sums = np.zeros(row_start[n] + EDGE_PADDING, dtype=np.float32)
    cdef int32_t[::1] column = columns
    cdef float[::1] p = sums
    cdef int64_t[::1] next_place = starts + k
    cdef int64_t[::1] one_way = np.empty(k, dtype=np.int64)
    cdef Index n_one_way, m
    rows.row_start, rows.column, rows.p = &row_start[0], &column[0], &p[0]
    with nogil:
        parallel_for(own_edges_task, &rows, n_tasks, n_threads)
        for i in range(n):
            n_one_way = 0
            for edge in range(i * k, (i + 1) * k):  # listed first: a branch would mispredict
                one_way[n_one_way] = edge
                n_one_way += signbit(rows.values[edge]) != 0
            for m in range(n_one_way):
                edge = one_way[m]
                place = next_place[rows.labels[edge]]
                next_place[rows.labels[edge]] += 1
                column[place], p[place] = <int32_t>i, -rows.values[edge]
    return starts, columns, sums


def negative_entropy(const float[::1] p):
    """The sum of p log p."""
    cdef AffinityKernels kernels
    kernels.load(active_isa())
    return kernels.negative_entropy(&p[0], p.shape[0])
