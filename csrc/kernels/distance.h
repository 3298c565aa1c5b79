// Distances between rows: squared Euclidean, Manhattan or Jaccard.
#pragma once

#include "dispatch.h"

namespace simdlearn {

enum class Norm : int { squared, absolute, jaccard, coded };

// Dense rows are stored in panels: 16 rows' first values, then their second values, and so on.
constexpr Index panel_rows = 16;

// A code is a row rounded to signed bytes, four to a 32-bit word, and then these three words.
// `Norm::coded` estimates the squared distance between two codes, and panels hold their words as
// they would floats, but with the bytes made unsigned by `code_flip`.
struct CodeTail {
    uint32_t start;  // two 16-bit sums that undo `code_flip`
    float scale;     // of a byte, times sqrt(2)
    float square;    // of the row's length
};
constexpr Index code_tail = 3;
constexpr uint32_t code_flip = 0x80808080;

// Float32 entries leave a sparse distance ten bits where the rows differ by 2^-14 of their length.
constexpr double unresolved_length = 0x1p-14, unresolved_square = 0x1p-28;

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
