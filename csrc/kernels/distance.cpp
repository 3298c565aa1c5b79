#include "kernels/distance.h"

#include "simd/vector.h"

namespace simdlearn {
namespace {

constexpr Index L = lanes<float>;

// The distances from n_queries queries to n_vectors vectors of rows, all held in registers.
template <Norm norm, int n_queries, int n_vectors>
SIMD_INLINE void tile(const float* const* queries, const float* panels, Index first_row,
                      Index n_features, float* out, Index out_stride) {
    const float* rows[n_vectors];
    for (int v = 0; v < n_vectors; ++v) {
        const Index row = first_row + v * L;
        rows[v] = panels + (row - row % panel_rows) * n_features + row % panel_rows;
    }
    Vec<float> total[n_queries][n_vectors] = {};
    for (Index f = 0; f < n_features; ++f)
#pragma GCC unroll 4
        for (int q = 0; q < n_queries; ++q)
#pragma GCC unroll 4
            for (int v = 0; v < n_vectors; ++v) {
                const Vec<float> gap = load(rows[v] + f * panel_rows) - queries[q][f];
                if constexpr (norm == Norm::squared) total[q][v] += gap * gap;
                else total[q][v] += bit_cast<Vec<float>>(bit_cast<Bits<float>>(gap) & 0x7fffffff);
            }
#pragma GCC unroll 4
    for (int q = 0; q < n_queries; ++q)
#pragma GCC unroll 4
        for (int v = 0; v < n_vectors; ++v) store(out + q * out_stride + first_row + v * L, total[q][v]);
}

// Covers the rows with tiles of n_vectors, and what is left with narrower ones.
template <Norm norm, int n_vectors>
void sweep(const float* const* queries, Index n_queries, const float* panels, Index row, Index n_rows,
           Index n_features, float* out, Index stride) {
    for (; row + n_vectors * L <= n_rows; row += n_vectors * L) {
        Index q = 0;
        for (; q + 4 <= n_queries; q += 4)
            tile<norm, 4, n_vectors>(queries + q, panels, row, n_features, out + q * stride, stride);
        if (q + 2 <= n_queries) {
            tile<norm, 2, n_vectors>(queries + q, panels, row, n_features, out + q * stride, stride);
            q += 2;
        }
        if (q < n_queries)
            tile<norm, 1, n_vectors>(queries + q, panels, row, n_features, out + q * stride, stride);
    }
    if constexpr (n_vectors > 1)
        sweep<norm, n_vectors - 1>(queries, n_queries, panels, row, n_rows, n_features, out, stride);
}

void to_panels(Norm norm, const float* const* queries, Index n_queries, const float* panels,
               Index n_panels, Index n_features, float* out, Index out_stride) {
    constexpr int widest = vector_registers / 8;
    (norm == Norm::squared ? sweep<Norm::squared, widest> : sweep<Norm::absolute, widest>)(
        queries, n_queries, panels, 0, n_panels * panel_rows, n_features, out, out_stride);
}

// |a - b| = |a| + |b| - 2 overlap: the smaller magnitude if the signs agree, and otherwise zero.
template <class T>
SIMD_INLINE T absolute_overlap(double a, T b) {
    return max(min(a > 0 ? b : -b, T{} + abs(a)), T{});
}

void add_sparse_column(Norm norm, double value, const int32_t* rows, const float* entries, Index n,
                       double* overlap) {
    if (norm == Norm::absolute)
        for (Index e = 0; e < n; ++e) overlap[rows[e]] += absolute_overlap<double>(value, entries[e]);
    else
        for (Index e = 0; e < n; ++e) overlap[rows[e]] += value * entries[e];
}

template <Norm norm>
void finish(const double* values, const float* const* columns, Index n_columns, double query_size,
            const double* sizes, Index n, double* overlap, float* out) {
    using V = Vec<double>;
    constexpr Index W = lanes<double>, n_vectors = panel_rows / W, columns_at_once = 8;
    constexpr double rounding = 1e-14;  // below this share of the sizes, rows count as equal
    // A few columns at a time, so that the prefetcher can follow them all.
    for (Index first = 0; first < n_columns; first += columns_at_once) {
        const Index last = min(first + columns_at_once, n_columns);
        for (Index r = 0; r < n; r += panel_rows) {
            V total[n_vectors];
            for (Index v = 0; v < n_vectors; ++v) total[v] = load(overlap + r + v * W);
            for (Index c = first; c < last; ++c)
                for (Index v = 0; v < n_vectors; ++v) {
                    const V entry = load_wide(columns[c] + r + v * W);
                    total[v] += norm == Norm::absolute ? absolute_overlap(values[c], entry)
                                                       : values[c] * entry;
                }
            for (Index v = 0; v < n_vectors; ++v) store(overlap + r + v * W, total[v]);
        }
    }
    for (Index r = 0; r < n; r += W) {
        const V shared = load(overlap + r), both = query_size + load(sizes + r);
        const V apart = both - 2 * shared > rounding * both ? both - 2 * shared : V{};
        const V distance = norm == Norm::jaccard ? apart / (both - shared) : apart;
        const auto narrow = __builtin_convertvector(distance, Vec<float, W>);
        __builtin_memcpy(out + r, &narrow, sizeof narrow);
        store(overlap + r, V{});
    }
}

void finish_sparse(Norm norm, const double* values, const float* const* columns, Index n_columns,
                   double query_size, const double* sizes, Index n, double* overlap, float* out) {
    const auto body = norm == Norm::squared    ? finish<Norm::squared>
                      : norm == Norm::absolute ? finish<Norm::absolute>
                                               : finish<Norm::jaccard>;
    body(values, columns, n_columns, query_size, sizes, n, overlap, out);
}

}  // namespace

SIMDLEARN_EXPORT(DistanceKernels, to_panels, add_sparse_column, finish_sparse)

}  // namespace simdlearn
