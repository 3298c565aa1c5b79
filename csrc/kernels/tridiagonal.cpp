#include "kernels/tridiagonal.h"

#include "kernels/matmul.h"

namespace simdlearn {
namespace {

using V = Vec<double>;
constexpr Index W = lanes<double>, width = tile_columns<double>;
constexpr int n_vectors = tile_vectors;
// Changes this small are far below rounding, and keep pivots and norms from underflowing.
constexpr double negligible = 1e-60;

double dot(const double* a, const double* b, Index padded_length) {
    V sums[2] = {};
    Index j = 0;
    for (; j + 2 * W <= padded_length; j += 2 * W)
        for (int c = 0; c < 2; ++c) sums[c] += load(a + j + c * W) * load(b + j + c * W);
    if (j < padded_length) sums[0] += load(a + j) * load(b + j);
    return sum(sums[0] + sums[1]);
}

void reflect(const Reduction& r, Index row) {
    double* u = r.A + row * r.stride;
    const Index end = round_up(row + 1, 8);
    const double v_row = r.v[row], w_row = r.w[row];
    for (Index j = 0; j < end; j += W) store(u + j, load(u + j) - v_row * load(r.w + j) - w_row * load(r.v + j));
    r.diagonal[row] = u[row];
    r.v[row] = r.w[row] = 0;
    for (Index j = row; j < end; ++j) u[j] = 0;
    const double norm = __builtin_sqrt(dot(u, u, end));
    r.below[row] = r.tau[row] = 0;
    if (norm < negligible) return;
    r.below[row] = u[row - 1] > 0 ? -norm : norm;
    u[row - 1] -= r.below[row];
    r.tau[row] = -1 / (r.below[row] * u[row - 1]);
}

// One read of the triangle applies the last step's update and multiplies by this step's reflector.
void sweep(const Reduction& r, Index row, Index part, Index n_parts) {
    constexpr int rows = vector_registers == 32 && W >= 4 ? 4 : 2;
    const double *u = r.A + row * r.stride, *v = r.v, *w = r.w;
    const Index stride = r.stride, n_groups = (round_up(row, 8) / 8 - part + n_parts - 1) / n_parts;
    double* y = r.parts + part * stride;
    for (Index j = 0; j < round_up(row, 8); j += W) store(y + j, V{});
    for (Index g = 0; g < n_groups; ++g) {
        // Going back and forth starts each sweep on what the last one left in cache.
        const Index block = 8 * (part + n_parts * (row % 2 ? g : n_groups - 1 - g));
        for (Index first = block; first < min(block + 8, row); first += rows) {
            double* a = r.A + first * stride;
            V v_i[rows], w_i[rows], u_i[rows], dots[rows] = {};
            for (int i = 0; i < rows; ++i)
                v_i[i] = broadcast(v[first + i]), w_i[i] = broadcast(w[first + i]), u_i[i] = broadcast(u[first + i]);
            auto update = [&](Index j, V column_sums, Index n_rows) __attribute__((always_inline)) {
                const V v_j = load(v + j), w_j = load(w + j), u_j = load(u + j);
#pragma GCC unroll 4
                for (int i = 0; i < rows; ++i) {
                    const V entry = load(a + i * stride + j) - v_i[i] * w_j - w_i[i] * v_j;
                    if (i < n_rows) store(a + i * stride + j, entry);
                    dots[i] += entry * u_j;
                    column_sums += entry * u_i[i];
                }
                return column_sums;
            };
            if (first + rows <= row)
                for (Index j = 0; j < block; j += W) store(y + j, update(j, load(y + j), rows));
            else  // other threads are reading the reflector's row
                for (Index j = 0; j < block; j += W) store(y + j, update(j, load(y + j), row - first));
            for (Index j = block; j < block + 8; j += W) update(j, V{}, row - first);
            for (int i = 0; i < rows; ++i) y[first + i] += first + i < row ? sum(dots[i]) : 0;
        }
    }
}

void combine(const Reduction& r, Index row, Index n_parts) {
    const double* u = r.A + row * r.stride;
    const Index end = round_up(row, 8);
    const double tau = r.tau[row];
    for (Index j = 0; j < end; j += W) {
        V y{};
        for (Index part = 0; part < n_parts; ++part) y += load(r.parts + part * r.stride + j);
        store(r.w + j, y * tau);
    }
    const double along = tau / 2 * dot(r.w, u, end);
    for (Index j = 0; j < end; j += W) {
        store(r.v + j, load(u + j));
        store(r.w + j, load(r.w + j) - along * load(u + j));
    }
}

SIMD_INLINE V nonzero(V pivot) { return abs(pivot) < negligible ? broadcast(-negligible) : pivot; }

// The negative pivots of T - x count the eigenvalues below x.
void bisect(const Reduction& r, Index first, double* values) {
    double radius = 0;
    for (Index i = 0; i < r.size; ++i)
        radius = max(radius, abs(r.diagonal[i]) + abs(r.below[i]) + (i + 1 < r.size ? abs(r.below[i + 1]) : 0));
    V x[n_vectors] = {};
    for (double step = radius / 2; step > radius * 0x1p-55; step /= 2) {
        V pivot[n_vectors], above[n_vectors] = {};
        for (int c = 0; c < n_vectors; ++c) pivot[c] = broadcast(1.0);
        for (Index i = 0; i < r.size; ++i) {
            // With a nonzero numerator, a zero pivot passes through infinity and counts correctly.
            const double square = r.below[i] * r.below[i] + negligible;
            for (int c = 0; c < n_vectors; ++c) {
                pivot[c] = (r.diagonal[i] - x[c]) - square / pivot[c];
                above[c] += bit_cast<Bits<double>>(pivot[c]) < 0 ? V{} : broadcast(1.0);
            }
        }
        for (int c = 0; c < n_vectors; ++c)
            x[c] += above[c] > lane_numbers<double>() + double(first + c * W) ? broadcast(step) : broadcast(-step);
    }
    for (int c = 0; c < n_vectors; ++c) store(values + c * W, x[c]);
}

// T - x is factored from both ends. Where the two meet with the smallest pivot, the eigenvector is
// large; it is set to 1 there, and follows outwards from the factors.
void solve(const Reduction& r, const double* values, double* Z, double* scratch) {
    const Index n = r.size;
    auto flushed = [](V z) { return abs(z) < negligible * negligible ? V{} : z; };
    for (Index c = 0; c < width; c += W) {
        double *down = Z + c, *up = scratch + c;
        const V x = load(values + c);
        V pivot = broadcast(1.0), least = broadcast(1e300), twist{}, z{}, squares{};
        for (Index i = 0; i < n; ++i) {
            pivot = nonzero(r.diagonal[i] - x - r.below[i] * r.below[i] / pivot);
            store(down + i * width, pivot);
        }
        for (Index i = n - 1; i >= 0; --i) {
            const V correction = i + 1 < n ? r.below[i + 1] * r.below[i + 1] / pivot : V{};
            const V meeting = abs(load(down + i * width) - correction);
            twist = meeting < least ? broadcast(double(i)) : twist;
            least = min(meeting, least);
            store(up + i * width, pivot = nonzero(r.diagonal[i] - x - correction));
        }
        for (Index i = n - 1; i >= 0; --i) {
            const V factor = i + 1 < n ? -r.below[i + 1] / load(down + i * width) : V{};
            store(down + i * width, z = twist == double(i) ? broadcast(1.0) : flushed(factor * z));
        }
        for (Index i = 0; i < n; ++i) {
            const V factor = -r.below[i] / load(up + i * width);
            store(down + i * width, z = twist < double(i) ? flushed(factor * z) : load(down + i * width));
            squares += z * z;
        }
        const V scale = 1 / sqrt(squares);
        for (Index i = 0; i < n; ++i) store(down + i * width, load(down + i * width) * scale);
    }
}

// A group of reflectors shares each read and write of Z.
void unreflect(const Reduction& r, double* Z) {
    constexpr int group = tile_rows == 8 ? 8 : tile_rows >= 4 ? 4 : 2;
    const Index stride = r.stride;
    for (Index first = 0; first < r.size; first += group) {
        const double* U = r.A + first * stride;
        const Index depth = min(first + group, r.size);
        V along[group][n_vectors] = {};
        multiply_tile(along, U, stride, 1, Z, width, depth);
        double overlaps[group][group];
        for (int g = 0; g < group; ++g)
            for (int h = 0; h < g; ++h) overlaps[g][h] = dot(U + g * stride, U + h * stride, round_up(depth, 8));
#pragma GCC unroll 8
        for (int g = 0; g < group; ++g)
            for (int c = 0; c < n_vectors; ++c) {
#pragma GCC unroll 8
                for (int h = 0; h < g; ++h) along[g][c] -= overlaps[g][h] * along[h][c];
                along[g][c] *= r.tau[first + g];
            }
        for (Index i = 0; i < depth; ++i) {
            V z[n_vectors];
            for (int c = 0; c < n_vectors; ++c) z[c] = load(Z + i * width + c * W);
#pragma GCC unroll 8
            for (int g = 0; g < group; ++g)
                for (int c = 0; c < n_vectors; ++c) z[c] -= U[g * stride + i] * along[g][c];
            for (int c = 0; c < n_vectors; ++c) store(Z + i * width + c * W, z[c]);
        }
    }
}

}  // namespace

SIMDLEARN_EXPORT(TridiagonalKernels, width, reflect, sweep, combine, bisect, solve, unreflect)

}  // namespace simdlearn
