// Sums down the columns or along the rows of a dense matrix Z, read in place.
#pragma once

#include "kernels/source.h"

namespace simdlearn {

struct MomentKernels : Dispatched<MomentKernels> {
    // Adds to out[0] the weighted totals of each column, and to out[1] those of the squares. Raises
    // out[2] to the largest magnitude. Rows of weight zero count for none of these.
    void (*moments)(const Source& Z, Index row, Index n_rows, const double* weights, double* out);
    // Adds each row's sum of squares to out[row].
    void (*row_squares)(const Source& Z, Index row, Index n_rows, double* out);
};

}  // namespace simdlearn
