#include "kernels/product.h"

#include "kernels/read.h"

namespace simdlearn {
namespace {

// Bytes of packed A between reads of the source: the first-level cache's worth, for rows.
constexpr Index row_block_bytes = 24 << 10;
// A column-major block trades long runs in memory against passes over the output.
constexpr Index column_block_rows = 480, column_block_depth = 96;

template <class T>
struct Step {
    const T* A;
    Index a_row, a_step;
    const T* B;
    Index depth, n_rows, n_columns;
    T* out;
    Index out_stride;
    const T* start;  // a row to begin from, or null to add to `out`
};

// Returns zeros if the tile's results are finite.
template <class T, int vectors>
__attribute__((noinline)) Vec<T> add_tile(const Step<T>& s, Prefetcher& shared) {
    constexpr Index L = lanes<T>;
    Vec<T> sums[tile_rows][vectors] = {}, check{};
    Prefetcher prefetch = shared;
    multiply_tile(sums, s.A, s.a_row, s.a_step, s.B, tile_columns<T>, s.depth, prefetch);
    shared = prefetch;
    const Index last = min(L, s.n_columns - (vectors - 1) * L), n_rows = s.n_rows, stride = s.out_stride;
    const T* start = s.start;
    T* out = s.out;
#pragma GCC unroll 8
    for (int i = 0; i < tile_rows; ++i, out += stride) {
        if (i >= n_rows) break;
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v) {
            const bool whole = v < vectors - 1;
            const T* from = (start ? start : out) + v * L;
            const Vec<T> result = sums[i][v] + (whole ? load(from) : load_first(from, last));
            check += result * T(0);
            whole ? store(out + v * L, result) : store_first(out + v * L, result, last);
        }
    }
    return check;
}

template <class T>
bool product(const Source& A, const Source& B, Block part, Index column, Index n_columns,
             const double* offset, T* out, Index out_stride, char* scratch) {
    constexpr Index width = tile_columns<T>, capacity = product_scratch_bytes / 2 / sizeof(T);
    T *packed_a = (T*)scratch, *start = packed_a + capacity;
    T* packed_b = start + round_up(n_columns, width);
    for (Index j = 0; j < n_columns; ++j) start[j] = offset ? T(offset[column + j]) : T(0);

    // A is packed along its memory, and the tile takes either orientation.
    const bool by_columns = is_column_major(A);
    const Source flipped = transposed(A);
    const Index deepest = min(by_columns ? column_block_depth : 1024, capacity / round_up(n_columns, width) - 1);
    const Index n_steps = (part.n_columns + deepest - 1) / deepest;
    const Index step = (part.n_columns + n_steps - 1) / n_steps;
    const Index a_stride = (round_up(step, lanes<T>) / lanes<T> | 1) * lanes<T>;  // odd, to spread over cache sets
    const Index height = by_columns ? column_block_rows
                                    : round_up(row_block_bytes / sizeof(T) / a_stride, tile_rows);
    Vec<T> check{};
    for (Index p = 0; p < part.n_columns; p += step) {
        const Index depth = min(step, part.n_columns - p);
        const Panels<T> b = panels(packed_b, depth);
        const Panels<T> a = by_columns ? panels(packed_a, depth) : Panels<T>{packed_a, a_stride, width};
        pack(B, {part.column + p, depth, column, n_columns}, b);
        for (Index first = 0; first < part.n_rows; first += height) {
            const Index n_rows = min(height, part.n_rows - first), row = part.row + first;
            Prefetcher prefetch;
            if (by_columns) {
                pack(flipped, {part.column + p, depth, row, n_rows}, a);
                if (n_rows == A.n_rows) prefetch = prefetcher(flipped, part.column + p + depth, depth);
            } else {
                pack(A, {row, n_rows, part.column + p, depth}, a);
                if (depth == A.n_columns) prefetch = prefetcher(A, row + height, height);
            }
            // The last tile multiplies whatever follows the block, which must not be slow denormals.
            for (Index i = n_rows; i % tile_rows; ++i)
                for (Index k = 0; k < depth; ++k) *(by_columns ? a.at(k, i) : a.at(i, 0) + k) = 0;
            for (Index i = 0; i < n_rows; i += tile_rows)
                for (Index j = 0; j < n_columns; j += width) {
                    const Step<T> s{by_columns ? a.at(0, i) : a.at(i, 0),
                                    by_columns ? 1 : a_stride,
                                    by_columns ? width : 1,
                                    b.at(0, j),
                                    depth,
                                    n_rows - i,
                                    n_columns - j,
                                    out + (first + i) * out_stride + j,
                                    out_stride,
                                    p == 0 ? start + j : nullptr};
                    with_tile_width<T>(s.n_columns, [&](auto vectors) {
                        check += add_tile<T, vectors.value>(s, prefetch);
                    });
                }
        }
    }
    return sum(check) == 0;
}

template <class T>
bool few_rows(const Source& A, const Source& B, const double* offset, T* out) {
    constexpr Index L = lanes<T>, run = 1024, group = 4;
    alignas(64) T row[run];
    const Index n = B.n_columns;
    T check = 0;
    for (Index i = 0; i < A.n_rows; ++i, out += n) {
        for (Index j = 0; j < n; ++j) out[j] = offset ? T(offset[j]) : T(0);
        for (Index first = 0; first < A.n_columns; first += run) {
            const Index depth = min(run, A.n_columns - first);
            pack(A, {i, 1, first, depth}, Panels<T>{row, 0, tile_columns<T>});
            for (Index j = 0; j < n; j += group) {
                const T* columns[group];
                Vec<T> sums[group] = {};
                for (Index g = 0; g < group; ++g)
                    columns[g] = (const T*)(B.data + min(j + g, n - 1) * B.column_stride) + first;
                Index p = 0;
                for (; p + L <= depth; p += L)
                    for (Index g = 0; g < group; ++g) sums[g] += load(row + p) * load(columns[g] + p);
                for (Index g = 0; g < group; ++g) {
                    if (p < depth) sums[g] += load(row + p) * load_first(columns[g] + p, depth - p);
                    if (j + g < n) out[j + g] += sum(sums[g]);
                }
            }
        }
        for (Index j = 0; j < n; ++j) check += out[j] * T(0);
    }
    return check == 0;
}

}  // namespace

SIMDLEARN_EXPORT(ProductKernels<float>, product<float>, few_rows<float>)
SIMDLEARN_EXPORT(ProductKernels<double>, product<double>, few_rows<double>)

}  // namespace simdlearn
