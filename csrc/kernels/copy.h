// A block of a dense matrix as plain rows, for code that cannot read a Source.
#pragma once

#include "kernels/source.h"

namespace simdlearn {

template <class T>
struct CopyKernels : Dispatched<CopyKernels<T>> {
    // Writes rows of `width` values, which end in zeros if the block is narrower. Adds to `sums`,
    // unless it is null, the columns' totals with the rows' scale applied twice, as in X'X.
    void (*copy)(const Source& X, Block block, T* out, Index width, double* sums);
};

}  // namespace simdlearn
