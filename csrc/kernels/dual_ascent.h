// Coordinate ascent on the dual of L2 logistic regression, one CSR row at a time.
//
// Each row holds a guess e at its errors, and coef = -sum(strength * e * x) always. At the optimum,
// every guess is the error that those coefficients give.
#pragma once

#include "kernels/logistic.h"

namespace simdlearn {

// Scores are padded to a multiple of this, unless there is only one.
constexpr Index dual_padding = 8;

struct DualState {
    Index n_scores, width;  // width includes the padding
    const int32_t* labels;
    const double* strengths;  // C times each row's weight
    double bias_square;       // the intercept acts as a feature whose square is this
    double* coef;             // [feature][width], then the intercept
    double* guesses;          // [row][width]
    double* scratch;          // three times width
};

struct DualKernels : Dispatched<DualKernels> {
    // Improves the guesses of these rows in turn. Returns the duality gap that they held when
    // visited, to second order, and times C.
    double (*visit)(const Design& X, const DualState& state, const Index* rows, Index n_rows);
};

}  // namespace simdlearn
