// Weighted Gram matrices so small that packing their rows would cost as much as the work.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// Row strides are multiples of this, and the padding holds finite numbers.
constexpr Index small_padding = 8;

struct SmallGramKernels : Dispatched<SmallGramKernels> {
    // Sets the lower triangle of G, whose stride is Z's, to Z' diag(weights) Z. G has `stride` rows.
    void (*weighted_gram)(const double* Z, Index n_rows, Index n_columns, Index stride,
                          const double* weights, double* G);
};

}  // namespace simdlearn
