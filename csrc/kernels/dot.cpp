#include "kernels/dot.h"

#include "simd/shuffle.h"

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

SIMD_INLINE void add_to(double* sums, Vec<double> v) { store(sums, load(sums) + v); }
SIMD_INLINE void add_to(double* sums, Vec<float> v) {
    add_to(sums, widen<0>(v));
    add_to(sums + lanes<double>, widen<1>(v));
}

template <int count, class T>
SIMD_INLINE void add_columns(const T* A, Index column_stride, Index n_rows, const T* x, double* sums) {
    Vec<T> factors[count];
    for (int k = 0; k < count; ++k) factors[k] = broadcast(x[k]);
    auto add = [&](Index i, auto read) {
        Vec<T> run[2] = {};
        for (int k = 0; k < count; ++k) run[k % 2] += read(A + k * column_stride + i) * factors[k];
        add_to(sums + i, run[0] + run[1]);
    };
    Index i = 0;
    for (; i + lanes<T> <= n_rows; i += lanes<T>) add(i, [](const T* from) { return load(from); });
    if (i < n_rows) add(i, [&](const T* from) { return load_first(from, n_rows - i); });
}

// For contiguous columns: adds a few columns at a time to the float64 sums of a block of rows.
template <class T>
void matvec_by_columns(const T* A, Index stride, Index n_rows, Index n_columns, const T* x, T* out) {
    constexpr Index block_rows = 2048;
    for (Index first = 0; first < n_rows; first += block_rows) {
        const Index rows = min(block_rows, n_rows - first);
        alignas(64) double sums[block_rows + lanes<T>];
        for (Index i = 0; i < rows + lanes<T>; i += lanes<double>) store(sums + i, Vec<double>{});
        const T* column = A + first;
        Index j = 0;
        for (; j + 8 <= n_columns; j += 8) add_columns<8>(column + j * stride, stride, rows, x + j, sums);
        for (; j + 3 <= n_columns; j += 3) add_columns<3>(column + j * stride, stride, rows, x + j, sums);
        for (; j < n_columns; ++j) add_columns<1>(column + j * stride, stride, rows, x + j, sums);
        for (Index i = 0; i < rows; ++i) out[first + i] = T(sums[i]);
    }
}

// For short contiguous rows: several at once, which share the work of adding up their lanes.
// Returns the rows done.
template <class T>
Index matvec_by_short_rows(const T* A, Index stride, Index n_rows, Index n_columns, const T* x, T* out) {
    constexpr Index L = lanes<T>, W = lanes<double>;
    Index i = 0;
    for (; i + W <= n_rows && n_columns <= L * run_length; i += W) {
        Vec<T> runs[W] = {};
        auto add = [&](Index j, auto read) {
            for (Index r = 0; r < W; ++r) runs[r] += read(A + (i + r) * stride + j) * read(x + j);
        };
        Index j = 0;
        for (; j + L <= n_columns; j += L) add(j, [](const T* from) { return load(from); });
        if (j < n_columns) add(j, [&](const T* from) { return load_first(from, n_columns - j); });
        Vec<double> totals[W];
        for (Index r = 0; r < W; ++r) totals[r] = as_double(runs[r]);
        const Vec<double> sums = sum_each(totals);
        for (Index r = 0; r < W; ++r) out[i + r] = T(sums[r]);
    }
    return i;
}

template <class T>
void matvec(const T* A, Index row_stride, Index column_stride, Index n_rows, Index n_columns,
            const T* x, T* out) {
    if (column_stride == 1)
        for (Index i = matvec_by_short_rows(A, row_stride, n_rows, n_columns, x, out); i < n_rows; ++i)
            out[i] = T(contiguous_dot(A + i * row_stride, x, n_columns));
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
