#include "kernels/copy.h"

#include "kernels/read.h"

namespace simdlearn {
namespace {

template <class T>
void copy(const Source& X, Block block, T* out, Index width, double* sums) {
    convert_block<T>(X, block, 1, sums, [&](Index i, Index j, Vec<T> values) __attribute__((always_inline)) {
        store_first(out + i * width + j, values, min<Index>(width - j, lanes<T>));
    });
    for (Index j = round_up(block.n_columns, lanes<T>); j < width; ++j)
        for (Index i = 0; i < block.n_rows; ++i) out[i * width + j] = 0;
}

}  // namespace

SIMDLEARN_EXPORT(CopyKernels<float>, copy<float>)
SIMDLEARN_EXPORT(CopyKernels<double>, copy<double>)

}  // namespace simdlearn
