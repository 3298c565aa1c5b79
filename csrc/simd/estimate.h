// Reciprocals to about 12 bits, for forces that are approximate anyway.
#pragma once

#include "simd/vector.h"

namespace simdlearn {
namespace {

SIMD_INLINE Vec<float> rough_inverse(Vec<float> v) {
#if defined(__AVX512F__)
    return _mm512_rcp14_ps(v);
#elif defined(__AVX2__)
    return _mm256_rcp_ps(v);
#elif defined(__SSE2__)
    return _mm_rcp_ps(v);
#else
    return 1.0f / v;
#endif
}

SIMD_INLINE Vec<float> rough_inverse_sqrt(Vec<float> v) {
#if defined(__AVX512F__)
    return _mm512_rsqrt14_ps(v);
#elif defined(__AVX2__)
    return _mm256_rsqrt_ps(v);
#elif defined(__SSE2__)
    return _mm_rsqrt_ps(v);
#else
    return 1.0f / sqrt(v);
#endif
}

}  // namespace
}  // namespace simdlearn
