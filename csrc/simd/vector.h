// The vector type. Files under simd/ are the only ones that know an instruction set.
//
// Everything is in an anonymous namespace, and kernels use no standard-library templates: the
// linker would keep one copy of a shared inline function, perhaps one that this CPU cannot run.
#pragma once

#include "dispatch.h"

#if defined(__SSE2__)
#if defined(__GNUC__) && !defined(__clang__)  // GCC 12 warns about its own "undefined" vectors
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define SIMD_INLINE inline __attribute__((always_inline))

namespace simdlearn {
namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64, vector_registers = 32;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32, vector_registers = 16;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, vector_registers = 32;
#else
constexpr int vector_bytes = 16, vector_registers = 16;
#endif

template <class T>
constexpr int lanes = vector_bytes / sizeof(T);

template <class T, int n>
struct VectorOf {
    typedef T type __attribute__((vector_size(n * sizeof(T))));
};

// Arithmetic, comparisons and `mask ? a : b` work lane by lane, and scalars broadcast.
template <class T, int n = lanes<T>>
using Vec = typename VectorOf<T, n>::type;

// The signed integers of T's width, which comparisons of Vec<T> give.
template <class T>
using Bits = decltype(Vec<T>{} < Vec<T>{});

// Passes a compile-time number to a generic lambda.
template <int n>
struct Constant {
    static constexpr int value = n;
};

template <class To, class From>
SIMD_INLINE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
SIMD_INLINE Vec<T> broadcast(T value) {
    return value - Vec<T>{};
}

// 0, 1, 2, ...
template <class T>
SIMD_INLINE Vec<T> lane_numbers() {
    Vec<T> numbers{};
    for (int i = 0; i < lanes<T>; ++i) numbers[i] = T(i);
    return numbers;
}

template <class T>
SIMD_INLINE Vec<T> load(const T* from) {
    Vec<T> v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

template <class T>
SIMD_INLINE void store(T* to, Vec<T> v) {
    __builtin_memcpy(to, &v, sizeof v);
}

// The first n <= lanes<T> values, then zeros. Memory past them is not touched.
template <class T>
SIMD_INLINE Vec<T> load_first(const T* from, Index n) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
#if defined(__AVX512F__)
    const __mmask16 words = __mmask16((1u << (n * (sizeof(T) / 4))) - 1);
    return bit_cast<Vec<T>>(_mm512_maskz_loadu_epi32(words, from));
#elif defined(__AVX2__)
    const auto words = lane_numbers<int32_t>() < int32_t(n * (sizeof(T) / 4));
    return bit_cast<Vec<T>>(_mm256_maskload_ps((const float*)from, bit_cast<__m256i>(words)));
#else
    Vec<T> v{};
    for (int i = 0; i < lanes<T>; ++i) v[i] = i < n ? from[i] : T(0);
    return v;
#endif
}

template <class T>
SIMD_INLINE void store_first(T* to, Vec<T> v, Index n) {
#if defined(__AVX512F__)
    const __mmask16 words = __mmask16((1u << (n * (sizeof(T) / 4))) - 1);
    _mm512_mask_storeu_epi32(to, words, bit_cast<__m512i>(v));
#else
    if (n == lanes<T>) return store(to, v);
    for (int i = 0; i < n; ++i) to[i] = v[i];
#endif
}

// The lower (half = 0) or upper (half = 1) lanes of v, as doubles.
template <int half>
SIMD_INLINE Vec<double> widen(Vec<float> v) {
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, half));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(_mm256_extractf128_ps(v, half));
#else
    return Vec<double>{v[2 * half], v[2 * half + 1]};
#endif
}

// lanes<double> values of either float type, as doubles.
SIMD_INLINE Vec<double> load_wide(const double* from) { return load(from); }
SIMD_INLINE Vec<double> load_wide(const float* from) {
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return Vec<double>{from[0], from[1]};
#endif
}
SIMD_INLINE Vec<double> load_wide_first(const double* from, Index n) { return load_first(from, n); }
SIMD_INLINE Vec<double> load_wide_first(const float* from, Index n) {
    return widen<0>(load_first(from, n));
}

// For scalars and vectors alike. A NaN in `a` gives `b`.
template <class V>
SIMD_INLINE V min(V a, V b) {
    return a < b ? a : b;
}
template <class V>
SIMD_INLINE V max(V a, V b) {
    return a > b ? a : b;
}
template <class V>
SIMD_INLINE V abs(V a) {
    return max(a, -a);
}

// Combines the lanes pairwise, halving the vector each time.
template <class V, class Combine>
SIMD_INLINE auto fold(V v, Combine combine) {
    using T = decltype(+v[0]);
    constexpr int n = sizeof(V) / sizeof(T);
    if constexpr (n == 2) {
        return combine(T(v[0]), T(v[1]));
    } else {
        struct Halves {
            Vec<T, n / 2> low, high;
        };
        const Halves halves = bit_cast<Halves>(v);
        return fold(combine(halves.low, halves.high), combine);
    }
}

template <class V>
SIMD_INLINE auto sum(V v) {
    return fold(v, [](auto a, auto b) { return a + b; });
}
template <class V>
SIMD_INLINE auto smallest(V v) {
    return fold(v, [](auto a, auto b) { return min(a, b); });
}
template <class V>
SIMD_INLINE auto largest(V v) {
    return fold(v, [](auto a, auto b) { return max(a, b); });
}

template <class V>
SIMD_INLINE V sqrt(V v) {
    for (size_t i = 0; i < sizeof(V) / sizeof(v[0]); ++i)
        v[i] = sizeof(v[0]) == 4 ? __builtin_sqrtf(v[i]) : __builtin_sqrt(v[i]);
    return v;
}

}  // namespace
}  // namespace simdlearn
