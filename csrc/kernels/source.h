// A dense matrix as the caller holds it, and the centring and scaling to apply while reading it.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// Entry (i, j) is (x - column_shift[j] - row_shift[i]) * row_scale[i] * column_scale[j], where x
// is at data + rows[i] * row_stride + j * column_stride. Each of those arrays may be null.
struct Source {
    const char* data;
    Index n_rows, n_columns;
    Index row_stride, column_stride;  // in bytes
    char kind;                        // NumPy's: b, i, u or f
    int item_size;
    bool swapped;  // not in this machine's byte order
    const Index* rows;
    const double *column_shift, *column_scale, *row_shift, *row_scale;
};

// Rows [row, row + n_rows) of columns [column, column + n_columns).
struct Block {
    Index row, n_rows, column, n_columns;
};

}  // namespace simdlearn
