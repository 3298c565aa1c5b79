from libc.math cimport copysign, fabs


cdef inline double least_slope(double w, double gradient, double l1) noexcept nogil:
    """Along one coefficient, the size of the subgradient nearest to zero."""
    return fabs(gradient + copysign(l1, w)) if w else max(fabs(gradient) - l1, 0)


cdef inline double curvature_floor(double slope, double objective) noexcept nogil:
    """Where rows are saturated, curvature vanishes, and a model with an L1 term has no useful
    minimum. With this much, no coefficient's step promises to gain more than the objective."""
    return slope * slope / (2 * objective)
