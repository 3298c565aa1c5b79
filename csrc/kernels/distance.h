// Distances between rows: squared Euclidean, Manhattan or Jaccard.
#pragma once

#include "dispatch.h"

namespace simdlearn {

enum class Norm : int { squared, absolute, jaccard };

// Dense rows are stored in panels: 16 rows' first values, then their second values, and so on.
constexpr Index panel_rows = 16;

struct DistanceKernels : Dispatched<DistanceKernels> {
    // out[q * out_stride + r] for every query q and every row r of the panels. It sums differences,
    // not norms and products, so nothing cancels and equal rows are exactly zero apart.
    void (*to_panels)(Norm, const float* const* queries, Index n_queries, const float* panels,
                      Index n_panels, Index n_features, float* out, Index out_stride);

    // For sparse rows a and b, distance = size(a) + size(b) - 2 overlap(a, b), where only shared
    // columns add to the overlap. This adds one query value's overlaps with those of a column's n
    // entries that lie in rows first..end, to overlap[row - first], and returns how many they are.
    Index (*add_sparse_column)(Norm, double value, const int32_t* rows, const float* entries, Index n,
                               Index first, Index end, double* overlap);
    // Adds the overlaps with some columns that are stored whole, n long, then turns all overlaps
    // into distances and resets them to zero. n is a multiple of panel_rows.
    // A distance too small beside the sizes to survive rounding comes out negative. Returns whether any did.
    bool (*finish_sparse)(Norm, const double* values, const float* const* columns, Index n_columns,
                          double query_size, const double* sizes, Index n, double* overlap, float* out);
};

}  // namespace simdlearn
