// Work on one dense row: its coordinates under a metric, its code, and distances to chosen rows.
#pragma once

#include "kernels/distance.h"

namespace simdlearn {

struct Coordinates {
    Index n_values;
    // An angular row gets unit length, after losing its mean if asked, and one more coordinate,
    // which is 1 if it has no direction.
    bool angular, less_mean;
    // Then it becomes (row - centre) * factor * second_factor, within the limit.
    const double* centre;
    double factor, second_factor, limit;
};

struct RowKernels : Dispatched<RowKernels> {
    // Reads whichever values are not null, and writes `out` and, unless it is null, `narrow_out`.
    // Returns the largest magnitude before the factors, or NaN if a value is not finite.
    double (*coordinates)(const Coordinates&, const float* narrow_values, const double* values, double* out,
                          float* narrow_out);
    void (*encode)(const float* row, Index n_features, float* code);
    void (*add_row)(float weight, const float* row, Index n_features, float* sums);
    // From one query to the rows with the given labels.
    void (*to_rows)(Norm, const float* query, const float* rows, const int32_t* labels, Index n,
                    Index n_features, float* out);
    void (*to_wide_rows)(Norm, const double* query, const double* rows, const int32_t* labels, Index n,
                         Index n_features, double* out);
};

}  // namespace simdlearn
