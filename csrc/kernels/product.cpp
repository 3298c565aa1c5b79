#include "kernels/product.h"

#include "kernels/read.h"

namespace simdlearn {
namespace {

// Bytes of packed A between reads of the source: the first-level cache's worth, for rows.
constexpr Index row_block_bytes = 24 << 10;
// A column-major block trades long runs in memory against passes over the output.
constexpr Index column_block_rows = 480, column_block_depth = 96;
// Columns that are read side by side where they lie, and the bytes fetched ahead in each.
constexpr Index column_streams = 32, column_lookahead = 256;
constexpr Index deepest_step = 1024;

struct ColumnPrefetcher {
    const char* next;
    Index stride;

    SIMD_INLINE void operator()() { __builtin_prefetch(next), next += stride; }
};

template <class T>
struct Step {
    const T* A;
    Index a_row, a_step;
    const T *shift, *B;
    Index depth, n_rows, n_columns;
    T* out;
    Index out_stride;
    const T* start;  // a row to begin from, or null to add to `out`
};

// Returns zeros if the tile's results are finite.
template <class T, int vectors, class Prefetch>
__attribute__((noinline)) Vec<T> add_tile(const Step<T>& s, Prefetch& shared) {
    constexpr Index L = lanes<T>;
    Vec<T> sums[tile_rows][vectors] = {}, check{};
    Prefetch prefetch = shared;
    if (s.shift) multiply_tile(sums, s.A, s.a_row, s.a_step, s.B, tile_columns<T>, s.depth, prefetch, s.shift);
    else multiply_tile(sums, s.A, s.a_row, s.a_step, s.B, tile_columns<T>, s.depth, prefetch);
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

// For narrow A and B, in float64 whatever T is.
template <class T>
bool narrow_product(const Source& A, const Source& B, Block part, const double* offset, T* out) {
    constexpr Index run = 512;
    const Index d = A.n_columns, k = B.n_columns;
    alignas(64) double a[narrow_columns * run], b[narrow_columns * 8], results[run];
    pack_columns(B, 0, d, b, 8);
    int not_finite = 0;
    for (Index first = 0; first < part.n_rows; first += run, out += run * k) {
        const Index n_rows = min(run, part.n_rows - first);
        pack_columns(A, part.row + first, n_rows, a, run);
        for (Index j = 0; j < k; ++j) {
            for (Index i = 0; i < n_rows; i += W) {
                Vec<double> total = broadcast(offset ? offset[j] : 0.0);
                for (Index p = 0; p < d; ++p) total += load(a + p * run + i) * b[j * 8 + p];
                store(results + i, total);
            }
            if (k == 1)  // a known step lets the compiler vectorise
                for (Index i = 0; i < n_rows; ++i) out[i] = T(results[i]);
            else
                for (Index i = 0; i < n_rows; ++i) out[i * k + j] = T(results[i]);
        }
        for (Index i = 0; i < n_rows * k; ++i) not_finite |= out[i] * T(0) != 0;
    }
    return !not_finite;
}

// Whether tiles can read A where it lies. Packing pays once several tiles share each entry.
template <class T>
bool is_ready(const Source& A, Index n_columns) {
    const bool aligned = (Index(A.data) | A.row_stride | A.column_stride) % Index(sizeof(T)) == 0;
    const bool typed = A.kind == 'f' && A.item_size == sizeof(T) && !A.swapped && aligned;
    const bool plain = !A.rows && !A.row_shift && !A.row_scale && !A.column_scale;
    const Index widest = (is_column_major(A) ? 1 : 3) * tile_columns<T>;
    return typed && plain && n_columns <= widest;
}

// Returns whether nothing was rounded.
template <class T>
bool copy_as(T* to, const double* from, Index offset, Index n) {
    int rounded = 0;
    for (Index j = 0; j < n; ++j) to[j] = from ? T(from[offset + j]) : T(0), rounded |= from && to[j] != from[offset + j];
    return !rounded;
}

template <class T>
bool product(const Source& A, const Source& B, Block part, Block of_b, const double* offset, T* out,
             char* scratch) {
    const Index column = of_b.column, n_columns = of_b.n_columns, out_stride = B.n_columns;
    if (is_narrow(A) && is_narrow(B)) return narrow_product(A, B, part, offset, out);
    constexpr Index size = sizeof(T), width = tile_columns<T>, capacity = product_scratch_bytes / 2 / size;
    T *shift = (T*)scratch, *packed_a = shift + deepest_step, *start = shift + capacity;
    T* packed_b = start + round_up(n_columns, width);
    copy_as(start, offset, column, n_columns);

    // A is packed along its memory, and the tile takes either orientation.
    const bool by_columns = is_column_major(A), ready = is_ready<T>(A, n_columns);
    const Source flipped = transposed(A);
    const Index deepest = min(!by_columns ? deepest_step : ready ? column_streams : column_block_depth,
                              capacity / round_up(n_columns, width) - 1);
    const Index n_steps = (part.n_columns + deepest - 1) / deepest;
    const Index step = (part.n_columns + n_steps - 1) / n_steps;
    const Index a_stride = (round_up(step, lanes<T>) / lanes<T> | 1) * lanes<T>;  // odd, to spread over cache sets
    const Index height = by_columns ? column_block_rows : round_up(row_block_bytes / size / a_stride, tile_rows);
    Vec<T> check{};
    for (Index p = 0; p < part.n_columns; p += step) {
        const Index depth = min(step, part.n_columns - p), at = part.column + p;
        const Panels<T> b = panels(packed_b, depth);
        const Panels<T> a = by_columns ? panels(packed_a, depth) : Panels<T>{packed_a, a_stride, width};
        pack(B, {at, depth, column, n_columns}, b);
        const bool unpacked = ready && (!A.column_shift || copy_as(shift, A.column_shift, at, depth));
        for (Index first = 0, n_rows; first < part.n_rows; first += n_rows) {
            n_rows = min(height, part.n_rows - first);
            const Index row = part.row + first;
            const bool in_place = unpacked && n_rows >= tile_rows;
            Step<T> s{nullptr, by_columns ? 1 : a_stride, by_columns ? width : 1, nullptr, nullptr, depth};
            if (in_place) {
                n_rows -= n_rows % tile_rows;
                s.a_row = A.row_stride / size, s.a_step = A.column_stride / size;
                s.shift = A.column_shift ? shift : nullptr;
            } else {
                by_columns ? pack(flipped, {at, depth, row, n_rows}, a) : pack(A, {row, n_rows, at, depth}, a);
                // The last tile multiplies whatever follows the block, which must not be slow denormals.
                for (Index i = n_rows; i % tile_rows; ++i)
                    for (Index k = 0; k < depth; ++k) *(by_columns ? a.at(k, i) : a.at(i, 0) + k) = 0;
            }
            Prefetcher prefetch;
            if (by_columns && n_rows == A.n_rows) prefetch = prefetcher(flipped, at + depth, depth);
            if (!by_columns && depth == A.n_columns) prefetch = prefetcher(A, row + height, height);
            for (Index i = 0; i < n_rows; i += tile_rows) {
                s.A = in_place     ? (const T*)A.data + (row + i) * s.a_row + at * s.a_step
                      : by_columns ? a.at(0, i)
                                   : a.at(i, 0);
                s.n_rows = n_rows - i, s.out_stride = out_stride;
                for (Index j = 0; j < n_columns; j += width) {
                    s.B = b.at(0, j), s.n_columns = n_columns - j;
                    s.out = out + (first + i) * out_stride + j, s.start = p == 0 ? start + j : nullptr;
                    with_tile_width<T>(s.n_columns, [&](auto vectors) {
                        if (in_place && by_columns) {
                            ColumnPrefetcher next{(const char*)s.A + column_lookahead, A.column_stride};
                            check += add_tile<T, vectors.value>(s, next);
                        } else {
                            check += add_tile<T, vectors.value>(s, prefetch);
                        }
                    });
                }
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
