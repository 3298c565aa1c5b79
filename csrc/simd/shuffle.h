// Moving values between lanes and widths.
#pragma once

#include "simd/vector.h"

namespace simdlearn {
namespace {

// The inverse of widen.
SIMD_INLINE Vec<float> narrow(Vec<double> low, Vec<double> high) {
#if defined(__AVX512F__)
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
#elif defined(__AVX2__)
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#elif defined(__SSE2__)
    return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
#else
    return Vec<float>{float(low[0]), float(low[1]), float(high[0]), float(high[1])};
#endif
}

// Transposes the square matrix whose rows are v[0], ..., v[lanes<double> - 1].
SIMD_INLINE void transpose(Vec<double>* v) {
#if defined(__AVX512F__)
    Vec<double> pairs[8], quads[8];
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm512_unpacklo_pd(v[i], v[i + 1]);
        pairs[i + 1] = _mm512_unpackhi_pd(v[i], v[i + 1]);
    }
    for (int half = 0; half < 8; half += 4)
        for (int i = half; i < half + 2; ++i) {
            quads[i] = _mm512_shuffle_f64x2(pairs[i], pairs[i + 2], 0x88);
            quads[i + 2] = _mm512_shuffle_f64x2(pairs[i], pairs[i + 2], 0xdd);
        }
    for (int i = 0; i < 4; ++i) {
        v[i] = _mm512_shuffle_f64x2(quads[i], quads[i + 4], 0x88);
        v[i + 4] = _mm512_shuffle_f64x2(quads[i], quads[i + 4], 0xdd);
    }
#elif defined(__AVX2__)
    const Vec<double> pairs[4] = {_mm256_unpacklo_pd(v[0], v[1]), _mm256_unpackhi_pd(v[0], v[1]),
                                  _mm256_unpacklo_pd(v[2], v[3]), _mm256_unpackhi_pd(v[2], v[3])};
    for (int i = 0; i < 2; ++i) {
        v[i] = _mm256_permute2f128_pd(pairs[i], pairs[i + 2], 0x20);
        v[i + 2] = _mm256_permute2f128_pd(pairs[i], pairs[i + 2], 0x31);
    }
#else
    const Vec<double> first{v[0][0], v[1][0]}, second{v[0][1], v[1][1]};
    v[0] = first, v[1] = second;
#endif
}

// The sums of v[0], ..., v[lanes<double> - 1], one in each lane.
SIMD_INLINE Vec<double> sum_each(const Vec<double>* v) {
#if defined(__AVX512F__)
    auto pair = [](Vec<double> a, Vec<double> b) { return _mm512_unpacklo_pd(a, b) + _mm512_unpackhi_pd(a, b); };
    auto merge = [](Vec<double> a, Vec<double> b) {
        return _mm512_shuffle_f64x2(a, b, 0x88) + _mm512_shuffle_f64x2(a, b, 0xdd);
    };
    return merge(merge(pair(v[0], v[1]), pair(v[2], v[3])), merge(pair(v[4], v[5]), pair(v[6], v[7])));
#elif defined(__AVX2__)
    const Vec<double> low = _mm256_hadd_pd(v[0], v[1]), high = _mm256_hadd_pd(v[2], v[3]);
    return _mm256_permute2f128_pd(low, high, 0x21) + _mm256_blend_pd(low, high, 0xc);
#else
    return Vec<double>{v[0][0], v[1][0]} + Vec<double>{v[0][1], v[1][1]};
#endif
}

// Each lane holds two 16-bit integers; gives their dot product, lane by lane.
SIMD_INLINE Vec<int32_t> multiply_pairs(Vec<int32_t> a, Vec<int32_t> b) {
#if defined(__AVX512F__)
    return Vec<int32_t>(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
    return Vec<int32_t>(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__SSE2__)
    return Vec<int32_t>(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
    auto low = [](Vec<int32_t> v) { return Vec<int32_t>(Vec<uint32_t>(v) << 16) >> 16; };
    return low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
}

// The products of numbers with 15 binary places, rounded to the nearest.
SIMD_INLINE Vec<int16_t> multiply_fixed(Vec<int16_t> a, Vec<int16_t> b) {
#if defined(__AVX512F__)
    return Vec<int16_t>(_mm512_mulhrs_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
    return Vec<int16_t>(_mm256_mulhrs_epi16(__m256i(a), __m256i(b)));
#elif defined(__SSE2__)
    const auto low = Vec<uint16_t>(a) * Vec<uint16_t>(b);
    return Vec<int16_t>(_mm_mulhi_epi16(__m128i(a), __m128i(b))) * 2 + Vec<int16_t>(((low >> 14) + 1) >> 1);
#else
    return Vec<int16_t>(vqrdmulhq_s16(int16x8_t(a), int16x8_t(b)));
#endif
}

// lanes<float> 16-bit integers, as floats.
SIMD_INLINE Vec<float> load_fixed(const int16_t* from) {
#if defined(__AVX512F__)
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i*)from)));
#elif defined(__AVX2__)
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i*)from)));
#else
    return __builtin_convertvector(Vec<int32_t>{from[0], from[1], from[2], from[3]}, Vec<float>);
#endif
}

// Each lane holds two bytes, unsigned in a and signed in b; gives their dot product, which must fit
// 16 signed bits. The lanes are unsigned so that sums of them may wrap.
SIMD_INLINE Vec<uint16_t> multiply_bytes(Vec<uint16_t> a, Vec<uint16_t> b) {
#if defined(__AVX512F__)
    return Vec<uint16_t>(_mm512_maddubs_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
    return Vec<uint16_t>(_mm256_maddubs_epi16(__m256i(a), __m256i(b)));
#else
    auto high = [](Vec<uint16_t> v) { return Vec<uint16_t>(Vec<int16_t>(v) >> 8); };
    return (a & 0xff) * high(b << 8) + (a >> 8) * high(b);
#endif
}

// The lower (half = 0) or upper (half = 1) lanes of v, as doubles.
template <int half>
SIMD_INLINE Vec<double> widen(Vec<int32_t> v) {
#if defined(__AVX512F__)
    return _mm512_cvtepi32_pd(_mm512_extracti32x8_epi32(__m512i(v), half));
#elif defined(__AVX2__)
    return _mm256_cvtepi32_pd(_mm256_extracti128_si256(__m256i(v), half));
#else
    return Vec<double>{double(v[2 * half]), double(v[2 * half + 1])};
#endif
}

}  // namespace
}  // namespace simdlearn
