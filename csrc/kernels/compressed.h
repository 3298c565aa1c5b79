// Products with a compressed sparse matrix. A line is a row of CSR or a column of CSC.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// Each line's indices strictly increase, except that `gather` takes them in any order.
struct Compressed {
    const void *values, *indices, *starts;
    bool single;  // float32 values, not float64
    bool wide;    // 64-bit indices and starts, not 32-bit
};

// Lines [line, end_line), and in them only the indices [index, end_index).
struct Window {
    Index line, end_line, index, end_index;
};

// B and out are contiguous, with k columns.
struct CompressedKernels : Dispatched<CompressedKernels> {
    // out[line] += sum of value * B[index], over whole lines.
    void (*gather)(const Compressed& A, Window window, const double* B, Index k, double* out);
    // out[i] = factors[i] * row, for i in [first, end); null factors are ones, a null row zeros.
    void (*start)(Index first, Index end, const double* factors, const double* row, Index k, double* out);
    // out[index] += value * B[line].
    void (*scatter)(const Compressed& A, Window window, const double* B, Index k, double* out);
    // out[index, other] += weight[line] * value * other value, for other <= index. Weights may be null.
    void (*outer)(const Compressed& A, Window window, const double* weights, Index k, double* out);
    // With z = (value - shift) * scale, adds weight, weight * z and weight * z * z to out[column],
    // and raises its fourth entry to |z|. Lines are columns if `by_line`. Weights may be null.
    void (*moments)(const Compressed& A, Window window, bool by_line, const double* shift,
                    const double* scale, const double* weights, double* out);
};

}  // namespace simdlearn
