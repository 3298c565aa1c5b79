// Lower bounds on the distances between sparse rows, from their cosines in 16-bit fixed point.
#pragma once

#include "kernels/distance.h"
#include "kernels/selection.h"

namespace simdlearn {

// Rows are scaled to this length, which leaves their products room for rounding errors.
constexpr int fixed_length = 30000;
// Common columns are stored whole, a strip of rows at a time.
constexpr Index strip_rows = 128;

// An entry of one of the other columns, or of a query.
struct FixedEntry {
    int32_t place, value;
};

struct ScreenedQuery {
    const FixedEntry* common;  // a place is a column's offset in a strip, and a value is there twice
    Index n_common;
    float length, size;
    float error;  // a bound on that of its products
    Shortlist nearest;
};

struct Strip {
    const int16_t* columns;  // the next strip's follow
    Index n_values;
    const float *lengths, *sizes;  // past the last row, sizes are infinite
    int32_t first_row;
    Norm norm;
    decltype(SelectionKernels::offer) offer;
};

struct ScreenKernels : Dispatched<ScreenKernels> {
    // Sets the products of a query's n rare values with rows first..end. Each value has a cursor
    // into its column's entries, which end with a place past all rows.
    void (*multiply_rare)(const int16_t* values, int64_t* cursors, Index n, const FixedEntry* entries,
                          Index first, Index end, int16_t* products);
    // Adds the common columns to each query's products with a strip, and offers it the bounds.
    void (*screen)(const Strip&, ScreenedQuery* queries, Index n, const int16_t* products, Index stride);
    // The products of a dense row with the CSR rows that have the given labels.
    void (*overlaps)(const double* dense, const int64_t* start, const int32_t* columns, const float* values,
                     const int32_t* labels, Index n, double* out);
};

}  // namespace simdlearn
