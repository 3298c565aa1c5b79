#include "kernels/screen.h"

#include "simd/irregular.h"
#include "simd/shuffle.h"

namespace simdlearn {
namespace {

using V = Vec<float>;
using Fixed = Vec<int16_t>;
constexpr Index L = lanes<float>;

void multiply_rare(const int16_t* values, int64_t* cursors, Index n, const FixedEntry* entries, Index first,
                   Index end, int16_t* __restrict products) {
    __builtin_memset(products, 0, (end - first) * sizeof *products);
    for (Index c = 0; c < n; ++c) {
        if (c + 3 < n) __builtin_prefetch(entries + cursors[c + 3]);
        const FixedEntry* entry = entries + cursors[c];
        for (const int32_t value = values[c]; entry->place < end; ++entry)
            products[entry->place - first] += (value * entry->value + (1 << 14)) >> 15;
        cursors[c] = entry - entries;
        __builtin_prefetch(entry + 8, 0, 2);  // for the next rows
    }
}

template <int n_vectors>
SIMD_INLINE void screen_rows(const Strip& strip, Index first, ScreenedQuery& query, const int16_t* products) {
    Vec<uint16_t> sums[n_vectors];  // unsigned, so that they may wrap
#pragma GCC unroll 8
    for (int v = 0; v < n_vectors; ++v) sums[v] = Vec<uint16_t>(load(products + first + 2 * L * v));
    for (Index c = 0; c < query.n_common; ++c) {
        const int16_t* column = strip.columns + query.common[c].place + first;
        const Fixed value = Fixed(broadcast(query.common[c].value));
#pragma GCC unroll 8
        for (int v = 0; v < n_vectors; ++v)
            sums[v] += Vec<uint16_t>(multiply_fixed(load(column + 2 * L * v), value));
    }
    int16_t totals[2 * L * n_vectors];
#pragma GCC unroll 8
    for (int v = 0; v < n_vectors; ++v) store(totals + 2 * L * v, Fixed(sums[v]));

    // A distance is (sizes - 2 overlap) / (1 or, for Jaccard, sizes - overlap).
    const float unit = query.length * (0x1p15f / fixed_length / fixed_length), limit = query.nearest.limit;
    const float error = query.error, size = query.size;
    const bool is_ratio = strip.norm == Norm::jaccard;
    auto scaled = [&](Index r) { return (load_fixed(totals + r) + error) * load(strip.lengths + first + r); };
    // Most rows fail a test without the division.
    const float share = is_ratio ? min(limit, 1.01f) : 0;
    const float of_sizes = 1 - share, of_scaled = unit * (2 - share);
    const float cut = (is_ratio ? 0 : limit) - of_sizes * size;
    uint32_t passed = 0;
#pragma GCC unroll 16
    for (Index r = 0; r < 2 * L * n_vectors; r += L) {
        const V excess = of_sizes * load(strip.sizes + first + r) - of_scaled * scaled(r);
        passed |= uint32_t(lanes_below(excess, cut) != 0) << r / L;
    }
    for (; passed; passed &= passed - 1) {
        const Index r = L * __builtin_ctz(passed);
        const V overlap = unit * scaled(r), sizes = size + load(strip.sizes + first + r);
        const V apart = max(sizes - 2 * overlap, V{});
        float bounds[L];
        store(bounds, is_ratio ? apart / max(sizes - overlap, V{} + 1) : apart);
        strip.offer(query.nearest, bounds, L, int32_t(strip.first_row + first + r));
    }
}

void screen(const Strip& strip, ScreenedQuery* queries, Index n, const int16_t* products, Index stride) {
    constexpr int n_vectors = vector_bytes == 64 ? 4 : 8;
    const Index share = strip.n_values / n + 1;
    for (Index q = 0, fetched = 0; q < n; ++q) {
        for (; fetched < (q + 1) * share; fetched += 32)
            __builtin_prefetch(strip.columns + strip.n_values + fetched, 0, 2);
        for (Index first = 0; first < strip_rows; first += 2 * L * n_vectors)
            screen_rows<n_vectors>(strip, first, queries[q], products + q * stride);
    }
}

void overlaps(const double* dense, const int64_t* start, const int32_t* columns, const float* values,
              const int32_t* labels, Index n, double* out) {
    for (Index j = 0; j < n; ++j) __builtin_prefetch(start + labels[j]);
    for (Index j = 0; j < n; ++j) {
        const int64_t *row = start + labels[j], *later = start + labels[min(j + 2, n - 1)];
        for (Index e = later[0]; e < min<Index>(later[1], later[0] + 128); e += 16)
            __builtin_prefetch(values + e), __builtin_prefetch(columns + e);
        out[j] = sparse_dot(values + row[0], columns + row[0], row[1] - row[0], dense);
    }
}

}  // namespace

SIMDLEARN_EXPORT(ScreenKernels, multiply_rare, screen, overlaps)

}  // namespace simdlearn
