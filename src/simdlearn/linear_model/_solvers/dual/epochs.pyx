"""Epochs of dual coordinate ascent over CSR rows in memory."""

cimport numpy as cnp
from libc.stdint cimport int32_t

from simdlearn._core.buffers cimport aligned_matrix, doubles
from simdlearn._core.runtime cimport Index, Isa, active_isa, ceil_div, parallel_for, thread_count
from simdlearn.linear_model._loss.row_pass cimport Design, RowPass

import numpy as np

cnp.import_array()


cdef extern from "kernels/dual_ascent.h" namespace "simdlearn" nogil:
    const Index dual_padding

    cdef struct DualState:
        Index n_classes, width
        double caution
        const int32_t* labels
        const double* strengths
        const double* bias_squares
        double* coef
        double* guesses
        double* row_gaps
        double* gaps
        double* scratch

    cppclass DualKernels:
        void load(Isa)
        void visit(Design&, DualState&, const Index*, Index)

PROBLEMS_PER_VECTOR = dual_padding

cdef enum:
    # Multiply-adds that an ascent does between chances to notice Ctrl-C.
    ROUND_WORK = 1 << 27

cdef struct Visit:
    const Design* design
    const DualState* state
    const Index* rows
    Index n_rows


cdef class DualEpochs:
    """The state of one softmax, or of several two-class problems on the same rows.

    Its arrays start at zero and may be written to. A lane is a class of the one, or a problem of
    the others. `coef` has a row for each feature and one for the intercept, and `guesses` and
    `strengths` one for each row of the data. `padded_coef` is `coef` with spare lanes.
    """

    cdef RowPass rows
    cdef DualState state
    cdef readonly object coef, padded_coef, guesses, strengths, bias_squares, row_gaps, gaps
    cdef object scratch

    def __init__(self, RowPass rows, Index n_problems, double relaxation):
        cdef Index n = rows.design.n_rows, n_lanes = n_problems * rows.n_scores
        cdef Index width = dual_padding * ceil_div(n_lanes, dual_padding) if n_lanes > 1 else 1
        self.rows, self.row_gaps = rows, np.zeros(n)
        self.padded_coef = zeros(rows.design.n_features + 1, width)
        self.coef, self.guesses = self.padded_coef[:, :n_lanes], zeros(n, width)[:, :n_lanes]
        self.strengths = zeros(n, width if rows.n_scores == 1 else 1)[:, :n_problems]
        self.bias_squares, self.gaps = zeros(2, width)[:, :n_lanes]
        self.scratch = zeros(4, width)
        self.state = DualState(
            max(rows.n_scores, 2), width, 1 / relaxation, rows.targets.labels,
            doubles(self.strengths), doubles(self.bias_squares), doubles(self.coef),
            doubles(self.guesses), doubles(self.row_gaps), doubles(self.gaps),
            doubles(self.scratch),
        )


cdef cnp.ndarray zeros(Index n_rows, Index width):
    result = aligned_matrix(n_rows, width, cnp.NPY_DOUBLE)
    result.fill(0)
    return result


cdef void visit_task(void* context, Index task, int seat) noexcept nogil:
    cdef Visit* visit = <Visit*>context + task
    cdef DualKernels kernels
    kernels.load(active_isa())
    kernels.visit(visit.design[0], visit.state[0], visit.rows, visit.n_rows)


def visit_together(list states, list orders):
    """Visit each state's rows in its order, a state to a thread.

    Its `gaps` then add up to C times the duality gap that those rows held.
    """
    cdef Index n_states = len(states), n_rounds = 1, part, s, start, length
    cdef int n_threads = thread_count()
    cdef DualEpochs epochs
    cdef const Index[::1] order
    memory = np.empty(n_states * sizeof(Visit), np.uint8)
    cdef Visit* visits = <Visit*>cnp.PyArray_DATA(memory)
    for epochs in states:
        epochs.gaps[:] = 0
        n_rounds = max(n_rounds, epochs.rows.n_stored * epochs.state.width // ROUND_WORK)
    for part in range(n_rounds):
        for s in range(n_states):
            epochs, order = states[s], orders[s]
            start = order.shape[0] * part // n_rounds
            length = order.shape[0] * (part + 1) // n_rounds - start
            visits[s] = Visit(&epochs.rows.design, &epochs.state, &order[0] + start, length)
        with nogil:
            parallel_for(visit_task, visits, n_states, n_threads)
