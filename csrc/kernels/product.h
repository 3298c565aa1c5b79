// Products of dense matrices, of which the left one is read in place.
#pragma once

#include "kernels/source.h"

namespace simdlearn {

// Scratch for one call: half for a block of each operand, sized for the second-level cache.
constexpr Index product_scratch_bytes = 1 << 20;

template <class T>
struct ProductKernels : Dispatched<ProductKernels<T>> {
    // out = A[part] B[of_b] + offset. `out` points at the first of those results, and its rows are
    // as long as B's. Returns whether all results are finite.
    bool (*product)(const Source& A, const Source& B, Block part, Block of_b, const double* offset,
                    T* out, char* scratch);
    // out = A B + offset by dot products, for B of type T with contiguous columns. Needs no scratch.
    bool (*few_rows)(const Source& A, const Source& B, const double* offset, T* out);
};

}  // namespace simdlearn
