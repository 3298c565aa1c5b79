#include "kernels/moments.h"

#include "kernels/read.h"

namespace simdlearn {
namespace {

void moments(const Source& Z, Index row, Index n_rows, const double* weights, double* out) {
    const Index d = Z.n_columns;
    for_each_strip<1>(Z, {row, n_rows, 0, d}, 1, [&](Block strip, auto entries) __attribute__((always_inline)) {
        Vec<double> total{}, squares{}, size = load_first(out + 2 * d + strip.column, strip.n_columns), z;
        for (Index i = 0; i < strip.n_rows; ++i) {
            entries(i, &z);
            const double weight = weights ? weights[strip.row + i] : 1;
            const Vec<double> weighted = z * weight;
            total += weighted;
            squares += weighted * z;
            if (weight != 0) size = max(size, abs(z));
        }
        add_first(out + strip.column, total, strip.n_columns);
        add_first(out + d + strip.column, squares, strip.n_columns);
        store_first(out + 2 * d + strip.column, size, strip.n_columns);
    });
}

void row_squares(const Source& Z, Index row, Index n_rows, double* out) {
    if (is_narrow(Z)) {
        constexpr Index run = 256;
        alignas(64) double columns[narrow_columns * run];
        for (const Index end = row + n_rows; row < end; row += run) {
            const Index n = min(run, end - row);
            pack_columns(Z, row, n, columns, run);
            for (Index j = 0; j < Z.n_columns; ++j)
                for (Index i = 0; i < n; ++i) out[row + i] += columns[j * run + i] * columns[j * run + i];
        }
        return;
    }
    constexpr int parts = 4;
    const Block block{row, n_rows, 0, Z.n_columns};
    for_each_strip<parts>(Z, block, 1, [&](Block strip, auto entries) __attribute__((always_inline)) {
        for (Index i = 0; i < strip.n_rows; ++i) {
            Vec<double> z[parts];
            entries(i, z);
            out[strip.row + i] += sum((z[0] * z[0] + z[1] * z[1]) + (z[2] * z[2] + z[3] * z[3]));
        }
    });
}

}  // namespace

SIMDLEARN_EXPORT(MomentKernels, moments, row_squares)

}  // namespace simdlearn
