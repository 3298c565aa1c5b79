#include "kernels/dot.h"

#include "simd/vector.h"

namespace simdlearn {
namespace {

// Terms that a lane adds in its own precision before they join a float64 total. Longer runs save
// conversions; shorter ones lose fewer digits.
constexpr Index run_length = 16;

SIMD_INLINE Vec<double> as_double(Vec<double> v) { return v; }
SIMD_INLINE Vec<double> as_double(Vec<float> v) { return widen<0>(v) + widen<1>(v); }

template <class T>
SIMD_INLINE double contiguous_dot(const T* a, const T* b, Index n) {
    constexpr Index L = lanes<T>, W = lanes<double>;
    Vec<double> total{};
    Index i = 0;
    while (i + 4 * L <= n) {
        Vec<T> run[4] = {};  // four chains hide the latency of a multiply-add
        for (const Index end = min(n, i + 4 * L * run_length); i + 4 * L <= end; i += 4 * L)
            for (int k = 0; k < 4; ++k) run[k] += load(a + i + k * L) * load(b + i + k * L);
        total += (as_double(run[0]) + as_double(run[1])) + (as_double(run[2]) + as_double(run[3]));
    }
    Vec<double> rest{};
    for (; i + W <= n; i += W) rest += load_wide(a + i) * load_wide(b + i);
    if (i < n) total += load_wide_first(a + i, n - i) * load_wide_first(b + i, n - i);
    return sum(total + rest);
}

template <class T>
double dot(const T* a, Index a_stride, const T* b, Index b_stride, Index n) {
    if (a_stride == 1 && b_stride == 1) return contiguous_dot(a, b, n);
    double total = 0;
    for (Index i = 0; i < n;) {
        double run[4] = {};
        const Index end = min(n, i + 4 * run_length);
        for (; i + 4 <= end; i += 4)
            for (int k = 0; k < 4; ++k) run[k] += double(a[(i + k) * a_stride]) * b[(i + k) * b_stride];
        for (; i < end; ++i) run[i % 4] += double(a[i * a_stride]) * b[i * b_stride];
        total += (run[0] + run[1]) + (run[2] + run[3]);
    }
    return total;
}

// For contiguous columns: adds a few columns at a time to the float64 sums of a block of rows.
template <class T>
void matvec_by_columns(const T* A, Index column_stride, Index n_rows, Index n_columns, const T* x,
                       T* out) {
    constexpr Index W = lanes<double>, block_rows = 2048, group = 8;
    for (Index first = 0; first < n_rows; first += block_rows) {
        const Index rows = min(block_rows, n_rows - first);
        double sums[block_rows];
        for (Index i = 0; i < rows; i += W) store(sums + i, Vec<double>{});
        for (Index j = 0; j < n_columns; j += group) {
            const Index end = min(j + group, n_columns);
            auto add = [&](Index i, auto read) {
                Vec<double> run{};
                for (Index k = j; k < end; ++k)
                    run += read(A + k * column_stride + first + i) * double(x[k]);
                store(sums + i, load(sums + i) + run);
            };
            Index i = 0;
            for (; i + W <= rows; i += W) add(i, [](const T* from) { return load_wide(from); });
            if (i < rows) add(i, [&](const T* from) { return load_wide_first(from, rows - i); });
        }
        for (Index i = 0; i < rows; ++i) out[first + i] = T(sums[i]);
    }
}

template <class T>
void matvec(const T* A, Index row_stride, Index column_stride, Index n_rows, Index n_columns,
            const T* x, T* out) {
    if (column_stride == 1)
        for (Index i = 0; i < n_rows; ++i) out[i] = T(contiguous_dot(A + i * row_stride, x, n_columns));
    else if (row_stride == 1)
        matvec_by_columns(A, column_stride, n_rows, n_columns, x, out);
    else
        for (Index i = 0; i < n_rows; ++i)
            out[i] = T(dot(A + i * row_stride, column_stride, x, 1, n_columns));
}

}  // namespace

SIMDLEARN_EXPORT(DotKernels<float>, dot<float>, matvec<float>)
SIMDLEARN_EXPORT(DotKernels<double>, dot<double>, matvec<double>)

}  // namespace simdlearn
