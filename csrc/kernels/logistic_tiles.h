// The tiles of sparse rows and of ready scores, and the choice among all tiles.
#pragma once

#include "kernels/logistic_dense.h"

namespace simdlearn {
namespace {

// With several scores, vectors run across them, so that one index serves a whole vector.
template <class T, class I>
struct SparseTile {
    const T* values;
    const I *indices, *indptr;
    Index count, n_features;
    bool wide;  // whether even one score's table outgrows the cache, and can be fetched ahead

    static constexpr int wide_features = 200'000, entries_ahead = 64, cached_entries = 50'000;

    SparseTile(const Design& X, Index first, Index count)
        : values(static_cast<const T*>(X.values)),
          indices(static_cast<const I*>(X.indices)),
          indptr(static_cast<const I*>(X.indptr) + first),
          count(count),
          n_features(X.n_features),
          wide(X.n_features > wide_features && indptr[X.n_rows - first] - indptr[count] >= entries_ahead) {}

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

    // Calls visit(x, place) for each entry x of row i, where `place` is its column's offset in a
    // table of K scores. A table that outgrows the cache is fetched ahead.
    template <int n_vectors, class Visit>
    SIMD_INLINE void for_entries(Index i, const double* table, Index K, Visit visit) const {
        const T* x = values;
        const I* column = indices;
        Index e = indptr[i];
        const Index end = indptr[i + 1];
        if (n_features * K > cached_entries)
            for (const Index stop = min<Index>(end, indptr[count] - 24); e < stop; ++e) {
                for (int k = 0; k < n_vectors * W; k += 8) prefetch(table, column[e + 24] * K + k);
                visit(double(x[e]), column[e] * K);
            }
#pragma GCC unroll 2
        for (; e < end; ++e) visit(double(x[e]), column[e] * K);
    }

    void score(const LinearModel& model, Lines<double> z) const {
        const Index K = model.n_scores;
        if (const Index n = indptr[count] - indptr[0]; K == 1 && n <= short_tile)
            return n < 2 * count ? score_scant_rows(model.coef, z[0]) : score_short_rows(model.coef, z[0]);
        if (K == 1) {
            for (Index i = 0; i < count; ++i) {
                const Index e = indptr[i], n = indptr[i + 1] - e;
                z[0][i] += wide ? sparse_dot<entries_ahead>(values + e, indices + e, n, model.coef)
                                : sparse_dot(values + e, indices + e, n, model.coef);
            }
            return;
        }
        for_vectors(K, [&](Index i, Index k0, auto run, Index tail) {
            constexpr int N = decltype(run)::value;
            V sums[N] = {};
            const double* coef = model.coef + k0;
            for_entries<N>(i, coef, K, [&](double x, Index place) __attribute__((always_inline)) {
                for (int v = 0; v < N - 1; ++v) sums[v] += x * load(coef + place + v * W);
                sums[N - 1] += x * load_first(coef + place + (N - 1) * W, tail);
            });
            double scores[N * W];
            for (int v = 0; v < N; ++v) store(scores + v * W, sums[v]);
            for (Index k = 0; k < (N - 1) * W + tail; ++k) z[k0 + k][i] += scores[k];
        });
    }

    // Calls of_row(i)(x, to) for each entry x of row i, where `to` is its column's place in the table.
    template <int stride, class OfRow>
    SIMD_INLINE void scatter(double* table, OfRow of_row) const {
        auto run = [&](auto ahead) __attribute__((always_inline)) {
            for (Index i = 0; i < count; ++i) {
                const auto add = of_row(i);
#pragma GCC unroll 4
                for (Index e = indptr[i], end = indptr[i + 1]; e < end; ++e) {
                    if constexpr (ahead.value > 0) __builtin_prefetch(table + Index(indices[e + ahead.value]) * stride);
                    add(double(values[e]), table + Index(indices[e]) * stride);
                }
            }
        };
        wide ? run(Constant<entries_ahead>{}) : run(Constant<0>{});
    }

    // One score's three sums, which share a cache line for each column.
    void add_interleaved(const double* r, const double* h, double* table) const {
        using Pair = Vec<double, 2>;
        scatter<interleaved_sums>(table, [&](Index i) {
            return [factors = Pair{r[i], h[i]}, h = h[i]](double x, double* to) {
                Pair sums;
                __builtin_memcpy(&sums, to, sizeof sums);
                sums += factors * x;
                __builtin_memcpy(to, &sums, sizeof sums);
                to[2] += h * Square{}(x);
            };
        });
    }

    template <class F>
    void add(Lines<const double> r, Index K, F f, double* table) const {
        if (K == 1)
            return scatter<1>(table, [&](Index i) {
                return [f, factor = r[0][i]](double x, double* to) { *to += factor * f(x); };
            });
        // The last vector spills zeros into the next feature's entries, or into the intercept's
        // and the padding after them: that is cheaper than a masked store.
        for_vectors(K, [&](Index i, Index k0, auto run, Index tail) {
            constexpr int N = decltype(run)::value;
            double row[N * W] = {};
            for (Index k = 0; k < (N - 1) * W + tail; ++k) row[k] = r[k0 + k][i];
            V factors[N];
            for (int v = 0; v < N; ++v) factors[v] = load(row + v * W);
            double* sums = table + k0;
            for_entries<N>(i, sums, K, [&](double x, Index place) __attribute__((always_inline)) {
                double* to = sums + place;
                for (int v = 0; v < N; ++v) store(to + v * W, load(to + v * W) + f(x) * factors[v]);
            });
        });
    }
};

template <class Tile>
constexpr bool is_sparse = false;
template <class T, class I>
constexpr bool is_sparse<SparseTile<T, I>> = true;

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
