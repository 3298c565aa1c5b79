// What tiles share. A tile is a few rows that stay in cache between the two products of a pass:
//   score(z)         z[k][i] = sum_j x[i][j] coef[k][j]
//   add(r, f, table) table[k][j] += sum_i r[k][i] f(x[i][j])
#pragma once

#include "kernels/logistic.h"
#include "simd/irregular.h"
#include "simd/shuffle.h"

namespace simdlearn {
namespace {

using V = Vec<double>;
constexpr int W = lanes<double>;

// Calls body(start, Constant<size>) on runs that cover [start, n), all but the last of full size.
template <int size, class Body>
SIMD_INLINE void in_runs(Index n, Body body, Index start = 0) {
    for (; start + size <= n; start += size) body(start, Constant<size>{});
    if constexpr (size > 1) in_runs<size - 1>(n, body, start);
}

struct Identity {
    template <class X>
    SIMD_INLINE X operator()(X x) const { return x; }
};

// Capped, so that a huge value in a row of zero weight does not give NaN.
struct Square {
    template <class X>
    SIMD_INLINE X operator()(X x) const { return min(x * x, 1e308 - X{}); }
    SIMD_INLINE Vec<float> operator()(Vec<float> x) const { return min(x * x, broadcast(3e38f)); }
};

// The address may lie outside any array, so it is formed as an integer.
template <class T>
SIMD_INLINE void prefetch(const T* from, Index offset) {
    __builtin_prefetch((const void*)(uintptr_t(from) + uintptr_t(offset) * sizeof(T)), 0, 2);
}

// A matrix whose lines are contiguous.
template <class T>
struct Lines {
    T* values;
    Index stride;
    T* operator[](Index line) const { return values + line * stride; }
    Lines from(Index line, Index offset = 0) const { return {(*this)[line] + offset, stride}; }
};

}  // namespace
}  // namespace simdlearn
