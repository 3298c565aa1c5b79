"""Epochs of dual coordinate ascent over CSR rows in memory."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t

from simdlearn._core.runtime cimport Index, Isa, active_isa, ceil_div
from simdlearn._matrix.logistic_pass cimport Design, RowPass, doubles

import numpy as np

cnp.import_array()


cdef extern from "kernels/dual_ascent.h" namespace "simdlearn" nogil:
    const Index dual_padding

    cdef struct DualState:
        Index n_scores, width
        const int32_t* labels
        const double* strengths
        double bias_square
        double* coef
        double* guesses
        double* scratch

    cppclass DualKernels:
        void load(Isa)
        double visit(Design&, DualState&, const Index*, Index)

cdef enum:
    ROWS_BETWEEN_SIGNALS = 4096


def aligned_zeros(Index n_rows, Index width):
    flat = np.zeros(n_rows * width + 8)
    return flat[-flat.ctypes.data % 64 // 8 :][: n_rows * width].reshape(n_rows, width)


cdef class DualEpochs:
    """`coef` has a row for each feature and one for the intercept, and `guesses` one for each row
    of the data. Both have a column for each score, start at zero, and may be written to."""

    cdef RowPass rows
    cdef DualState state
    cdef readonly object coef, guesses
    cdef object strengths, scratch

    def __init__(self, RowPass rows, cnp.ndarray strengths, double bias_square):
        cdef Index K = rows.n_scores, width = dual_padding * ceil_div(K, dual_padding)
        if K == 1:
            width = 1
        coef = aligned_zeros(rows.design.n_features + 1, width)
        guesses = aligned_zeros(rows.design.n_rows, width)
        self.rows, self.strengths, self.scratch = rows, strengths, np.empty(3 * width)
        self.coef, self.guesses = coef[:, :K], guesses[:, :K]
        self.state = DualState(
            K, width, rows.targets.labels, doubles(strengths), bias_square, doubles(coef),
            doubles(guesses), doubles(self.scratch),
        )

    def visit(self, const Index[::1] order):
        """Visit these rows, and return C times the duality gap that they held."""
        cdef DualKernels kernels
        cdef Index first = 0, count
        cdef double gap = 0
        kernels.load(active_isa())
        while first < order.shape[0]:
            count = min(<Index>ROWS_BETWEEN_SIGNALS, order.shape[0] - first)
            with nogil:
                gap += kernels.visit(self.rows.design, self.state, &order[first], count)
            PyErr_CheckSignals()
            first += count
        return gap
