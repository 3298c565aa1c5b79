#include "kernels/affinity.h"

#include "simd/math.h"

namespace simdlearn {
namespace {

GaussianSums gaussian(const double* gaps, Index n, double beta, double* weights) {
    using V = Vec<double>;
    constexpr double vanishing = 800;  // exp(-s) is zero from here; the cap keeps 0 * s finite
    V total{}, first{}, second{};
    for (Index j = 0; j < n; j += lanes<double>) {
        const Index count = min<Index>(lanes<double>, n - j);
        const V capped = min(beta * load_first(gaps + j, count), broadcast(vanishing));
        const V s = lane_numbers<double>() < double(count) ? capped : broadcast(vanishing);
        const V g = exp(-s);
        store_first(weights + j, g, count);
        total += g;
        first += g * s;
        second += g * s * s;
    }
    return {sum(total), sum(first), sum(second)};
}

Index find(const int32_t* labels, Index n, int32_t label) {
    constexpr Index L = lanes<int32_t>;
    // No early exit: a mispredicted branch costs more than the rest of a row.
    Vec<int32_t> found = broadcast<int32_t>(-1), place = lane_numbers<int32_t>();
    Index j = 0;
    for (; j + L <= n; j += L, place += int32_t(L)) found = load(labels + j) == label ? place : found;
    found = (load_first(labels + j, n - j) == label) & (place < int32_t(n)) ? place : found;
    return largest(found);
}

double negative_entropy(const float* p, Index n) {
    Vec<double> total{};
    for (Index j = 0; j < n; j += lanes<float>) {
        const Vec<float> v = load_first(p + j, min<Index>(lanes<float>, n - j));
        const Vec<float> term = v * log(max(v, broadcast(1e-37f)));
        total += widen<0>(term) + widen<1>(term);
    }
    return sum(total);
}

}  // namespace

SIMDLEARN_EXPORT(AffinityKernels, gaussian, find, negative_entropy)

}  // namespace simdlearn
