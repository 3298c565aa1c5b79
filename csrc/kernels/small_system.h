// Building and solving Newton systems so small that calling BLAS would cost more than the work.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// Row strides are multiples of this, and the padding holds finite numbers.
constexpr Index small_padding = 8;
// The most unknowns.
constexpr Index small_system_limit = 160;

struct SmallSystemKernels : Dispatched<SmallSystemKernels> {
    // Sets the lower triangle of G, whose stride is Z's, to Z' diag(weights) Z. G has `stride` rows.
    void (*weighted_gram)(const double* Z, Index n_rows, Index n_columns, Index stride,
                          const double* weights, double* G);
    // Overwrites A's upper triangle, the only one read, with its factor. Fails if a pivot is below
    // `smallest_pivot` times its diagonal entry.
    bool (*factorise)(double* A, Index size, Index stride, double smallest_pivot);
    // Overwrites x with A^-1 x, given the factor.
    void (*substitute)(const double* A, Index size, Index stride, double* x);
};

}  // namespace simdlearn
