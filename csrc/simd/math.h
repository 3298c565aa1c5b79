// exp and log on vectors of float or double, to a few units in the last place.
#pragma once

#include "simd/vector.h"

namespace simdlearn {
namespace {

template <class T>
struct Format;

// ln 2 is split so that its high part times any exponent is exact.
template <>
struct Format<float> {
    static constexpr int mantissa_bits = 23, bias = 127, exp_terms = 8, log_terms = 5;
    static constexpr float ln2_high = 0.693359375f, ln2_low = -2.12194440e-4f, exp_floor = -87.0f;
};
template <>
struct Format<double> {
    static constexpr int mantissa_bits = 52, bias = 1023, exp_terms = 14, log_terms = 11;
    static constexpr double ln2_high = 0.693147180369123816490, ln2_low = 1.90821492927058770002e-10,
                            exp_floor = -708.0;
};

// Adding this rounds to a whole number, and leaves that number in the low bits.
template <class T>
constexpr T rounder = T(3ull << (Format<T>::mantissa_bits - 1));

constexpr double factorial(int k) { return k < 2 ? 1 : k * factorial(k - 1); }

// 1/k! + r^2/(k+2)! + r^4/(k+4)! + ...
template <class T, int k>
SIMD_INLINE Vec<T> alternate_exp_terms(Vec<T> r2) {
    constexpr T coefficient = T(1 / factorial(k));
    if constexpr (k + 2 >= Format<T>::exp_terms) return broadcast(coefficient);
    else return coefficient + r2 * alternate_exp_terms<T, k + 2>(r2);
}

// e^x = 2^n e^r with |r| <= ln(2)/2. Gives 0 where the result is subnormal; it must not overflow.
template <class V>
SIMD_INLINE V exp(V x) {
    using T = decltype(+x[0]);
    using F = Format<T>;
    const V clamped = max(broadcast(F::exp_floor), x);
    const V shifted = clamped * T(1.4426950408889634) + rounder<T>;
    const V n = shifted - rounder<T>;
    const V r = clamped - n * F::ln2_high - n * F::ln2_low, r2 = r * r;
    // Odd and even terms form two chains, which halves the latency.
    const V series =
        T(1) + (r + r2 * (alternate_exp_terms<T, 2>(r2) + r * alternate_exp_terms<T, 3>(r2)));
    const Bits<T> exponent = (bit_cast<Bits<T>>(shifted) + F::bias) & (2 * F::bias + 1);
    return x < F::exp_floor ? V{} : series * bit_cast<V>(exponent << F::mantissa_bits);
}

// log(x) = n ln 2 + 2 atanh((m - 1) / (m + 1)), where x = 2^n m and m is near 1. For normal x > 0.
template <class V>
SIMD_INLINE V log(V x) {
    using T = decltype(+x[0]);
    using F = Format<T>;
    const Bits<T> bits = bit_cast<Bits<T>>(x);
    const Bits<T> above = bits - bit_cast<Bits<T>>(broadcast(T(0.7071067811865476)));
    const V m = bit_cast<V>(bits - (above & -(1ll << F::mantissa_bits)));
    const V n = bit_cast<V>((above >> F::mantissa_bits) + bit_cast<Bits<T>>(broadcast(rounder<T>))) -
                rounder<T>;
    const V s = (m - T(1)) / (m + T(1)), s2 = s * s;
    V series = broadcast(T(2.0 / (2 * F::log_terms - 1)));
    for (int k = F::log_terms - 2; k >= 0; --k) series = series * s2 + T(2.0 / (2 * k + 1));
    return n * F::ln2_high + (s * series + n * F::ln2_low);
}

// log(1 + x) for x >= 0. The second term restores what rounding 1 + x lost.
template <class V>
SIMD_INLINE V log1p(V x) {
    const V rounded = 1 + x;
    return log(rounded) + (x - (rounded - 1)) / rounded;
}

}  // namespace
}  // namespace simdlearn
