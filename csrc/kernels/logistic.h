// A linear classifier over a run of rows: its predictions, or its cross-entropy and derivatives.
//
// Two classes share one score a row; more classes have one each. Arithmetic is float64, but
// for the products of a rough pass.
#pragma once

#include "dispatch.h"

namespace simdlearn {

enum class Storage : int { by_rows, by_columns, csr32, csr64 };

struct Design {
    Storage storage;
    bool single;  // float32, not float64
    Index n_rows, n_features;
    const void* values;
    Index stride;                  // dense: elements between rows, or between columns
    const double* shift;           // dense: subtracted from every row, except in predictions
    const void *indices, *indptr;  // CSR
};

// Tables with an entry for each feature and score are laid out as the storage reads them best:
// [score][feature] for dense data, and [feature][score] for CSR.
struct LinearModel {
    Index n_scores;
    const double *coef, *intercept;
    const int64_t* names;  // what `Output::labels` writes for each class
};

struct Targets {
    const int32_t* labels;
    const double* weights;  // null for ones
    double* errors;         // output or null, [score][row]: probability minus indicator
    bool stacked;           // each score is a two-class model of its own, and weights are [score][row]
};

// Each sum is a table, one entry a score for the intercept, and `sum_padding` spare entries. With
// weight s, error r and h = p(1 - p), they add up s r x, s h x and s h x^2. The last two, or all
// three, may be null.
// For one score of CSR rows, the three are interleaved: each term has `interleaved_sums` entries of
// the gradient's table, and the others' pointers only say that they are wanted.
constexpr Index sum_padding = 8, interleaved_sums = 4;
struct Sums {
    double *gradient, *first_moment, *second_moment;
};

enum class Output : int { scores, probabilities, log_probabilities, labels };

// Rows whose scores are held at once. `scratch` has room for two tiles a score.
constexpr Index max_tile_rows = 1024;

// What a rough pass over dense rows reads in place of the float64 coefficients and shift.
constexpr Index max_rough_rows = 256;
struct Rough {
    Index n_scores;
    const float *coef, *shift;  // the shift is zero for rows of float64
    float* room;                // for max_rough_rows times the scores, the features and 16 more
};

struct LogisticKernels : Dispatched<LogisticKernels> {
    // Adds rows [first, last) to the sums, and returns their weighted cross-entropy. The pass is
    // exact if `Rough` is null.
    double (*accumulate)(const Design&, const LinearModel&, const Targets&, Index first, Index last,
                         const Sums&, const Rough*, double* scratch);
    // Writes those rows of `out`, whose type is int64_t for labels and otherwise as `single` says.
    // Without `coef`, X holds the scores and may be `out`. Returns whether all scores were finite.
    bool (*predict)(const Design&, const LinearModel&, Index first, Index last, Output, bool single,
                    void* out, double* scratch);
};

}  // namespace simdlearn
