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

// `leverage` is how far a unit change of a guess moves its row's score, times the caution.
// A step is Newton's, with the largest curvature between the guess and the probability. That is
// safe, but beyond this leverage so timid that a second step pays.
constexpr double leverage_for_two_steps = 8;

SIMD_INLINE double exp(double x) { return __builtin_exp(x); }

// Improves a guess, or a vector of them, and returns the change times the strength.
template <class X>
SIMD_INLINE X step_sigmoid(X score, int32_t label, X strength, X leverage, int n_steps, X& guess, X& gap) {
    const double sign = label ? -1 : 1;
    const X half = 0.5 - X{}, first = sign * guess;
    X held = first;
    for (int step = 0; step < n_steps; ++step) {
        const X miss = 1 / (1 + exp(min(leverage * (held - first) - sign * score, 700 - X{})));
        const X nearest_half = max(min(miss, held), min(max(miss, held), half));
        const X curvature = nearest_half * (1 - nearest_half);
        if (step == 0) gap = strength * (miss - held) * (miss - held) / (2 * curvature + 1e-300);
        held += (miss - held) / (1 + leverage * curvature);
    }
    guess = sign * held;
    return sign * (held - first) * strength;
}

SIMD_INLINE void record_gap(const DualState& s, Index i, Index lane, V gap) {
    store(s.gaps + lane, load(s.gaps + lane) + gap);
    s.row_gaps[i] = (lane ? s.row_gaps[i] : 0) + sum(gap);
}

// These two replace a row's scores z with the changes of its guesses, times their strengths.
void step_sigmoids(const DualState& s, Index i, double square, double* z) {
    for (Index k = 0, at = i * s.width; k < s.width; k += W, at += W) {
        const V strength = load(s.strengths + at);
        const V leverage = strength * (square + load(s.bias_squares + k)) * s.caution;
        V guess = load(s.guesses + at), gap{};
        const int n_steps = 1 + (largest(leverage) > leverage_for_two_steps);
        store(z + k, step_sigmoid(load(z + k), s.labels[i], strength, leverage, n_steps, guess, gap));
        store(s.guesses + at, guess), record_gap(s, i, k, gap);
    }
}

void step_softmax(const DualState& s, Index i, double square, double* z) {
    const Index width = s.width;
    const double strength = s.strengths[i], leverage = strength * (square + *s.bias_squares) * s.caution;
    double *change = z + width, *give = change + width, *moved = give + width, *guess = s.guesses + i * width;
    for (Index k = s.n_classes; k < width; ++k) z[k] = -1e300;
    for (int step = 0; step <= (leverage > leverage_for_two_steps); ++step) {
        V top = load(z), total{}, net{}, slack{};
        for (Index k = W; k < width; k += W) top = max(top, load(z + k));
        const double highest = largest(top);
        for (Index k = 0; k < width; k += W) store(give + k, exp(load(z + k) - highest)), total += load(give + k);
        const double inverse = 1 / sum(total);
        for (Index k = 0; k < width; k += W) {
            const V own = lane_numbers<double>() == double(s.labels[i] - k) ? broadcast(1.0) : V{};
            const V p = load(give + k) * inverse, held = load(guess + k) + own;
            const V curvature = max(p, abs(held)), damping = 1 / (1 + leverage * curvature);
            if (step == 0) record_gap(s, i, k, strength * (p - held) * (p - held) / (2 * curvature + 1e-300));
            store(change + k, (p - held) * damping), net += load(change + k);
            store(give + k, curvature * damping), slack += load(give + k);
        }
        const double excess = sum(net) / sum(slack);  // a row's errors must add up to zero
        for (Index k = 0; k < width; k += W) {
            const V move = load(change + k) - excess * load(give + k);
            store(guess + k, load(guess + k) + move), store(z + k, load(z + k) - leverage * move);
            store(moved + k, step ? load(moved + k) + move : move);
        }
    }
    for (Index k = 0; k < width; k += W) store(z + k, load(moved + k) * strength);
}

template <class R>
void visit_one_lane(const DualState& s, const R& row, Index i, double* intercept) {
    const double score = *intercept + sparse_dot(row.values, row.indices, row.length, s.coef);
    const double leverage = s.strengths[i] * (row.square() + *s.bias_squares) * s.caution;
    const int n_steps = 1 + (leverage > leverage_for_two_steps);
    const double pull = step_sigmoid(score, s.labels[i], s.strengths[i], leverage, n_steps, s.guesses[i], s.row_gaps[i]);
    *s.gaps += s.row_gaps[i];
#pragma GCC unroll 4
    for (Index e = 0; e < row.length; ++e) s.coef[row.indices[e]] -= pull * row.values[e];
    *intercept -= pull * *s.bias_squares;
}

template <class R>
void visit_lanes(const DualState& s, const R row, const R next, Index i, double* intercept) {
    const Index width = s.width;
    double* z = s.scratch;
    in_runs<6>(width / W, [&](Index first, auto run) {
        constexpr int N = decltype(run)::value;
        const double* coef = s.coef + first * W;
        V sums[N], odd_sums[N] = {};
        auto add = [&](V* to, Index e) __attribute__((always_inline)) {
            for (int v = 0; v < N; ++v) to[v] += double(row.values[e]) * load(coef + row.indices[e] * width + v * W);
        };
        for (int v = 0; v < N; ++v) sums[v] = load(intercept + (first + v) * W);
        for (Index e = 1; e < row.length; e += 2) add(sums, e - 1), add(odd_sums, e);
        if (row.length % 2) add(sums, row.length - 1);
        for (int v = 0; v < N; ++v) store(z + (first + v) * W, sums[v] + odd_sums[v]);
    });
    (s.n_classes == 2 ? step_sigmoids : step_softmax)(s, i, row.square(), z);
    in_runs<6>(width / W, [&](Index first, auto run) {
        constexpr int N = decltype(run)::value;
        double* coef = s.coef + first * W;
        V pull[N];
        for (int v = 0; v < N; ++v) {
            const Index k = (first + v) * W;
            pull[v] = load(z + k);
            store(intercept + k, load(intercept + k) - pull[v] * load(s.bias_squares + k));
        }
        for (Index e = 0; e < max(row.length, next.length); ++e) {
            if (e < next.length)
                for (int k = 0; k < N * W; k += 8) prefetch(coef, next.indices[e] * width + k);
            if (e >= row.length) continue;
            double* to = coef + row.indices[e] * width;
            const double x = row.values[e];
            for (int v = 0; v < N; ++v) store(to + v * W, load(to + v * W) - x * pull[v]);
        }
    });
}

template <class T, class I>
void visit_rows(const Design& X, const DualState& s, const Index* rows, Index n_rows) {
    double* intercept = s.coef + X.n_features * s.width;
    for (Index r = 0; r < n_rows; ++r) {
        auto ahead = [&](Index by) { return rows[min(r + by, n_rows - 1)]; };
        prefetch(static_cast<const I*>(X.indptr), ahead(6));
        Row<T, I>(X, ahead(2)).fetch();
        prefetch(s.labels, ahead(2));
        for (Index k = 0; k < s.width; k += 8) prefetch(s.guesses, ahead(2) * s.width + k);
        prefetch(s.strengths, ahead(2) * (s.n_classes == 2 ? s.width : 1));
        const Row<T, I> row(X, rows[r]), next(X, ahead(1));
        s.width == 1 ? visit_one_lane(s, row, rows[r], intercept) : visit_lanes(s, row, next, rows[r], intercept);
    }
}

void visit(const Design& X, const DualState& s, const Index* rows, Index n_rows) {
    const bool wide = X.storage == Storage::csr64;
    (X.single ? (wide ? visit_rows<float, int64_t> : visit_rows<float, int32_t>)
              : (wide ? visit_rows<double, int64_t> : visit_rows<double, int32_t>))(X, s, rows, n_rows);
}

}  // namespace

SIMDLEARN_EXPORT(DualKernels, visit)

}  // namespace simdlearn
