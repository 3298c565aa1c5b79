// The register-tiled core of a matrix product, for other kernels to include.
#pragma once

#include "simd/shuffle.h"

namespace simdlearn {
namespace {

// The largest tile whose sums, with one row of B and one value of A, stay in registers.
constexpr int tile_vectors = 3;
constexpr int tile_rows = vector_registers == 32 ? (vector_bytes == 64 ? 8 : 6)
                                                 : (vector_bytes == 32 ? 4 : 3);
// A multiple of tile_rows, so that one packed panel can serve as either operand.
template <class T>
constexpr int tile_columns = tile_vectors * lanes<T>;

template <class V>
SIMD_INLINE V multiply(V a, V b) {
    return a * b;
}
// An int32_t operand is two consecutive steps of the depth, as 16-bit integers.
SIMD_INLINE Vec<int32_t> multiply(Vec<int32_t> a, Vec<int32_t> b) { return multiply_pairs(a, b); }

// Fetches a span of memory into cache, a line at each call, while the arithmetic goes on.
struct Prefetcher {
    const char *next = nullptr, *end = nullptr;

    SIMD_INLINE void operator()() {
        if (next < end) __builtin_prefetch(next, 0, 2), next += 64;
    }
};

struct NoPrefetcher {
    SIMD_INLINE void operator()() {}
};

// sums[i][v] += sum over p < depth of A[i * a_row + p * a_step] * (vector v at B + p * b_step).
// A `shift`, if given, has a value for each p that is first subtracted from A.
template <class T, int rows, int vectors, class Prefetch = NoPrefetcher, class Shift = decltype(nullptr)>
SIMD_INLINE void multiply_tile(Vec<T> (&sums)[rows][vectors], const T* A, Index a_row, Index a_step,
                               const T* B, Index b_step, Index depth, Prefetch&& prefetch = {},
                               Shift shift = nullptr) {
    for (Index p = 0; p < depth; ++p, A += a_step, B += b_step) {
        prefetch();
        Vec<T> b[vectors];
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v) b[v] = load(B + v * lanes<T>);
#pragma GCC unroll 16
        for (int i = 0; i < rows; ++i) {
            Vec<T> a = broadcast(A[i * a_row]);
            if constexpr (__is_same(Shift, const T*)) a -= shift[p];
#pragma GCC unroll 8
            for (int v = 0; v < vectors; ++v) sums[i][v] += multiply(a, b[v]);
        }
    }
}

// Calls body(Constant<v>{}), where v is the vectors that cover n_columns, or tile_vectors if fewer.
template <class T, class Body>
SIMD_INLINE void with_tile_width(Index n_columns, Body body) {
    if (n_columns > 2 * lanes<T>) return body(Constant<3>{});
    if (n_columns > lanes<T>) return body(Constant<2>{});
    body(Constant<1>{});
}

constexpr Index round_up(Index n, Index multiple) { return (n + multiple - 1) / multiple * multiple; }

}  // namespace
}  // namespace simdlearn
