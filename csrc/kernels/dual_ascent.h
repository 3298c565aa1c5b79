// Coordinate ascent on the dual of L2 logistic regression, one CSR row at a time.
//
// Each row holds a guess e at its errors, and coef = -sum(strength * e * x) always. At the optimum,
// every guess is the error that those coefficients give.
//
// A lane is one class of a softmax, or one of several two-class problems on the same rows. Either
// way, one index and one cache line serve eight of them.
#pragma once

#include "kernels/logistic.h"

namespace simdlearn {

// Lanes are padded to a multiple of this, unless there is only one.
constexpr Index dual_padding = 8;

struct DualState {
    Index n_classes, width;  // width counts lanes and their padding
    double caution;          // under one, steps overshoot: it is the inverse of over-relaxation
    const int32_t* labels;
    const double* strengths;     // C times the weight: [row][width] for two classes, else [row]
    const double* bias_squares;  // [width]: the intercept acts as a feature with this square
    double* coef;                // [feature][width], then the intercept
    double* guesses;             // [row][width]
    double* row_gaps;            // [row]: output
    double* gaps;                // [width]
    double* scratch;             // four times width
};

struct DualKernels : Dispatched<DualKernels> {
    // Improves the guesses of these rows in turn. The duality gap that they held when visited, to
    // second order and times C, is added to `gaps` by lane and written to `row_gaps` by row.
    void (*visit)(const Design& X, const DualState& state, const Index* rows, Index n_rows);
};

}  // namespace simdlearn
