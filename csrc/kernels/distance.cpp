#include "kernels/distance.h"

#include "simd/shuffle.h"

namespace simdlearn {
namespace {

constexpr Index L = lanes<float>;

// Two bytes a lane go into 16-bit sums, which `encode` keeps from overflowing. That takes one
// multiplication for 64 products, without the dot-product instructions that few CPUs have.
template <int n_queries, int n_vectors>
SIMD_INLINE void coded_tile(const float* const* queries, const float* const* rows, Index n_words,
                            Vec<float> (&distance)[n_queries][n_vectors]) {
    using Halves = Vec<uint16_t>;
    auto query_word = [&](int q, Index w) {
        int32_t word;
        __builtin_memcpy(&word, queries[q] + w, sizeof word);
        return Halves(broadcast(word));
    };
    const Index tail = n_words - code_tail;
    Halves total[n_queries][n_vectors];
    for (int q = 0; q < n_queries; ++q)
        for (int v = 0; v < n_vectors; ++v) total[q][v] = query_word(q, tail);
    for (Index w = 0; w < tail; ++w)
#pragma GCC unroll 4
        for (int q = 0; q < n_queries; ++q)
#pragma GCC unroll 4
            for (int v = 0; v < n_vectors; ++v)
                total[q][v] += multiply_bytes(Halves(load(rows[v] + w * panel_rows)), query_word(q, w));
#pragma GCC unroll 4
    for (int q = 0; q < n_queries; ++q)
#pragma GCC unroll 4
        for (int v = 0; v < n_vectors; ++v) {
            const Vec<int32_t> dot = multiply_pairs(Vec<int32_t>(total[q][v]), broadcast(0x10001));
            // In this order, the bits are the same from either row to the other.
            const Vec<float> scales = queries[q][tail + 1] * load(rows[v] + (tail + 1) * panel_rows);
            const Vec<float> squares = queries[q][tail + 2] + load(rows[v] + (tail + 2) * panel_rows);
            distance[q][v] = max(squares - scales * __builtin_convertvector(dot, Vec<float>), Vec<float>{});
        }
}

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
    if constexpr (norm == Norm::coded) coded_tile(queries, rows, n_features, total);
    for (Index f = 0; norm != Norm::coded && f < n_features; ++f)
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
    const auto body = norm == Norm::squared ? sweep<Norm::squared, widest>
                      : norm == Norm::coded ? sweep<Norm::coded, widest>
                                            : sweep<Norm::absolute, widest>;
    body(queries, n_queries, panels, 0, n_panels * panel_rows, n_features, out, out_stride);
}

// |a - b| = |a| + |b| - 2 overlap: the smaller magnitude if the signs agree, and otherwise zero.
template <class T>
SIMD_INLINE T absolute_overlap(double a, T b) {
    return max(min(a > 0 ? b : -b, T{} + abs(a)), T{});
}

Index add_sparse_column(Norm norm, double value, const int32_t* rows, const float* entries, Index n,
                        Index first, Index end, double* overlap) {
    Index e = 0;
    if (norm == Norm::absolute)
        for (; e < n && rows[e] < end; ++e)
            overlap[rows[e] - first] += absolute_overlap<double>(value, entries[e]);
    else
        for (; e < n && rows[e] < end; ++e) overlap[rows[e] - first] += value * entries[e];
    return e;
}

// Few columns at a time, so that the prefetcher can follow them all.
template <Norm norm, int count>
SIMD_INLINE void add_whole_columns(const double* values, const float* const* columns, Index n,
                                   double* overlap) {
    double value[count];
    const float* column[count];
    for (int c = 0; c < count; ++c) value[c] = values[c], column[c] = columns[c];
    for (Index r = 0; r < n; r += lanes<double>) {
        Vec<double> shared = load(overlap + r);
        for (int c = 0; c < count; ++c) {
            const Vec<double> entry = load_wide(column[c] + r);
            shared += norm == Norm::absolute ? absolute_overlap(value[c], entry) : value[c] * entry;
        }
        store(overlap + r, shared);
    }
}

template <Norm norm>
bool finish(const double* values, const float* const* columns, Index n_columns, double query_size,
            const double* sizes, Index n, double* overlap, float* out) {
    using V = Vec<double>;
    constexpr double unresolved = norm == Norm::squared ? unresolved_square : unresolved_length;
    V lowest{};
    Index c = 0;
    for (; c + 4 <= n_columns; c += 4) add_whole_columns<norm, 4>(values + c, columns + c, n, overlap);
    for (; c < n_columns; ++c) add_whole_columns<norm, 1>(values + c, columns + c, n, overlap);
    for (Index r = 0; r < n; r += lanes<double>) {
        const V shared = load(overlap + r), both = query_size + load(sizes + r);
        const V apart = both - 2 * shared < unresolved * both ? V{} - 1 : both - 2 * shared;
        lowest = min(lowest, apart);
        const V distance = norm == Norm::jaccard ? apart / (both - shared) : apart;
        const auto narrow = __builtin_convertvector(distance, Vec<float, lanes<double>>);
        __builtin_memcpy(out + r, &narrow, sizeof narrow);
        store(overlap + r, V{});
    }
    return sum(lowest) < 0;
}

bool finish_sparse(Norm norm, const double* values, const float* const* columns, Index n_columns,
                   double query_size, const double* sizes, Index n, double* overlap, float* out) {
    const auto body = norm == Norm::squared    ? finish<Norm::squared>
                      : norm == Norm::absolute ? finish<Norm::absolute>
                                               : finish<Norm::jaccard>;
    return body(values, columns, n_columns, query_size, sizes, n, overlap, out);
}

}  // namespace

SIMDLEARN_EXPORT(DistanceKernels, to_panels, add_sparse_column, finish_sparse)

}  // namespace simdlearn
