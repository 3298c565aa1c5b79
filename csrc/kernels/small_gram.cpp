#include "kernels/small_gram.h"

#include "simd/vector.h"

namespace simdlearn {
namespace {

constexpr Index W = lanes<double>;
// G is summed in tiles of this many rows and up to two vectors, which stay in registers.
constexpr int tile_height = vector_registers / 4;
// Rows of Z that stay in the first-level cache while every tile reads them.
constexpr Index block_rows = 96;

template <int n_vectors>
void add_tile(const double* Z, Index n_rows, Index stride, const double* weights, Index row,
              Index column, double* G) {
    Vec<double> sums[tile_height][n_vectors] = {};
    for (Index i = 0; i < n_rows; ++i, Z += stride)
        for (int v = 0; v < n_vectors; ++v) {
            const Vec<double> weighted = load(Z + column + v * W) * weights[i];
            for (int r = 0; r < tile_height; ++r) sums[r][v] += weighted * Z[row + r];
        }
#pragma GCC unroll 8
    for (int r = 0; r < tile_height; ++r)
#pragma GCC unroll 2
        for (int v = 0; v < n_vectors; ++v) {
            double* to = G + (row + r) * stride + column + v * W;
            store(to, load(to) + sums[r][v]);
        }
}

void weighted_gram(const double* Z, Index n_rows, Index n_columns, Index stride, const double* weights,
                   double* G) {
    for (Index i = 0; i < stride * stride; ++i) G[i] = 0;
    for (Index first = 0; first < n_rows; first += block_rows)
        for (Index row = 0; row < n_columns; row += tile_height) {
            const Index end = min(row + tile_height, n_columns);
            for (Index column = 0; column < end; column += 2 * W)
                (column + W < end ? add_tile<2> : add_tile<1>)(
                    Z + first * stride, min(block_rows, n_rows - first), stride, weights + first, row,
                    column, G);
        }
}

}  // namespace

SIMDLEARN_EXPORT(SmallGramKernels, weighted_gram)

}  // namespace simdlearn
