// The symmetric eigenproblem: Householder reduction, then a lane for each eigenpair.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// Rows are reduced from the last to the first, and each then holds its reflector u, which acts as
// I - tau u u'. The matrix is padded with zeros to a multiple of 8 each way, its entries are about
// 1 at most, and both triangles of its 8 x 8 diagonal blocks are filled.
struct Reduction {
    double* A;
    Index size, stride;
    double *diagonal, *below, *tau;  // below[i] is entry (i, i - 1)
    double *v, *w;                   // A -= v w' + w v' is still to be applied
    double* parts;                   // each part's share of A u
};

struct TridiagonalKernels : Dispatched<TridiagonalKernels> {
    Index panel_columns;  // eigenpairs that one call takes
    // A step is `reflect`, then `sweep` for every part in any order, then `combine`.
    void (*reflect)(const Reduction& r, Index row);
    void (*sweep)(const Reduction& r, Index row, Index part, Index n_parts);
    void (*combine)(const Reduction& r, Index row, Index n_parts);
    // The eigenvalues of ranks first, first + 1, ..., counting down from the largest.
    void (*bisect)(const Reduction& r, Index first, double* values);
    // Unit eigenvectors of the tridiagonal matrix, as the columns of Z, for well separated values.
    // Z and the scratch have `stride` rows of panel_columns.
    void (*solve)(const Reduction& r, const double* values, double* Z, double* scratch);
    // Turns those into eigenvectors of A.
    void (*unreflect)(const Reduction& r, double* Z);
};

}  // namespace simdlearn
