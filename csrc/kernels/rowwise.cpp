#include "kernels/rowwise.h"

#include "simd/vector.h"

namespace simdlearn {
namespace {

constexpr Index L = lanes<float>;
using Wide = Vec<double>;

// Folds the row's vectors, the last filled up with zeros, into one.
template <class Step>
SIMD_INLINE Wide reduce(const double* row, Index n, Step step) {
    Wide total{};
    Index f = 0;
    for (; f + lanes<double> <= n; f += lanes<double>) total = step(total, load(row + f));
    return step(total, load_first(row + f, n - f));
}

double top(const double* row, Index n) {
    return largest(reduce(row, n, [](Wide high, Wide v) { return max(abs(v), high); }));
}

void normalise(double* row, Index n, bool less_mean) {
    // A constant row must come out exactly empty.
    for (Index f = n - 1; less_mean && f >= 0; --f) row[f] = row[f] / 2 - row[0] / 2;
    const double high = top(row, n);
    row[n] = high == 0;
    if (high == 0) return;
    for (Index f = 0; f < n; ++f) row[f] /= high;
    const double mean = less_mean ? sum(reduce(row, n, [](Wide s, Wide v) { return s + v; })) / n : 0;
    for (Index f = 0; less_mean && f < n; ++f) row[f] -= mean;
    const double length = __builtin_sqrt(sum(reduce(row, n, [](Wide s, Wide v) { return s + v * v; })));
    for (Index f = 0; f < n; ++f) row[f] /= length;
}

double coordinates(const Coordinates& settings, const float* narrow_values, const double* values,
                   double* __restrict out, float* narrow_out) {
    const auto [n_values, angular, less_mean, centre, factor, second_factor, limit] = settings;
    const Index n = n_values + angular;
    for (Index f = 0; f < n_values; ++f) out[f] = values ? values[f] : narrow_values[f];
    const double nan_or_zero = sum(reduce(out, n_values, [](Wide s, Wide v) { return s + v * 0; }));
    if (angular) normalise(out, n_values, less_mean);
    for (Index f = 0; f < n; ++f) out[f] -= centre[f];
    const double magnitude = top(out, n);
    for (Index f = 0; f < n; ++f) out[f] = min(max(out[f] * factor * second_factor, -limit), limit);
    for (Index f = 0; narrow_out && f < n; ++f) narrow_out[f] = float(out[f]);
    return magnitude + nan_or_zero;
}

float between_codes(const float* a, const float* b, Index n_words) {
    const Index tail = n_words - code_tail;
    int32_t dot = 0;
    for (Index f = 0; f < 4 * tail; ++f) dot += ((const signed char*)a)[f] * ((const signed char*)b)[f];
    return max(a[tail + 2] + b[tail + 2] - a[tail + 1] * b[tail + 1] * dot, 0.f);
}

// Several rows at a time, to wait for their memory together.
template <class T>
void to_rows(Norm norm, const T* query, const T* rows, const int32_t* labels, Index n, Index n_features,
             T* out) {
    if constexpr (sizeof(T) == 4)
        if (norm == Norm::coded) {
            for (Index r = 0; r < n; ++r) out[r] = between_codes(query, rows + labels[r] * n_features, n_features);
            return;
        }
    constexpr int together = 8;
    for (Index first = 0; first < n; first += together) {
        const T* row[together];
        for (int r = 0; r < together; ++r) row[r] = rows + labels[min(first + r, n - 1)] * n_features;
        Vec<T> total[together] = {};
        auto add = [&](auto read) {
#pragma GCC unroll 8
            for (int r = 0; r < together; ++r) {
                const Vec<T> gap = read(row[r]) - read(query);
                total[r] += norm == Norm::squared ? gap * gap : abs(gap);
            }
        };
        Index f = 0;
        for (; f + lanes<T> <= n_features; f += lanes<T>) add([&](const T* from) { return load(from + f); });
        add([&](const T* from) { return load_first(from + f, n_features - f); });
        for (int r = 0; r < together; ++r) out[min(first + r, n - 1)] = sum(total[r]);
    }
}

// The bytes that share a 16-bit sum are at most sqrt(2^15) long, so by Cauchy and Schwarz the sum
// fits. They are then scaled to the row's own length, which makes a code 0 from itself.
void encode(const float* row, Index n_features, float* code) {
    constexpr float longest_half = 179, largest_byte = 79;  // 2 * (128 + 79) * 79 < 2^15
    const Index n_words = (n_features + 3) / 4;
    auto values = [&](Index f) { return load_first(row + f, min(L, n_features - f)); };
    const auto is_low = (lane_numbers<int32_t>() & 2) == 0;
    const Vec<float> zero{};
    auto halves = [&](Vec<float> v) { return Vec<float, 2>{sum(is_low ? v : zero), sum(is_low ? zero : v)}; };
    Vec<float> squares{}, top{};
    for (Index f = 0; f < n_features; f += L) squares += values(f) * values(f), top = max(abs(values(f)), top);
    const float unit = max(__builtin_sqrtf(largest(halves(squares))) / longest_half, largest(top) / largest_byte);
    for (float factor = unit > 0x1p-100f ? 1 / unit : 0;; factor *= 0.97f) {
        Vec<float> sums{}, lengths{};
        for (Index f = 0; f < n_features; f += L) {
            const Vec<float> whole = values(f) * factor + 0x1.8p23f - 0x1.8p23f;
            const auto bytes = __builtin_convertvector(__builtin_convertvector(whole, Vec<int32_t>), Vec<int8_t, L>);
            if (f + L <= n_features) __builtin_memcpy(code + f / 4, &bytes, L);
            else __builtin_memcpy(code + f / 4, &bytes, 4 * n_words - f);
            sums += whole, lengths += whole * whole;
        }
        if (largest(halves(lengths)) >= 0x1p15f) continue;
        auto start = [&](int half) { return uint32_t(uint16_t(-128 * int32_t(halves(sums)[half]))); };
        const CodeTail tail{start(0) | start(1) << 16, __builtin_sqrtf(2 * sum(squares) / max(sum(lengths), 1.f)),
                            sum(squares)};
        return void(__builtin_memcpy(code + n_words, &tail, sizeof tail));
    }
}

void add_row(float weight, const float* __restrict row, Index n_features, float* sums) {
    for (Index f = 0; f < n_features; ++f) sums[f] += weight * row[f];
}

}  // namespace

SIMDLEARN_EXPORT(RowKernels, coordinates, encode, add_row, to_rows<float>, to_rows<double>)

}  // namespace simdlearn
