#include "kernels/gram.h"

#include "kernels/read.h"

namespace simdlearn {
namespace {

template <class T>
constexpr bool is_integer = T(0.5) == 0;

// Steps that a tile sums in registers. More save flushes; fewer keep a panel in the first-level
// cache, and lose fewer digits in float32.
template <class T>
constexpr Index block_depth = is_integer<T> ? 256 : 128;
template <class T>
constexpr Index block_rows = is_integer<T> ? 2 * block_depth<T> : block_depth<T>;
// 512 products of such integers cannot overflow 32 bits.
constexpr double largest_integer = 2047;

// Data with repeated values would round the same way in every float32 block. Scaling each block
// differently makes the errors independent, so that they average out.
template <class T>
double dither(Index block) {
    if (sizeof(T) == 8 || is_integer<T>) return 1;
    return 1 + double(uint32_t(block + 1) * 2654435769u) * 0x1p-32;
}

template <class T>
Block block_of(const Source& Z, Index block) {
    const Index row = block * block_rows<T>;
    return {row, min(block_rows<T>, Z.n_rows - row), 0, Z.n_columns};
}

double pack_integers(const Source& Z, Block block, Panels<int32_t> to, double* sums) {
    constexpr double rounder = 0x1.8p52;
    Vec<double> worst{};
    for_each_strip<2>(Z, block, 1, [&](Block strip, auto entries) __attribute__((always_inline)) {
        int32_t* out = to.at((strip.row - block.row) / 2, strip.column);
        Vec<double> total[2] = {}, error{};
        Vec<float> size{};
        auto integers = [&](Index i) __attribute__((always_inline)) {
            Vec<double> z[2], rounded[2];
            entries(i, z);
            for (int p = 0; p < 2; ++p) rounded[p] = (z[p] + rounder) - rounder, total[p] += rounded[p];
            error = max(error, max(abs(z[0] - rounded[0]), abs(z[1] - rounded[1])));
            const Vec<float> both = narrow(rounded[0], rounded[1]);
            size = max(size, abs(both));
            return bit_cast<Vec<uint32_t>>(both + 0x1.8p23f);  // the integer is in the low bits
        };
        for (Index i = 0; i < strip.n_rows; i += 2, out += to.row_stride) {
            const Vec<uint32_t> low = integers(i) & 0xffff;
            store(out, Vec<int32_t>(i + 1 < strip.n_rows ? low | integers(i + 1) << 16 : low));
        }
        worst = max(worst, max(error, max(widen<0>(size), widen<1>(size)) - largest_integer));
        for (int p = 0; p < 2; ++p) add_first(sums + strip.column + p * W, total[p], strip.n_columns - p * W);
    });
    return largest(worst);
}

void pack_narrow(const Source& Z, Block block, double* columns, double* sums) {
    pack_columns(Z, block.row, block.n_rows, columns, block_depth<double>);
    for (Index j = 0; j < Z.n_columns; ++j, columns += block_depth<double>) {
        Vec<double> total{};
        for (Index i = 0; i < block.n_rows; i += W) total += load(columns + i);
        sums[j] += sum(total);
    }
}

void add_narrow(const double* columns, Index n_columns, Index depth, double* G, Index stride) {
    for (Index a = 0; a < n_columns; ++a)
        for (Index b = 0; b <= a; ++b) {
            const double *left = columns + a * block_depth<double>, *right = columns + b * block_depth<double>;
            Vec<double> total{};
            for (Index i = 0; i < depth; i += W) total += load(left + i) * load(right + i);
            G[a * stride + b] += sum(total);
        }
}

template <class T>
double pack_block(const Source& Z, Index index, char* packed, double* sums) {
    const Block block = block_of<T>(Z, index);
    if (sizeof(T) == 8 && is_narrow(Z)) return pack_narrow(Z, block, (double*)packed, sums), 0;
    const Panels<T> to = panels((T*)packed, block_depth<T>);
    // The last tile of rows may reach past the last vector of columns.
    for (Index j = round_up(Z.n_columns, lanes<T>); j < round_up(Z.n_columns, tile_rows); j += lanes<T>)
        for (Index i = 0; i < block_depth<T>; ++i) store(to.at(i, j), Vec<T>{});
    if constexpr (is_integer<T>) return pack_integers(Z, block, to, sums);
    else return pack(Z, block, to, dither<T>(index), sums), 0;
}

// An integer product needs a register of its own before it is added, and AVX2 has none to spare.
template <class T>
constexpr int gram_tile_rows = is_integer<T> && tile_rows == 4 ? 2 : tile_rows;

template <class T, int vectors>
__attribute__((noinline)) void add_tile(const T* A, const T* B, Index depth, double weight, double* G,
                                        Index stride, Prefetcher& shared) {
    Vec<T> sums[gram_tile_rows<T>][vectors] = {};
    Prefetcher prefetch = shared;
    multiply_tile(sums, A, 1, tile_columns<T>, B, tile_columns<T>, depth, prefetch);
    shared = prefetch;
#pragma GCC unroll 8
    for (int i = 0; i < gram_tile_rows<T>; ++i)
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v) {
            double* to = G + i * stride + v * lanes<T>;
            if constexpr (sizeof(T) == 8) {
                store(to, load(to) + sums[i][v]);
            } else {
                store(to, load(to) + widen<0>(sums[i][v]) * weight);
                store(to + W, load(to + W) + widen<1>(sums[i][v]) * weight);
            }
        }
}

template <class T>
void add_panels(const Source& Z, Index index, const char* packed, Index i, Index j, double* G,
                Index stride, bool look_ahead) {
    constexpr Index width = tile_columns<T>;
    const Block block = block_of<T>(Z, index);
    const Index depth = is_integer<T> ? (block.n_rows + 1) / 2 : block.n_rows;
    if (sizeof(T) == 8 && is_narrow(Z)) return add_narrow((const double*)packed, Z.n_columns, depth, G, stride);
    const Panels<const T> from = panels((const T*)packed, block_depth<T>);
    const double weight = 1 / (dither<T>(index) * dither<T>(index));
    Prefetcher prefetch;
    if (look_ahead) {
        const Index n_panels = (Z.n_columns + width - 1) / width, n_pairs = n_panels * (n_panels + 1) / 2;
        const Index share = (block_rows<T> + n_pairs - 1) / n_pairs;
        prefetch = prefetcher(Z, block.row + block.n_rows + (i * (i + 1) / 2 + j) * share, share);
    }
    const Index n_diagonal = sizeof(T) == 4 && !is_integer<T> && i == j ? width : 0;
    double before[width];
    for (Index c = 0; c < n_diagonal; ++c) before[c] = G[(i * width + c) * (stride + 1)];
    for (Index row = i * width; row < min((i + 1) * width, Z.n_columns); row += gram_tile_rows<T>)
        with_tile_width<T>(min(row + gram_tile_rows<T>, Z.n_columns) - j * width, [&](auto vectors) {
            add_tile<T, vectors.value>(from.at(0, row), from.at(0, j * width), depth, weight,
                                       G + row * stride + j * width, stride, prefetch);
        });
    for (Index c = 0; c < n_diagonal; ++c) {
        const double added = G[(i * width + c) * (stride + 1)] - before[c];
        G[stride * stride + i * width + c] += added * added;
    }
}

}  // namespace

#define EXPORT_GRAM(T)                                                                    \
    SIMDLEARN_EXPORT(GramKernels<T>, block_rows<T>, tile_columns<T>,                      \
                     block_depth<T> * tile_vectors * vector_bytes, pack_block<T>, add_panels<T>)
EXPORT_GRAM(double)
EXPORT_GRAM(float)
EXPORT_GRAM(int32_t)

}  // namespace simdlearn
