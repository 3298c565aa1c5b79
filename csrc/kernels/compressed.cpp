#include "kernels/compressed.h"

#include "simd/irregular.h"

namespace simdlearn {
namespace {

constexpr Index W = lanes<double>;

// Calls visit(line, values, indices, first, end) for the window's part of each line.
template <class V, class I, class Visit>
SIMD_INLINE void for_each_typed_line(const Compressed& A, Window window, Visit visit) {
    const I *indices = (const I*)A.indices, *starts = (const I*)A.starts;
    auto lower_bound = [&](Index first, Index n, Index index) {
        for (; n > 1; n -= n / 2) first += indices[first + n / 2 - 1] < index ? n / 2 : 0;
        return first + (n == 1 && indices[first] < index);
    };
    for (Index line = window.line; line < window.end_line; ++line) {
        Index first = starts[line], end = starts[line + 1];
        if (first < end && indices[first] < window.index) first = lower_bound(first, end - first, window.index);
        if (first < end && indices[end - 1] >= window.end_index)
            end = lower_bound(first, end - first, window.end_index);
        visit(line, (const V*)A.values, indices, first, end);
    }
}

template <class Visit>
SIMD_INLINE void for_each_line(const Compressed& A, Window window, Visit visit) {
    if (A.single && A.wide) for_each_typed_line<float, int64_t>(A, window, visit);
    else if (A.single) for_each_typed_line<float, int32_t>(A, window, visit);
    else if (A.wide) for_each_typed_line<double, int64_t>(A, window, visit);
    else for_each_typed_line<double, int32_t>(A, window, visit);
}

// `vectors` vectors of a row of B or out, of which the last has `last` columns unless `whole`.
template <int vectors, bool whole>
struct Span {
    static constexpr int n = vectors;
    Index column, last;

    SIMD_INLINE Vec<double> read(const double* row, int v) const {
        const double* from = row + column + v * W;
        return whole || v < n - 1 ? load(from) : load_first(from, last);
    }
    SIMD_INLINE void write(double* row, int v, Vec<double> value) const {
        double* to = row + column + v * W;
        whole || v < n - 1 ? store(to, value) : store_first(to, value, last);
    }
};

// Covers k columns with spans, so that one load of an index serves several vectors.
template <class Visit>
SIMD_INLINE void for_each_span(Index k, Visit visit) {
    Index column = 0;
    for (; column + 4 * W <= k; column += 4 * W) visit(Span<4, true>{column, W});
    const Index rest = k - column, last = rest - (rest - 1) / W * W;
    if (rest == W) visit(Span<1, true>{column, W});
    else if (rest == 2 * W) visit(Span<2, true>{column, W});
    else if (rest > 3 * W) visit(Span<4, false>{column, last});
    else if (rest > 2 * W) visit(Span<3, false>{column, last});
    else if (rest > W) visit(Span<2, false>{column, last});
    else if (rest > 0) visit(Span<1, false>{column, last});
}

void gather(const Compressed& A, Window window, const double* B, Index k, double* out) {
    if (k == 1)
        return for_each_line(A, window, [=](Index line, auto values, auto indices, Index p, Index end) {
            out[line] += sparse_dot(values + p, indices + p, end - p, B);
        });
    for_each_span(k, [&](auto span) {
        constexpr int n = span.n, chains = n == 1 ? 4 : 2;  // to hide a multiply-add's latency
        for_each_line(A, window, [=](Index line, auto values, auto indices, Index p, Index end) {
            Vec<double> sums[chains][n] = {};
            auto add = [&](Vec<double>* to, Index q) __attribute__((always_inline)) {
                for (int v = 0; v < n; ++v) to[v] += double(values[q]) * span.read(B + indices[q] * k, v);
            };
            for (; p + chains <= end; p += chains)
                for (int c = 0; c < chains; ++c) add(sums[c], p + c);
            for (; p < end; ++p) add(sums[0], p);
            for (int v = 0; v < n; ++v) {
                for (int c = 1; c < chains; ++c) sums[0][v] += sums[c][v];
                span.write(out + line * k, v, sums[0][v] + span.read(out + line * k, v));
            }
        });
    });
}

void start(Index first, Index end, const double* factors, const double* row, Index k, double* out) {
    if (!row) return void(__builtin_memset(out + first * k, 0, (end - first) * k * sizeof(double)));
    for (Index i = first; i < end; ++i) {
        const double factor = factors ? factors[i] : 1;
        for (Index j = 0; j < k; ++j) out[i * k + j] = factor * row[j];
    }
}

// Adds value * b to n entries, in vectors of falling widths: masked stores that overlap would
// stall the loads that follow them.
template <int n>
SIMD_INLINE void add_scaled(double* to, double value, const double* b) {
    if constexpr (n == 1) {
        *to += value * *b;
    } else if constexpr (n > 1) {
        constexpr int width = n >= W ? W : n >= 4 ? 4 : 2;
        Vec<double, width> total, factors;
        __builtin_memcpy(&total, to, sizeof total), __builtin_memcpy(&factors, b, sizeof factors);
        total += value * factors;
        __builtin_memcpy(to, &total, sizeof total);
        add_scaled<n - width>(to + width, value, b + width);
    }
}

template <int n>
void scatter_few(const Compressed& A, Window window, const double* B, Index k, double* out) {
    if constexpr (n > 1)
        if (k < n) return scatter_few<n - 1>(A, window, B, k, out);
    for_each_line(A, window, [=](Index line, auto values, auto indices, Index p, Index end) {
        double b[n];
        for (int j = 0; j < n; ++j) b[j] = B[line * n + j];
        for (; p < end; ++p) add_scaled<n>(out + Index(indices[p]) * n, values[p], b);
    });
}

void scatter(const Compressed& A, Window window, const double* B, Index k, double* out) {
    if (k > 0 && k < 2 * W && k != W) return scatter_few<2 * W - 1>(A, window, B, k, out);
    for_each_span(k, [&](auto span) {
        for_each_line(A, window, [=](Index line, auto values, auto indices, Index p, Index end) {
            Vec<double> b[span.n];
            for (int v = 0; v < span.n; ++v) b[v] = span.read(B + line * k, v);
            for (; p < end; ++p) {
                double *to = out + indices[p] * k, value = values[p];
                for (int v = 0; v < span.n; ++v) span.write(to, v, span.read(to, v) + value * b[v]);
            }
        });
    });
}

void outer(const Compressed& A, Window window, const double* weights, Index k, double* out) {
    for_each_line(A, window, [=](Index line, auto values, auto indices, Index p, Index end) {
        const Index first = ((decltype(indices))A.starts)[line];
        for (; p < end; ++p) {
            const double weighted = values[p] * (weights ? weights[line] : 1.0);
            double* to = out + indices[p] * k;
            for (Index q = first; q <= p; ++q) to[indices[q]] += weighted * values[q];
        }
    });
}

void moments(const Compressed& A, Window window, bool by_line, const double* shift, const double* scale,
             const double* weights, double* out) {
    for_each_line(A, window, [=](Index line, auto values, auto indices, Index p, Index end) {
        for (; p < end; ++p) {
            const Index column = by_line ? line : indices[p];
            const double weight = weights ? weights[by_line ? indices[p] : line] : 1.0;
            const double z = (values[p] - shift[column]) * scale[column];
            double* to = out + 4 * column;
            to[0] += weight, to[1] += weight * z, to[2] += weight * z * z;
            to[3] = max(to[3], weight != 0 ? __builtin_fabs(z) : 0.0);
        }
    });
}

}  // namespace

SIMDLEARN_EXPORT(CompressedKernels, gather, start, scatter, outer, moments)

}  // namespace simdlearn
