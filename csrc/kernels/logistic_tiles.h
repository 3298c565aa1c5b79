// The two products of a pass, on a tile of rows that stays in cache between them:
//   score(z)         z[k][i] = sum_j x[i][j] coef[k][j]
//   add(r, f, table) table[k][j] += sum_i r[k][i] f(x[i][j])
#pragma once

#include "kernels/logistic.h"
#include "simd/irregular.h"
#include "simd/shuffle.h"

namespace simdlearn {
namespace {

using V = Vec<double>;
constexpr int W = lanes<double>;

// Calls body(start, Constant<size>) on runs that cover [start, n), all but the last of full size.
template <int size, class Body>
SIMD_INLINE void in_runs(Index n, Body body, Index start = 0) {
    for (; start + size <= n; start += size) body(start, Constant<size>{});
    if constexpr (size > 1) in_runs<size - 1>(n, body, start);
}

struct Identity {
    template <class X>
    SIMD_INLINE X operator()(X x) const { return x; }
};

// Capped, so that a huge value in a row of zero weight does not give NaN.
struct Square {
    template <class X>
    SIMD_INLINE X operator()(X x) const { return min(x * x, 1e308 - X{}); }
};

// The address may lie outside any array, so it is formed as an integer.
template <class T>
SIMD_INLINE void prefetch(const T* from, Index offset) {
    __builtin_prefetch((const void*)(uintptr_t(from) + uintptr_t(offset) * sizeof(T)), 0, 2);
}

// A matrix whose lines are contiguous.
template <class T>
struct Lines {
    T* values;
    Index stride;
    T* operator[](Index line) const { return values + line * stride; }
    Lines from(Index line, Index offset = 0) const { return {(*this)[line] + offset, stride}; }
};

// Dense data is read along its contiguous axis, so each storage order uses both kernels below: one
// reduces along the lines, and the other across them.
template <class T, bool by_rows, bool centred>
struct DenseTile {
    Lines<const T> lines;
    Index n_lines, length;
    const double* shift;

    DenseTile(const Design& X, Index first, Index count)
        : lines{static_cast<const T*>(X.values) + first * (by_rows ? X.stride : 1), X.stride},
          n_lines(by_rows ? count : X.n_features),
          length(by_rows ? X.n_features : count),
          shift(X.shift) {}

    static Index height(const Design& X, Index n_scores) {
        const Index row_bytes = X.n_features * Index(sizeof(T));
        // Rows should stay in the first cache; columns need long runs more than they need that.
        const Index rows = (by_rows ? 1 << 14 : 1 << 18) / row_bytes / 16 * 16;
        if (by_rows) return min<Index>(max<Index>(rows, n_scores > 1 ? 32 : 8), 256);
        return n_scores > 4 ? 256 : min<Index>(max<Index>(rows, 256), max_tile_rows);
    }

    template <class U>
    SIMD_INLINE static V read(const U* from, Index count) {
        return count == W ? load_wide(from) : load_wide_first(from, count);
    }

    SIMD_INLINE V shifted(Index line, Index at, Index count) const {
        const V x = read(lines[line] + at, count);
        if constexpr (!centred) return x;
        return by_rows ? x - read(shift + at, count) : x - shift[line];
    }

    // out[k][line] += sum over the line of f(x) by[k]
    template <class F>
    void along(Lines<const double> by, Index n_scores, F f, Lines<double> out) const {
        for (Index first = 0; first < n_lines; first += W) {
            const Index count = min<Index>(W, n_lines - first);
            in_runs<3>(n_scores, [&](Index k0, auto run) __attribute__((always_inline)) {
                constexpr int K = decltype(run)::value;
                V sums[K][W] = {};
                auto step = [&](Index at, Index n) __attribute__((always_inline)) {
                    V factors[K];
                    for (int k = 0; k < K; ++k) factors[k] = read(by[k0 + k] + at, n);
#pragma GCC unroll 8
                    for (int l = 0; l < W; ++l) {
                        const V x = f(shifted(first + min<Index>(l, count - 1), at, n));
                        for (int k = 0; k < K; ++k) sums[k][l] += x * factors[k];
                        // A prediction has no second product, during which to fetch the next tile.
                        if constexpr (by_rows && !centred) prefetch(lines[first], (l + W) * lines.stride + at);
                    }
                };
                Index at = 0;
                for (; at + W <= length; at += W) step(at, W);
                if (at < length) step(at, (length - at) % W);
#pragma GCC unroll 3
                for (int k = 0; k < K; ++k) add_to(out[k0 + k] + first, sum_each(sums[k]), count);
            });
        }
    }

    // out[k] += sum over lines [first, last) of by[k][line] f(x). Meanwhile the memory `ahead`
    // elements on is fetched, or the bus would idle while this runs from cache.
    template <class F>
    void across(Index first, Index last, Lines<const double> by, Index n_scores, F f,
                Lines<double> out, Index ahead) const {
        auto strip = [&](Index at, auto width, Index tail) __attribute__((always_inline)) {
            constexpr int N = decltype(width)::value;
            in_runs<5>(n_scores, [&](Index k0, auto run) __attribute__((always_inline)) {
                constexpr int K = decltype(run)::value;
                V sums[K][N] = {}, odd_sums[K][N] = {};
                auto step = [&](Index line, V (&sums)[K][N]) __attribute__((always_inline)) {
                    V x[N];
                    for (int v = 0; v < N; ++v) {
                        x[v] = f(shifted(line, at + v * W, v < N - 1 ? W : tail));
                        if (v * W * sizeof(T) % 64 == 0) prefetch(lines[line], at + v * W + ahead);
                    }
                    for (int k = 0; k < K; ++k)
                        for (int v = 0; v < N; ++v) sums[k][v] += x[v] * by[k0 + k][line];
                };
                Index line = first;
                if constexpr (K == 1) {  // too few sums to hide the latency of a multiply-add
                    for (; line + 2 <= last; line += 2) step(line, sums), step(line + 1, odd_sums);
                    for (int v = 0; v < N; ++v) sums[0][v] += odd_sums[0][v];
                }
                for (; line < last; ++line) step(line, sums);
#pragma GCC unroll 5
                for (int k = 0; k < K; ++k)
#pragma GCC unroll 4
                    for (int v = 0; v < N; ++v)
                        add_to(out[k0 + k] + at + v * W, sums[k][v], v < N - 1 ? W : tail);
            });
        };
        const Index n_vectors = (length + W - 1) / W;
        in_runs<vector_registers / 8>(n_vectors, [&](Index v, auto width) {
            const Index tail = length - (v + width.value - 1) * W;
            tail >= W ? strip(v * W, width, W) : strip(v * W, width, tail % W);
        });
    }

    SIMD_INLINE static void add_to(double* to, V v, Index count) {
        count == W ? store(to, load(to) + v) : store_first(to, load_first(to, count) + v, count);
    }

    // Rows this short would leave most lanes empty. Given their length, the compiler deals them out.
    template <int n>
    void score_narrow_rows(Lines<const double> coef, Index n_scores, Lines<double> z) const {
        if constexpr (n > 1)
            if (length < n) return score_narrow_rows<n - 1>(coef, n_scores, z);
        const char* __restrict first = reinterpret_cast<const char*>(lines.values);
        for (Index k = 0; k < n_scores; ++k) {
            double* __restrict out = z[k];
            for (Index i = 0; i < n_lines; ++i)
                for (int j = 0; j < n; ++j) {
                    T x;  // a block from a network may lie at any address
                    __builtin_memcpy(&x, first + (i * n + j) * sizeof x, sizeof x);
                    out[i] += (x - (centred ? shift[j] : 0.0)) * coef[k][j];
                }
        }
    }

    void score(const LinearModel& model, Lines<double> z) const {
        const Lines<const double> coef{model.coef, by_rows ? length : n_lines};
        if constexpr (by_rows) {
            if (length <= 4 && lines.stride == length) return score_narrow_rows<4>(coef, model.n_scores, z);
            along(coef, model.n_scores, Identity{}, z);
        } else {
            const Index group = model.n_scores > 1 ? 16 : 8;  // streams that the memory can follow
            for (Index j = 0; j < n_lines; j += group)
                across(j, min(j + group, n_lines), coef, model.n_scores, Identity{}, z,
                       j + group < n_lines ? group * lines.stride : length - j * lines.stride);
        }
    }

    template <class F>
    void add(Lines<const double> r, Index n_scores, F f, double* table) const {
        if constexpr (by_rows)
            across(0, n_lines, r, n_scores, f, {table, length}, n_lines * lines.stride);
        else
            along(r, n_scores, f, {table, n_lines});
    }
};

// With several scores, vectors run across them, so that one index serves a whole vector.
template <class T, class I>
struct SparseTile {
    const T* values;
    const I *indices, *indptr;
    Index count;

    SparseTile(const Design& X, Index first, Index count)
        : values(static_cast<const T*>(X.values)),
          indices(static_cast<const I*>(X.indices)),
          indptr(static_cast<const I*>(X.indptr) + first),
          count(count) {}

    static Index height(const Design& X, Index n_scores) {
        return n_scores == 1 && static_cast<const I*>(X.indptr)[X.n_rows] < 2 * X.n_rows ? 256 : 32;
    }

    // Calls body(row, first score, vectors, scores in the last vector).
    template <class Body>
    SIMD_INLINE void for_vectors(Index n_scores, Body body) const {
        for (Index i = 0; i < count; ++i)
            in_runs<vector_registers == 16 ? 6 : 4>((n_scores + W - 1) / W, [&](Index v, auto run) {
                body(i, v * W, run, min<Index>(W, n_scores - (v + run.value - 1) * W));
            });
    }

    // A loop over each short row would mispredict its end, so all the products come first.
    static constexpr Index short_tile = 512;

    // Where most rows have an entry or none, each entry finds its row instead.
    void score_scant_rows(const double* coef, double* z) const {
        int32_t row_from[short_tile + 1];
        const Index first = indptr[0], n = indptr[count] - first;
        for (Index e = 0; e < n; ++e) row_from[e] = 0;
        for (int32_t i = 0; i < count; ++i) row_from[indptr[i] - first] = i;
        for (Index e = 0, row = 0; e < n; ++e) {
            row = max<Index>(row, row_from[e]);
            z[row] += values[first + e] * coef[indices[first + e]];
        }
    }

    void score_short_rows(const double* coef, double* z) const {
        double products[short_tile + 2 * W];
        const Index first = indptr[0], n = indptr[count] - first;
        for (Index e = 0; e < n; ++e) products[e] = values[first + e] * coef[indices[first + e]];
        store(products + n, V{}), store(products + n + W, V{});
        for (Index i = 0; i < count; i += W) {
            V sums[W] = {};
            for (Index l = 0; l < min<Index>(W, count - i); ++l) {
                const double* from = products + (indptr[i + l] - first);
                V left = double(indptr[i + l + 1] - indptr[i + l]) - lane_numbers<double>();
                do {
                    sums[l] += (left > 0 ? load(from) : V{}) + (left > W ? load(from + W) : V{});
                    from += 2 * W, left -= 2 * W;
                } while (left[0] > 0);
            }
            store(z + i, load(z + i) + sum_each(sums));
        }
    }

    // A table with many scores outgrows the caches, and its rows are read in no order.
    template <int n_vectors>
    SIMD_INLINE void fetch_ahead(const double* table, Index e, Index K) const {
        const Index at = indices[min<Index>(e + 24, indptr[count] - 1)] * K;
        for (int k = 0; k < n_vectors * W; k += 8) prefetch(table, at + k);
    }

    void score(const LinearModel& model, Lines<double> z) const {
        const Index K = model.n_scores;
        if (const Index n = indptr[count] - indptr[0]; K == 1 && n <= short_tile)
            return n < 2 * count ? score_scant_rows(model.coef, z[0]) : score_short_rows(model.coef, z[0]);
        if (K == 1) {
            for (Index i = 0; i < count; ++i)
                z[0][i] += sparse_dot(values + indptr[i], indices + indptr[i], indptr[i + 1] - indptr[i], model.coef);
            return;
        }
        for_vectors(K, [&](Index i, Index k0, auto run, Index tail) {
            constexpr int N = decltype(run)::value;
            V sums[N] = {};
            for (Index e = indptr[i]; e < indptr[i + 1]; ++e) {
                const double* coef = model.coef + indices[e] * K + k0;
                fetch_ahead<N>(model.coef + k0, e, K);
                for (int v = 0; v < N - 1; ++v) sums[v] += double(values[e]) * load(coef + v * W);
                sums[N - 1] += double(values[e]) * load_first(coef + (N - 1) * W, tail);
            }
            double scores[N * W];
            for (int v = 0; v < N; ++v) store(scores + v * W, sums[v]);
            for (Index k = 0; k < (N - 1) * W + tail; ++k) z[k0 + k][i] += scores[k];
        });
    }

    template <class F>
    void add(Lines<const double> r, Index K, F f, double* table) const {
        if (K == 1) {
            for (Index i = 0; i < count; ++i) {
                const double factor = r[0][i];
#pragma GCC unroll 4
                for (Index e = indptr[i], end = indptr[i + 1]; e < end; ++e)
                    table[indices[e]] += factor * f(double(values[e]));
            }
            return;
        }
        // The last vector spills zeros into the next feature's entries, or into the intercept's
        // and the padding after them: that is cheaper than a masked store.
        for_vectors(K, [&](Index i, Index k0, auto run, Index tail) {
            constexpr int N = decltype(run)::value;
            double row[N * W] = {};
            for (Index k = 0; k < (N - 1) * W + tail; ++k) row[k] = r[k0 + k][i];
            V factors[N];
            for (int v = 0; v < N; ++v) factors[v] = load(row + v * W);
            for (Index e = indptr[i], end = indptr[i + 1]; e < end; ++e) {
                double* to = table + indices[e] * K + k0;
                const double x = f(double(values[e]));
                fetch_ahead<N>(table + k0, e, K);
                for (int v = 0; v < N; ++v) store(to + v * W, load(to + v * W) + x * factors[v]);
            }
        });
    }
};

// Rows that are scores already, from a product that was better done elsewhere.
template <class T>
struct ScoreTile {
    const T* values;
    Index count;

    ScoreTile(const Design& X, Index first, Index count)
        : values(static_cast<const T*>(X.values) + first * X.n_features), count(count) {}

    static Index height(const Design& X, Index) { return X.n_features > 4 ? 16 : 256; }

    void score(const LinearModel& model, Lines<double> z) const {
        for (Index k = 0; k < model.n_scores; ++k)
            for (Index i = 0; i < count; ++i) z[k][i] = values[i * model.n_scores + k];
    }
};

// Calls body with a null pointer to the tile type that reads X.
template <bool centred, class T, class Body>
auto with_typed_tile(Storage storage, Body body) {
    if (storage == Storage::by_rows) return body((DenseTile<T, true, centred>*)nullptr);
    if (storage == Storage::by_columns) return body((DenseTile<T, false, centred>*)nullptr);
    if (storage == Storage::csr32) return body((SparseTile<T, int32_t>*)nullptr);
    return body((SparseTile<T, int64_t>*)nullptr);
}

template <bool centred, class Body>
auto with_tile_type(const Design& X, Body body) {
    return X.single ? with_typed_tile<centred, float>(X.storage, body)
                    : with_typed_tile<centred, double>(X.storage, body);
}

}  // namespace
}  // namespace simdlearn
