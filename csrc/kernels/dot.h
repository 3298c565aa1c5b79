// Dot products. Strides count elements, and may be zero or negative.
#pragma once

#include "dispatch.h"

namespace simdlearn {

template <class T>
struct DotKernels : Dispatched<DotKernels<T>> {
    double (*dot)(const T* a, Index a_stride, const T* b, Index b_stride, Index n);
    // out = A x, for contiguous x and out.
    void (*matvec)(const T* A, Index row_stride, Index column_stride, Index n_rows, Index n_columns,
                   const T* x, T* out);
};

}  // namespace simdlearn
