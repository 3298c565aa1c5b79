#include "kernels/mesh.h"

#include "simd/vector.h"

namespace simdlearn {
namespace {

using Quad = Vec<float, 4>;

// The four spline weights are cubics in the fraction t; these are their coefficients.
constexpr Quad cubic{-1 / 6.f, 0.5f, -0.5f, 1 / 6.f}, square{0.5f, -1, 0.5f, 0};
constexpr Quad linear{-0.5f, 0, 0.5f, 0}, constant{1 / 6.f, 2 / 3.f, 1 / 6.f, 0};

SIMD_INLINE Quad weights(float t) { return ((cubic * t + square) * t + linear) * t + constant; }
SIMD_INLINE Quad slopes(float t) { return (3 * cubic * t + 2 * square) * t + linear; }

SIMD_INLINE Quad load_quad(const float* from) {
    Quad quad;
    __builtin_memcpy(&quad, from, sizeof quad);
    return quad;
}

// The point's first node, and its fractions along both axes.
SIMD_INLINE float* locate(const Mesh& mesh, const float* point, float (&fraction)[2]) {
    int node[2];
    for (int d = 0; d < 2; ++d) {
        const float place = (point[d] - mesh.origin[d]) * mesh.inverse_spacing;
        node[d] = int(place);
        fraction[d] = place - float(node[d]);
    }
    return mesh.nodes + node[0] * mesh.row_stride + node[1];
}

void spread(const Mesh& shared, const float* points, Index n) {
    const Mesh mesh = shared;  // a copy cannot alias the nodes
    for (Index i = 0; i < n; ++i) {
        float t[2];
        float* nodes = locate(mesh, points + 2 * i, t);
        const Quad down = weights(t[0]), across = weights(t[1]);
        for (int r = 0; r < 4; ++r, nodes += mesh.row_stride) {
            const Quad row = load_quad(nodes) + down[r] * across;
            __builtin_memcpy(nodes, &row, sizeof row);
        }
    }
}

double gather(const Mesh& shared, const float* points, Index n, float factor, float* gradient) {
    const Mesh mesh = shared;
    factor *= mesh.inverse_spacing;
    double total = 0;
    for (Index i = 0; i < n; ++i) {
        float t[2];
        const float* nodes = locate(mesh, points + 2 * i, t);
        const Quad down = weights(t[0]), down_slope = slopes(t[0]), across = weights(t[1]);
        Quad value{}, slope{};
        for (int r = 0; r < 4; ++r, nodes += mesh.row_stride) {
            value += down[r] * load_quad(nodes);
            slope += down_slope[r] * load_quad(nodes);
        }
        gradient[2 * i] = factor * sum(slope * across);
        gradient[2 * i + 1] = factor * sum(value * slopes(t[1]));
        total += sum(value * across);
    }
    return total;
}

}  // namespace

SIMDLEARN_EXPORT(MeshKernels, spread, gather)

}  // namespace simdlearn
