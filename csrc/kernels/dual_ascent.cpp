#include "kernels/dual_ascent.h"

#include "kernels/logistic_tiles.h"
#include "simd/math.h"

namespace simdlearn {
namespace {

template <class T, class I>
struct Row {
    const T* values;
    const I* indices;
    Index length;

    Row(const Design& X, Index i) {
        const I* indptr = static_cast<const I*>(X.indptr);
        values = static_cast<const T*>(X.values) + indptr[i];
        indices = static_cast<const I*>(X.indices) + indptr[i];
        length = indptr[i + 1] - indptr[i];
    }

    // Rows come in random order, which the hardware cannot foresee.
    void fetch() const {
        for (Index e = 0; e < min<Index>(length, 256); e += 8) prefetch(values, e), prefetch(indices, e);
    }

    double square() const {
        V total{};
        Index e = 0;
        for (; e + W <= length; e += W) total += load_wide(values + e) * load_wide(values + e);
        const V rest = load_wide_first(values + e, length - e);
        return sum(total + rest * rest);
    }
};

// Both steps are Newton's, with the largest curvature between the guess and the probability, so
// that they cannot overshoot. `reach` is how far a unit change of the guess moves the row's score.
template <class R>
double visit_sigmoid(const DualState& s, const R& row, Index i, double reach, double* intercept) {
    double sums[4] = {*intercept};
    Index e = 0;
    for (; e + 4 <= row.length; e += 4)
        for (int u = 0; u < 4; ++u) sums[u] += row.values[e + u] * s.coef[row.indices[e + u]];
    for (; e < row.length; ++e) sums[0] += row.values[e] * s.coef[row.indices[e]];
    const double sign = s.labels[i] ? -1 : 1, against = sign * ((sums[0] + sums[1]) + (sums[2] + sums[3]));
    const double miss = 1 / (1 + __builtin_exp(-against)), guess = sign * s.guesses[i];
    const double nearest_half = max(min(miss, guess), min(max(miss, guess), 0.5));
    const double curvature = nearest_half * (1 - nearest_half);
    const double change = sign * (miss - guess) / (1 + reach * curvature), pull = change * s.strengths[i];
    s.guesses[i] += change;
#pragma GCC unroll 4
    for (e = 0; e < row.length; ++e) s.coef[row.indices[e]] -= pull * row.values[e];
    *intercept -= pull * s.bias_square;
    return (miss - guess) * (miss - guess) / (2 * curvature + 1e-300);
}

template <class R>
double visit_softmax(const DualState& s, const R& row, const R& next, Index i, double reach,
                     double* intercept) {
    const Index width = s.width;
    double *z = s.scratch, *change = z + width, *give = change + width, *guess = s.guesses + i * width;
    in_runs<6>(width / W, [&](Index first, auto run) {
        constexpr int N = decltype(run)::value;
        V sums[N];
        for (int v = 0; v < N; ++v) sums[v] = load(intercept + (first + v) * W);
        for (Index e = 0; e < row.length; ++e)
            for (int v = 0; v < N; ++v)
                sums[v] += double(row.values[e]) * load(s.coef + row.indices[e] * width + (first + v) * W);
        for (int v = 0; v < N; ++v) store(z + (first + v) * W, sums[v]);
    });
    for (Index k = s.n_scores; k < width; ++k) z[k] = -1e300;
    V top = load(z), total{}, gap{}, net{}, slack{};
    for (Index k = W; k < width; k += W) top = max(top, load(z + k));
    const double highest = largest(top);
    for (Index k = 0; k < width; k += W) store(z + k, exp(load(z + k) - highest)), total += load(z + k);
    const double inverse = 1 / sum(total);
    for (Index k = 0; k < width; k += W) {
        const V own = lane_numbers<double>() == double(s.labels[i] - k) ? broadcast(1.0) : V{};
        const V p = load(z + k) * inverse, held = load(guess + k) + own;
        const V curvature = max(p, abs(held)), damping = 1 / (1 + reach * curvature);
        gap += (p - held) * (p - held) / (2 * curvature + 1e-300);
        store(change + k, (p - held) * damping), net += load(change + k);
        store(give + k, curvature * damping), slack += load(give + k);
    }
    const double excess = sum(net) / sum(slack);  // a row's errors must add up to zero
    in_runs<6>(width / W, [&](Index first, auto run) {
        constexpr int N = decltype(run)::value;
        V pull[N];
        for (int v = 0; v < N; ++v) {
            const Index k = (first + v) * W;
            const V step = load(change + k) - excess * load(give + k);
            store(guess + k, load(guess + k) + step);
            pull[v] = step * s.strengths[i];
            store(intercept + k, load(intercept + k) - pull[v] * s.bias_square);
        }
        for (Index e = 0; e < max(row.length, next.length); ++e) {
            if (e < next.length)
                for (int k = 0; k < N * W; k += 8) prefetch(s.coef, next.indices[e] * width + first * W + k);
            if (e >= row.length) continue;
            double* to = s.coef + row.indices[e] * width + first * W;
            const double x = row.values[e];
            for (int v = 0; v < N; ++v) store(to + v * W, load(to + v * W) - x * pull[v]);
        }
    });
    return sum(gap);
}

template <class T, class I>
double visit_rows(const Design& X, const DualState& s, const Index* rows, Index n_rows) {
    double *intercept = s.coef + X.n_features * s.width, gap = 0;
    for (Index r = 0; r < n_rows; ++r) {
        auto ahead = [&](Index by) { return rows[min(r + by, n_rows - 1)]; };
        Row<T, I>(X, ahead(2)).fetch();
        prefetch(s.guesses, ahead(2) * s.width);
        const Index i = rows[r];
        const Row<T, I> row(X, i), next(X, ahead(1));
        const double reach = s.strengths[i] * (row.square() + s.bias_square);
        gap += s.strengths[i] * (s.n_scores == 1 ? visit_sigmoid(s, row, i, reach, intercept)
                                                 : visit_softmax(s, row, next, i, reach, intercept));
    }
    return gap;
}

double visit(const Design& X, const DualState& s, const Index* rows, Index n_rows) {
    const bool wide = X.storage == Storage::csr64;
    return (X.single ? (wide ? visit_rows<float, int64_t> : visit_rows<float, int32_t>)
                     : (wide ? visit_rows<double, int64_t> : visit_rows<double, int32_t>))(X, s, rows, n_rows);
}

}  // namespace

SIMDLEARN_EXPORT(DualKernels, visit)

}  // namespace simdlearn
