// The tiles of dense rows, in float64 or float32 arithmetic.
#pragma once

#include "kernels/logistic_lines.h"

namespace simdlearn {
namespace {

// Scores whose coefficients stay in cache while every row of a tile reads them.
constexpr Index cached_scores = 48;

SIMD_INLINE V sum_each(const Vec<float>* sums) {
    V halves[W];
    for (int l = 0; l < W; ++l) halves[l] = widen<0>(sums[l]) + widen<1>(sums[l]);
    return sum_each(halves);
}

// Dense data is read along its contiguous axis, so each storage order uses both kernels below: one
// reduces along the lines, and the other across them. A is the type of the arithmetic.
template <class T, bool by_rows, bool centred, class A = double>
struct DenseTile {
    using U = Vec<A>;
    static constexpr int L = lanes<A>;
    Lines<const T> lines;
    Index n_lines, length;
    const A* shift;
    Lines<const double> source{};  // if the lines are a copy: what to fetch for the next tile's

    DenseTile(const Design& X, Index first, Index count, const A* shift)
        : lines{static_cast<const T*>(X.values) + first * (by_rows ? X.stride : 1), X.stride},
          n_lines(by_rows ? count : X.n_features),
          length(by_rows ? X.n_features : count),
          shift(shift) {}
    DenseTile(const Design& X, Index first, Index count) : DenseTile(X, first, count, X.shift) {}

    static Index height(const Design& X, Index n_scores) {
        const Index row_bytes = X.n_features * Index(sizeof(T));
        // Rows should stay in the first cache; columns need long runs more than they need that.
        const Index rows = (by_rows ? 1 << 14 : 1 << 18) / row_bytes / 16 * 16;
        // Each tile reads the coefficients and the sums, which with many scores outweigh it.
        const Index least = n_scores > 24 ? 96 : n_scores > 1 ? 48 : 8;
        if (by_rows) return min<Index>(max(rows, least), 256);
        return n_scores > 4 ? 256 : min<Index>(max<Index>(rows, 256), max_tile_rows);
    }

    template <class S>
    SIMD_INLINE static U read(const S* from, Index count) {
        if constexpr (sizeof(A) == 4) return count == L ? load(from) : load_first(from, count);
        else return count == L ? load_wide(from) : load_wide_first(from, count);
    }

    SIMD_INLINE U shifted(Index line, Index at, Index count) const {
        const U x = read(lines[line] + at, count);
        if constexpr (!centred) return x;
        return by_rows ? x - read(shift + at, count) : x - shift[line];
    }

    // out[k][line] += sum over the line of f(x) by[k]
    template <class F>
    void along(Lines<const A> by, Index n_scores, F f, Lines<double> out) const {
        for (Index first = 0; first < n_lines; first += W) {
            const Index count = min<Index>(W, n_lines - first);
            in_runs<3>(n_scores, [&](Index k0, auto run) __attribute__((always_inline)) {
                constexpr int K = decltype(run)::value;
                U sums[K][W] = {};
                auto step = [&](Index at, Index n) __attribute__((always_inline)) {
                    U factors[K];
                    for (int k = 0; k < K; ++k) factors[k] = read(by[k0 + k] + at, n);
#pragma GCC unroll 8
                    for (int l = 0; l < W; ++l) {
                        const U x = f(shifted(first + min<Index>(l, count - 1), at, n));
                        for (int k = 0; k < K; ++k) sums[k][l] += x * factors[k];
                        // A prediction has no second product, during which to fetch the next tile.
                        if constexpr (by_rows && !centred) prefetch(lines[first], (l + W) * lines.stride + at);
                    }
                };
                Index at = 0;
                for (; at + L <= length; at += L) step(at, L);
                if (at < length) step(at, (length - at) % L);
#pragma GCC unroll 3
                for (int k = 0; k < K; ++k) add_to(out[k0 + k] + first, sum_each(sums[k]), count);
            });
        }
    }

    // out[k] += sum over lines [first, last) of by[k][line] f(x). Meanwhile the memory `ahead`
    // elements on is fetched, or the bus would idle while this runs from cache.
    template <class F>
    void across(Index first, Index last, Lines<const A> by, Index n_scores, F f,
                Lines<double> out, Index ahead) const {
        auto strip = [&](Index at, auto width, Index tail) __attribute__((always_inline)) {
            constexpr int N = decltype(width)::value;
            in_runs<5>(n_scores, [&](Index k0, auto run) __attribute__((always_inline)) {
                constexpr int K = decltype(run)::value;
                U sums[K][N] = {}, odd_sums[K][N] = {};
                auto step = [&](Index line, U (&sums)[K][N]) __attribute__((always_inline)) {
                    U x[N];
                    for (int v = 0; v < N; ++v) {
                        x[v] = f(shifted(line, at + v * L, v < N - 1 ? L : tail));
                        if (sizeof(A) == 4 && source.values) {
                            prefetch(source[line], at + v * L + k0 % 2 * 8);  // by turns, as it is twice the size
                        } else if (v * L * sizeof(T) % 64 == 0) {
                            prefetch(lines[line], at + v * L + ahead);
                        }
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
                        add_to(out[k0 + k] + at + v * L, sums[k][v], v < N - 1 ? L : tail);
            });
        };
        const Index n_vectors = (length + L - 1) / L;
        in_runs<vector_registers / 8>(n_vectors, [&](Index v, auto width) {
            const Index tail = length - (v + width.value - 1) * L;
            tail >= L ? strip(v * L, width, L) : strip(v * L, width, tail % L);
        });
    }

    SIMD_INLINE static void add_to(double* to, V v, Index count) {
        count == W ? store(to, load(to) + v) : store_first(to, load_first(to, count) + v, count);
    }
    SIMD_INLINE static void add_to(double* to, Vec<float> v, Index count) {
        add_to(to, widen<0>(v), min<Index>(count, W));
        if (count > W) add_to(to + W, widen<1>(v), count - W);
    }

    // Rows this short would leave most lanes empty. Given their length, the compiler deals them out.
    template <int n>
    void score_narrow_rows(Lines<const A> coef, Index n_scores, Lines<double> z) const {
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

    void score(const A* table, Index n_scores, Lines<double> z) const {
        const Lines<const A> coef{table, by_rows ? length : n_lines};
        if constexpr (by_rows) {
            if (length <= 4 && lines.stride == length) return score_narrow_rows<4>(coef, n_scores, z);
            for (Index k = 0; k < n_scores; k += cached_scores)
                along(coef.from(k), min(n_scores - k, cached_scores), Identity{}, z.from(k));
        } else {
            const Index group = n_scores > 1 ? 128 / sizeof(A) : 8;  // streams that the memory can follow
            for (Index j = 0; j < n_lines; j += group)
                across(j, min(j + group, n_lines), coef, n_scores, Identity{}, z,
                       j + group < n_lines ? group * lines.stride : length - j * lines.stride);
        }
    }
    void score(const LinearModel& model, Lines<double> z) const { score(model.coef, model.n_scores, z); }

    template <class F>
    void add(Lines<const A> r, Index n_scores, F f, double* table) const {
        if constexpr (by_rows)
            across(0, n_lines, r, n_scores, f, {table, length}, n_lines * lines.stride);
        else
            along(r, n_scores, f, {table, n_lines});
    }
};

struct RoughDesign : Design {
    Rough rough;
};

// A dense tile in float32 arithmetic. Rows of float64 are centred into a copy.
template <bool by_rows>
struct RoughTile {
    using Inner = DenseTile<float, by_rows, true, float>;
    Inner inner;
    const float* coef;
    float* factors;
    Index count;

    RoughTile(const RoughDesign& X, Index first, Index count)
        : inner(X, X.single ? first : 0, count, X.rough.shift), coef(X.rough.coef), factors(X.rough.room), count(count) {
        if (X.single) return;
        const DenseTile<double, by_rows, true> given(X, first, count);
        float* copy = factors + X.rough.n_scores * max_rough_rows;
        inner.lines = {copy, (given.length + Inner::L - 1) / Inner::L * Inner::L};
        if (first + 2 * count <= X.n_rows) inner.source = DenseTile<double, by_rows, true>(X, first + count, count).lines;
        for (Index line = 0; line < given.n_lines; ++line, copy += inner.lines.stride) {
            const double *__restrict from = given.lines[line], *__restrict shift = X.shift;
            for (Index at = 0; at < given.length; ++at) copy[at] = float(from[at] - shift[by_rows ? at : line]);
        }
    }

    static Index height(const Design& X, Index n_scores) { return min(Inner::height(X, n_scores), max_rough_rows); }

    void score(const LinearModel& model, Lines<double> z) const { inner.score(coef, model.n_scores, z); }

    template <class F>
    void add(Lines<const double> r, Index n_scores, F f, double* table) const {
        for (Index k = 0; k < n_scores; ++k) {
            float* __restrict to = factors + k * r.stride;
            // Subnormal numbers are slow.
            for (Index i = 0; i < count; ++i) to[i] = __builtin_fabsf(float(r[k][i])) > 1e-25f ? float(r[k][i]) : 0;
        }
        inner.add({factors, r.stride}, n_scores, f, table);
    }
};

}  // namespace
}  // namespace simdlearn
