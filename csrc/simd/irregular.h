// Loads and stores that the data directs: fetching scattered values, and packing chosen lanes.
#pragma once

#include "simd/vector.h"

namespace simdlearn {
namespace {

// Hides a value from the vectoriser, which would spend more on packing lanes than it saves.
SIMD_INLINE void keep_scalar(double& value) {
#if defined(__SSE2__)
    asm("" : "+x"(value));
#endif
}

// The sum of values[e] * dense[indices[e]], in four chains to hide a multiply-add's latency.
// If `ahead` is positive, so many more indices must follow, and what they point to is fetched.
template <int ahead = 0, class T, class I>
SIMD_INLINE double sparse_dot(const T* values, const I* indices, Index n, const double* dense) {
    double sums[4] = {};
    Index e = 0;
    auto add = [&](double& to, Index at) __attribute__((always_inline)) {
        if constexpr (ahead > 0) __builtin_prefetch(dense + indices[at + ahead]);
        to += values[at] * dense[indices[at]];
        keep_scalar(to);
    };
    for (; e + 4 <= n; e += 4)
        for (int c = 0; c < 4; ++c) add(sums[c], e + c);
    for (; e < n; ++e) add(sums[0], e);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Four floats from each call of quad(0), quad(1), ...
template <class Quad>
SIMD_INLINE Vec<float> join_quads(Quad quad) {
#if defined(__AVX2__)
    auto pair = [&](int k) { return _mm256_insertf128_ps(_mm256_castps128_ps256(quad(k)), quad(k + 1), 1); };
#endif
#if defined(__AVX512F__)
    return _mm512_insertf32x8(_mm512_castps256_ps512(pair(0)), pair(2), 1);
#elif defined(__AVX2__)
    return pair(0);
#else
    return quad(0);
#endif
}

// In each group of four lanes: a[odd], a[odd + 2], b[odd], b[odd + 2].
template <int odd>
SIMD_INLINE Vec<float> alternate_lanes(Vec<float> a, Vec<float> b) {
#if defined(__AVX512F__)
    return _mm512_shuffle_ps(a, b, odd ? 0xdd : 0x88);
#elif defined(__AVX2__)
    return _mm256_shuffle_ps(a, b, odd ? 0xdd : 0x88);
#else
    return Vec<float>{a[odd], a[odd + 2], b[odd], b[odd + 2]};
#endif
}

// The sums of four vectors, in half the steps that they would take one by one.
SIMD_INLINE Vec<float, 4> sums(Vec<float> a, Vec<float> b, Vec<float> c, Vec<float> d) {
    auto merge = [](Vec<float> x, Vec<float> y) { return alternate_lanes<0>(x, y) + alternate_lanes<1>(x, y); };
    const Vec<float> v = merge(merge(a, b), merge(c, d));
#if defined(__AVX512F__)
    const __m256 half = _mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1);
#elif defined(__AVX2__)
    const __m256 half = v;
#endif
#if defined(__AVX2__)
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
#else
    return v;
#endif
}

// Floats from one point to the next. Three coordinates are padded, so that one load reads a point.
template <int dims>
constexpr int point_stride = dims == 2 ? 2 : 4;

// Lane l of out[d] gets coordinate d of point number index[l]. One load a point and a few shuffles
// beat the hardware's gather.
template <int dims>
SIMD_INLINE void fetch_points(const float* points, const int32_t* index, Vec<float> (&out)[dims]) {
    auto point = [&](int lane) {  // loads are the limit, so each reads two indices
        uint64_t pair;
        __builtin_memcpy(&pair, index + (lane & ~1), sizeof pair);
        return points + size_t(uint32_t(pair >> 32 * (lane & 1))) * point_stride<dims>;
    };
    if constexpr (dims == 2) {
        auto two_of_four = [&](int first) {
            return join_quads([&](int k) {
                double a, b;
                __builtin_memcpy(&a, point(4 * k + first), 8);
                __builtin_memcpy(&b, point(4 * k + first + 1), 8);
                return bit_cast<Vec<float, 4>>(Vec<double, 2>{a, b});
            });
        };
        const Vec<float> low = two_of_four(0), high = two_of_four(2);
        out[0] = alternate_lanes<0>(low, high);
        out[1] = alternate_lanes<1>(low, high);
    } else {
        auto one_of_four = [&](int which) {
            return join_quads([&](int k) {
                Vec<float, 4> quad;
                __builtin_memcpy(&quad, point(4 * k + which), sizeof quad);
                return quad;
            });
        };
        const Vec<float> a = one_of_four(0), b = one_of_four(1), c = one_of_four(2), d = one_of_four(3);
        const Vec<float> xz_low = alternate_lanes<0>(a, b), xz_high = alternate_lanes<0>(c, d);
        out[0] = alternate_lanes<0>(xz_low, xz_high);
        out[1] = alternate_lanes<0>(alternate_lanes<1>(a, b), alternate_lanes<1>(c, d));
        out[2] = alternate_lanes<1>(xz_low, xz_high);
    }
}

// Bit l says whether v[l] < limit.
SIMD_INLINE unsigned lanes_below(Vec<float> v, float limit) {
#if defined(__AVX512F__)
    return _mm512_cmp_ps_mask(v, broadcast(limit), _CMP_LT_OQ);
#elif defined(__AVX2__)
    return _mm256_movemask_ps(bit_cast<__m256>(v < limit));
#elif defined(__SSE2__)
    return _mm_movemask_ps(bit_cast<__m128>(v < limit));
#else
    return sum((v < limit) & Bits<float>{1, 2, 4, 8});
#endif
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// For each mask of eight bits, the numbers of its set bits, a byte each.
struct SetBitNumbers {
    uint64_t bytes[256] = {};
    constexpr SetBitNumbers() {
        for (int mask = 0; mask < 256; ++mask)
            for (int bit = 7; bit >= 0; --bit)
                if (mask >> bit & 1) bytes[mask] = bytes[mask] << 8 | bit;
    }
};
constexpr SetBitNumbers set_bit_numbers;
#endif

// Stores the lanes whose bits are set, side by side. May write a whole vector.
template <class T>
SIMD_INLINE void store_chosen(T* to, Vec<T> v, unsigned chosen) {
    static_assert(sizeof(T) == 4);
#if defined(__AVX512F__)
    store(to, bit_cast<Vec<T>>(_mm512_maskz_compress_ps(__mmask16(chosen), bit_cast<__m512>(v))));
#elif defined(__AVX2__)
    const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(set_bit_numbers.bytes[chosen]));
    store(to, bit_cast<Vec<T>>(_mm256_permutevar8x32_ps(bit_cast<__m256>(v), order)));
#else
    for (int l = 0; l < lanes<T>; ++l) {
        *to = v[l];
        to += chosen >> l & 1;
    }
#endif
}

}  // namespace
}  // namespace simdlearn
