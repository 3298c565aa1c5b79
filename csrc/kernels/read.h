// Reading a Source of any type and layout, a cache-sized tile of doubles at a time.
#pragma once

#include "kernels/matmul.h"
#include "kernels/source.h"

namespace simdlearn {
namespace {

constexpr Index W = lanes<double>;
// Doubles in a tile: it should stay in the first-level cache between conversion and use.
constexpr Index tile_capacity = 3072;
// A tile's width is a multiple of every vector's lanes, unless it ends the block.
constexpr Index widest_tile = 384, column_major_tile_width = 16;

struct Half {
    uint16_t bits;

    SIMD_INLINE explicit operator double() const {
        const uint32_t magnitude = uint32_t(bits & 0x7fff) << 13, sign = uint32_t(bits >> 15) << 31;
        const uint32_t not_finite = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
        return bit_cast<float>(magnitude | sign | not_finite) * 0x1p112f;
    }
};

// Equally spaced runs of elements; `picks`, if not null, says which of them.
struct Lines {
    const char* first;
    const Index* picks;
    Index n_lines, line_stride, length, step;
};

template <class E>
void convert_as(Lines lines, bool swapped, double* __restrict to, Index to_stride) {
    constexpr Index size = sizeof(E);
    auto value = [](const char* from) {
        E element;
        __builtin_memcpy(&element, from, size);
        return double(element);
    };
    const bool plain = lines.step == size && !swapped;
    if (plain && !lines.picks && lines.line_stride == lines.length * size && to_stride == lines.length)
        lines.length *= lines.n_lines, lines.line_stride *= lines.n_lines, lines.n_lines = 1;
    for (Index i = 0; i < lines.n_lines; ++i, to += to_stride) {
        const char* from = lines.first + (lines.picks ? lines.picks[i] : i) * lines.line_stride;
        if (plain) {
            const char* next = from + lines.n_lines * lines.line_stride;  // the same line of the next tile
            for (Index b = 0; b < lines.length * size && !lines.picks; b += 64) __builtin_prefetch(next + b, 0, 2);
            for (Index j = 0; j < lines.length; ++j) to[j] = value(from + j * size);
        } else if (!swapped && lines.step == 2 * size) {  // a known step lets the compiler vectorise
            for (Index j = 0; j < lines.length; ++j) to[j] = value(from + j * 2 * size);
        } else if (!swapped) {
            for (Index j = 0; j < lines.length; ++j) to[j] = value(from + j * lines.step);
        } else {
            for (Index j = 0; j < lines.length; ++j) {
                char bytes[size];
                for (Index b = 0; b < size; ++b) bytes[b] = from[j * lines.step + size - 1 - b];
                to[j] = value(bytes);
            }
        }
    }
}

void convert(const Source& X, Lines lines, double* to, Index to_stride) {
    auto pick = [&](auto one, auto two, auto four, auto eight) {
        const int size = X.item_size;
        return size == 1 ? one : size == 2 ? two : size == 4 ? four : eight;
    };
    auto as = pick(convert_as<uint8_t>, convert_as<uint16_t>, convert_as<uint32_t>, convert_as<uint64_t>);
    if (X.kind == 'i')
        as = pick(convert_as<int8_t>, convert_as<int16_t>, convert_as<int32_t>, convert_as<int64_t>);
    if (X.kind == 'f') as = pick(as, convert_as<Half>, convert_as<float>, convert_as<double>);
    if (X.item_size > 8) as = convert_as<long double>;
    as(lines, X.swapped, to, to_stride);
}

SIMD_INLINE bool is_column_major(const Source& X) {
    return !X.rows && X.n_rows > 1 && (X.n_columns == 1 || abs(X.row_stride) < abs(X.column_stride));
}

SIMD_INLINE bool holds_doubles(const Source& X) {
    const bool aligned = (Index(X.data) | X.row_stride | X.column_stride) % 8 == 0;
    return X.kind == 'f' && X.item_size == 8 && !X.swapped && aligned;
}

// For a source without `rows`.
SIMD_INLINE Source transposed(const Source& X) {
    return {X.data,    X.n_columns, X.n_rows,    X.column_stride, X.row_stride,   X.kind,
            X.item_size, X.swapped, nullptr,     X.row_shift,     X.row_scale,    X.column_shift,
            X.column_scale};
}

// The memory of whole rows that follow each other, or else nothing.
SIMD_INLINE Prefetcher prefetcher(const Source& X, Index row, Index n_rows) {
    if (X.rows || X.row_stride != X.n_columns * X.item_size) return {};
    return {X.data + min(row, X.n_rows) * X.row_stride,
            X.data + min(row + n_rows, X.n_rows) * X.row_stride};
}

// Raw values by rows. `ahead` is the distance to memory that will be wanted next.
struct Tile : Block {
    const double* values;
    Index stride, ahead;
};

Tile read_by_rows(const Source& X, Block at, double* buffer) {
    const char* first = X.data + (X.rows ? 0 : at.row * X.row_stride) + at.column * X.column_stride;
    if (holds_doubles(X) && X.column_stride == 8 && !X.rows)
        return {at, (const double*)first, X.row_stride / 8, at.n_rows * X.row_stride};
    const Index* picks = X.rows ? X.rows + at.row : nullptr;
    convert(X, {first, picks, at.n_rows, X.row_stride, at.n_columns, X.column_stride}, buffer, at.n_columns);
    return {at, buffer, at.n_columns, 0};
}

Tile read_by_columns(const Source& X, Block at, double* buffer) {
    constexpr Index stride = column_major_tile_width;
    alignas(64) double converted[tile_capacity / stride * W];
    for (Index j = 0; j < at.n_columns; j += W) {
        const Index n = min(W, at.n_columns - j);
        const char* first = X.data + at.row * X.row_stride + (at.column + j) * X.column_stride;
        const double* columns = (const double*)first;
        Index column_stride = X.column_stride / 8;
        if (!holds_doubles(X) || X.row_stride != 8) {
            columns = converted, column_stride = round_up(at.n_rows, W);
            convert(X, {first, nullptr, n, X.column_stride, at.n_rows, X.row_stride}, converted, column_stride);
        }
        for (Index i = 0; i < at.n_rows; i += W) {
            Vec<double> square[W];
#pragma GCC unroll 8
            for (Index k = 0; k < W; ++k) {
                const double* from = columns + min(k, n - 1) * column_stride + i;
                __builtin_prefetch(from + stride * column_stride, 0, 2);  // the next tile's
                square[k] = i + W <= at.n_rows ? load(from) : load_first(from, at.n_rows - i);
            }
            transpose(square);
#pragma GCC unroll 8
            for (Index k = 0; k < W; ++k) store(buffer + (i + k) * stride + j, square[k]);
        }
    }
    return {at, buffer, stride, 0};
}

// Covers the block with tiles, in an order that suits its layout. Tiles start at even offsets.
template <class Visit>
SIMD_INLINE void for_each_tile(const Source& X, Block block, Visit visit) {
    alignas(64) double buffer[tile_capacity];
    const bool by_columns = is_column_major(X);
    const Index width = by_columns ? column_major_tile_width : min(block.n_columns, widest_tile);
    const Index height = tile_capacity / max(width, column_major_tile_width) / 8 * 8;
    const Index down = (block.n_rows + height - 1) / height, across = (block.n_columns + width - 1) / width;
    for (Index t = 0; t < down * across; ++t) {
        const Index i = (by_columns ? t % down : t / across) * height;
        const Index j = (by_columns ? t / down : t % across) * width;
        const Block at{block.row + i, min(height, block.n_rows - i), block.column + j,
                       min(width, block.n_columns - j)};
        visit(by_columns ? read_by_columns(X, at, buffer) : read_by_rows(X, at, buffer));
    }
}

// The first n values, which may be none or more than a vector; `otherwise` if `from` is null.
SIMD_INLINE Vec<double> load_or(const double* from, Index offset, Index n, double otherwise) {
    if (n <= 0) return Vec<double>{};
    if (!from) return lane_numbers<double>() < double(n) ? broadcast(otherwise) : Vec<double>{};
    return n >= W ? load(from + offset) : load_first(from + offset, n);
}

SIMD_INLINE void add_first(double* to, Vec<double> v, Index n) {
    if (n >= W) return store(to, load(to) + v);
    if (n > 0) store_first(to, load_first(to, n) + v, n);
}

// Covers the block with strips that are `parts` vectors wide, and calls visit(strip, entries).
// entries(i, z) sets z to the strip's row i, shifted, scaled, times `factor`, and padded with zeros.
template <int parts, class Visit>
SIMD_INLINE void for_each_strip(const Source& X, Block block, double factor, Visit visit) {
    for_each_tile(X, block, [&](const Tile tile) {
        for (Index j = 0; j < tile.n_columns; j += parts * W) {
            const Block strip{tile.row, tile.n_rows, tile.column + j, min(parts * W, tile.n_columns - j)};
            Vec<double> shift[parts], scale[parts];
            Index count[parts];
            for (int p = 0; p < parts; ++p) {
                count[p] = max(Index(0), min(W, strip.n_columns - p * W));
                shift[p] = load_or(X.column_shift, strip.column + p * W, count[p], 0);
                scale[p] = load_or(X.column_scale, strip.column + p * W, count[p], 1) * factor;
            }
            const double *row_shift = X.row_shift, *row_scale = X.row_scale;
            auto visit_as = [&](auto whole, auto by_row) __attribute__((always_inline)) {
                visit(strip, [&](Index i, Vec<double>* z) __attribute__((always_inline)) {
                    for (int p = 0; p < parts; ++p) {
                        const double* from = tile.values + i * tile.stride + j + p * W;
                        __builtin_prefetch((const char*)from + tile.ahead, 0, 2);
                        z[p] = (whole.value ? load(from) : load_first(from, count[p])) - shift[p];
                        if (by_row.value && row_shift) z[p] -= row_shift[strip.row + i];
                        if (by_row.value && row_scale) z[p] *= row_scale[strip.row + i];
                        z[p] *= scale[p];
                    }
                });
            };
            const bool whole = strip.n_columns == parts * W, by_row = row_shift || row_scale;
            if (whole && by_row) visit_as(Constant<1>{}, Constant<1>{});
            else if (whole) visit_as(Constant<1>{}, Constant<0>{});
            else if (by_row) visit_as(Constant<0>{}, Constant<1>{});
            else visit_as(Constant<0>{}, Constant<0>{});
        }
    });
}

// Matrices this narrow would leave most lanes empty, so their vectors run down the columns.
constexpr Index narrow_columns = 4;

SIMD_INLINE bool is_narrow(const Source& X) {
    return X.n_columns <= narrow_columns && !X.rows && !X.row_shift && !X.row_scale;
}

// Writes each column of a narrow matrix's rows, with zeros up to a whole vector.
SIMD_INLINE void pack_columns(const Source& X, Index row, Index n_rows, double* to, Index stride) {
    const char* first = X.data + row * X.row_stride;
    convert(X, {first, nullptr, X.n_columns, X.column_stride, n_rows, X.row_stride}, to, stride);
    for (Index j = 0; j < X.n_columns; ++j, to += stride) {
        const double shift = X.column_shift ? X.column_shift[j] : 0, scale = X.column_scale ? X.column_scale[j] : 1;
        for (Index i = n_rows; i % W; ++i) to[i] = shift;
        for (Index i = 0; i < n_rows; i += W) store(to + i, (load(to + i) - shift) * scale);
    }
}

// Where a block goes: panels of tile_columns<T> columns, each stored by rows.
template <class T>
struct Panels {
    T* data;
    Index row_stride, panel_stride;

    SIMD_INLINE T* at(Index row, Index column) const {
        constexpr Index width = tile_columns<T>;
        return data + row * row_stride + column / width * panel_stride + column % width;
    }
};

template <class T>
SIMD_INLINE Panels<T> panels(T* data, Index depth) {
    return {data, tile_columns<T>, depth * tile_columns<T>};
}

// Calls write(i, j, values) for each vector of factor * block, which ends in zeros. Adds its
// columns' totals to `sums`, with the scale of X's rows applied twice, as it is in X'X.
template <class T, class Write>
SIMD_INLINE void convert_block(const Source& X, Block block, double factor, double* sums, Write write) {
    constexpr int parts = lanes<T> / W;
    const double* weights = X.row_scale;
    for_each_strip<parts>(X, block, factor, [&](Block strip, auto entries) __attribute__((always_inline)) {
        Vec<double> total[parts] = {}, z[parts];
        for (Index i = 0; i < strip.n_rows; ++i) {
            entries(i, z);
            for (int p = 0; p < parts; ++p) total[p] += weights ? z[p] * weights[strip.row + i] : z[p];
            if constexpr (parts == 1) write(strip.row - block.row + i, strip.column - block.column, z[0]);
            else write(strip.row - block.row + i, strip.column - block.column, narrow(z[0], z[1]));
        }
        for (int p = 0; p < parts && sums; ++p)
            add_first(sums + strip.column + p * W, total[p] * (1 / factor), strip.n_columns - p * W);
    });
}

template <class T>
void pack(const Source& X, Block block, Panels<T> to, double factor = 1, double* sums = nullptr) {
    convert_block<T>(X, block, factor, sums,
                     [to](Index i, Index j, Vec<T> values) __attribute__((always_inline)) { store(to.at(i, j), values); });
}

}  // namespace
}  // namespace simdlearn
