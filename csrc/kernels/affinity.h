// The vector bodies of the perplexity search and of symmetrising P.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// Sums of g, g s and g s^2, where s = beta * gap and g = exp(-s).
struct GaussianSums {
    double total, first, second;
};

struct AffinityKernels : Dispatched<AffinityKernels> {
    // Also writes each g to `weights`.
    GaussianSums (*gaussian)(const double* gaps, Index n, double beta, double* weights);
    // Where `label` stands among n distinct labels, or -1.
    Index (*find)(const int32_t* labels, Index n, int32_t label);
    // The sum of p log p.
    double (*negative_entropy)(const float* p, Index n);
};

}  // namespace simdlearn
