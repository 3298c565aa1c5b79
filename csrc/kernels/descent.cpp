#include "kernels/descent.h"

#include "simd/vector.h"

namespace simdlearn {
namespace {

// Jacobs' rule, with van der Maaten and Hinton's constants.
constexpr float gain_growth = 0.2f, gain_decay = 0.8f, min_gain = 0.01f;

double advance(const Step& step, Index first, Index last) {
    using V = Vec<float>;
    V squares{};
    for (Index i = first; i < last; i += lanes<float>) {
        const Index n = min<Index>(lanes<float>, last - i);
        auto read = [&](const float* array) { return load_first(array + i, n); };
        const V gradient = step.pull * read(step.attraction) - step.push * read(step.repulsion);
        const V earlier = read(step.velocity);
        const V gain = earlier * gradient < 0 ? read(step.gain) + gain_growth
                                              : max(read(step.gain) * gain_decay, broadcast(min_gain));
        const V move = step.momentum * earlier - step.rate * read(step.mobility) * gain * gradient;
        const V velocity = max(min(move, broadcast(step.max_move)), broadcast(-step.max_move));
        store_first(step.gain + i, gain, n);
        store_first(step.velocity + i, velocity, n);
        store_first(step.position + i, read(step.position) + velocity, n);
        squares += gradient * gradient;
    }
    return sum(squares);
}

}  // namespace

SIMDLEARN_EXPORT(DescentKernels, advance)

}  // namespace simdlearn
