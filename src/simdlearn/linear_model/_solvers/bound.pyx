"""The one test that ends every fit: an upper bound on the gap to the minimum, from duality.

Take any probabilities q for the rows in place of the model's p, and let G be the gradient that they
would give. Then the objective is above its minimum by at most

    the rows' divergence, sum of s KL(q, p)  +  a charge for each coefficient's G.

With an L2 term alone the charge is G^2 / (2 l2). A coefficient with no penalty needs G = 0.

G comes with a `doubt` for each entry. A positive one is a worst case: the truth lies within that
distance. A negative one is the rounding error of the sum, below which G counts as balanced.
"""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, fabs, sqrt

from simdlearn._core.buffers cimport doubles

import numpy as np

cnp.import_array()

# What rounding may hide of the objective itself, relatively.
cdef double VALUE_ROUNDING = 1e-12
# The gap that default settings prove. A fit within it is at its optimum, whatever was asked.
cdef double DEFAULT_GAP = 1e-6
PROMISED_GAP = DEFAULT_GAP


cdef inline double charge_at(
    double w, double pull, double l1, double l2, double* excess
) noexcept nogil:
    """For the rows' `pull`, which is minus their gradient. A pure L1 term resists only a pull of
    l1, so a greater one raises `excess`: the share by which all the rows' errors must shrink."""
    cdef double held = min(max(pull, -l1), l1)
    if l2:
        return l1 * fabs(w) - held * w + (l2 * w - (pull - held)) ** 2 / (2 * l2)
    if not l1:
        return INFINITY if pull else 0
    excess[0] = max(excess[0], fabs(pull - held) / l1)
    return l1 * fabs(w) - pull * w


cdef inline double charge(const DualPoint* dual, Index i, Index j, double* excess) noexcept nogil:
    cdef double w = dual.coef[i], l2 = dual.l2[j], l1 = dual.l1[j] if dual.l1 else 0
    cdef double pull = l2 * w - dual.gradient[i], doubt = dual.doubt[i], best
    if not (fabs(pull) < INFINITY and doubt < INFINITY):
        return INFINITY
    if doubt > 0:  # the charge is convex
        return max(
            charge_at(w, pull - doubt, l1, l2, excess), charge_at(w, pull + doubt, l1, l2, excess)
        )
    best = l2 * w + copysign(l1, w) if w else min(max(pull, -l1), l1)
    return charge_at(w, best if fabs(best - pull) <= -doubt else pull, l1, l2, excess)


cdef double relative_gap(const DualPoint* dual) noexcept nogil:
    cdef double gap = dual.divergence, excess = 0
    cdef Index k, j
    for k in range(dual.n_scores):
        for j in range(dual.n_terms):
            gap += charge(dual, k * dual.n_terms + j, j, &excess)
    # The dual objective is concave, and zero where the errors are.
    cdef double least = (dual.value - gap) / (1 + excess)
    return max(dual.value / least - 1, 0) + VALUE_ROUNDING if least > 0 else INFINITY


cpdef double fade_level(double value, double allowed) noexcept nogil:
    """The curvature below which a row fades from a minorant, and so cannot be tilted far."""
    return value * max(allowed, DEFAULT_GAP)


cpdef double sum_rounding(double n_rows) noexcept nogil:
    """The error of a sum over rows, as a share of the sum of its terms' sizes."""
    return (16 + sqrt(n_rows) / 2) * DBL_EPSILON


cdef bint tilt(
    DualPoint* dual, const double* B, Index stride, const double* step, Index n_rows, double fade,
    bint regular,
) noexcept nogil:
    """Move the probabilities as `step` would under the minorant B, of which the upper triangle is
    read. Return whether they are still probabilities.

    The gradient gains B step, and the divergence is at most d = step' B step. By the Cauchy-Schwarz
    inequality, no probability changes by more than sqrt(d / fade) of itself.

    If B plus the L2 term is `regular`, a further tilt too small to count would balance what
    rounding leaves of the gradient. If not, that may be the slope of a long valley, and the penalty
    must answer for it.
    """
    cdef Index size = dual.n_scores * dual.n_terms, i, j
    cdef double* change = dual.doubt
    cdef double length = 0, total, rounding = sum_rounding(n_rows), root_value = sqrt(dual.value)
    cdef bint penalised = dual.l2[0] or dual.l1 != NULL, excused
    for i in range(size):
        change[i] = 0
        length += sqrt(B[i * (stride + 1)]) * fabs(step[i])
    dual.divergence = rounding * length * length
    for i in range(size):
        total = change[i] + B[i * (stride + 1)] * step[i]
        for j in range(i + 1, size):
            total += B[i * stride + j] * step[j]
            change[j] += B[i * stride + j] * step[i]
        dual.gradient[i] += total
        dual.divergence += total * step[i]
        # A long step along a valley magnifies B's own rounding, which counts against the proof.
        j = i % dual.n_terms
        excused = regular or (penalised and not dual.l2[j] and not (dual.l1 and dual.l1[j]))
        dual.doubt[i] = length - root_value if excused else length + root_value
        dual.doubt[i] *= rounding * sqrt(B[i * (stride + 1)])
    return dual.divergence <= fade / 2


cdef class Certificate:
    """Probabilities for the rows, known by their gradient and divergence. It owns its arrays."""

    cdef DualPoint dual
    cdef object kept
    cdef readonly cnp.ndarray gradient, doubt

    def __init__(self, cnp.ndarray coef, gradient, double value, penalty, double divergence=0):
        coef = np.ascontiguousarray(coef)
        self.kept = coef, penalty
        cdef const double* l1 = NULL
        if penalty.l1 is not None:
            l1 = doubles(penalty.l1)
        self.gradient, self.doubt = np.array(gradient, order="C"), np.zeros(gradient.shape)
        self.dual = DualPoint(
            coef.shape[0], coef.shape[1], doubles(coef), l1, doubles(penalty.l2),
            doubles(self.gradient), doubles(self.doubt), divergence, value,
        )

    @property
    def divergence(self):
        return self.dual.divergence

    def tilt(self, const double[:, ::1] B, const double[::1] step, n_rows, fade, regular):
        return tilt(&self.dual, &B[0, 0], B.shape[1], &step[0], n_rows, fade, regular)

    def gap(self):
        """The bound on (objective - minimum) / minimum."""
        return relative_gap(&self.dual)

    def charges(self):
        """Each term's part in the gap, relative to the objective."""
        result = np.zeros(self.dual.n_terms)
        cdef double[::1] parts = result
        cdef double excess, part, scale = 1 / self.dual.value
        cdef Index k, j
        for k in range(self.dual.n_scores):
            for j in range(self.dual.n_terms):
                excess = 0
                part = charge(&self.dual, k * self.dual.n_terms + j, j, &excess)
                parts[j] += fabs(part) * scale + excess
        return result


def with_unshifted_intercept(double gap, cnp.ndarray coef, cnp.ndarray shift):
    """The bound once the intercept has absorbed coef @ shift, rounding and all.

    No curvature exceeds the objective, so an error e in the scores adds about e to the gap's root.
    """
    cdef Index n_terms = coef.shape[1], k, j
    cdef double size = 0
    for k in range(coef.shape[0]):
        for j in range(shift.shape[0]):
            size += fabs(doubles(coef)[k * n_terms + j] * doubles(shift)[j])
    return (sqrt(gap) + 4 * DBL_EPSILON * size) ** 2
