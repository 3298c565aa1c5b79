// Z'Z of a dense matrix Z, read in place.
#pragma once

#include "kernels/source.h"

namespace simdlearn {

// T is the arithmetic: double, float, or int32_t for pairs of 16-bit integers. Rows are taken in
// numbered blocks, whose products are added to a float64 total.
template <class T>
struct GramKernels : Dispatched<GramKernels<T>> {
    Index block_rows;
    Index panel_columns;
    Index panel_bytes;  // of one block
    // Packs a block and adds its column totals to `sums`. For integers, returns how far the
    // worst entry is from one that fits.
    double (*pack)(const Source& Z, Index block, char* packed, double* sums);
    // Adds (panel i)' (panel j), for i >= j, to the lower triangle of G. G has room for whole
    // panels, and for one more row, which in float32 sums the square of each block's diagonal.
    // With `look_ahead`, fetches that share of the next block from memory.
    void (*add)(const Source& Z, Index block, const char* packed, Index i, Index j, double* G,
                Index stride, bool look_ahead);
};

}  // namespace simdlearn
