// One step of gradient descent with momentum and per-coordinate gains.
#pragma once

#include "dispatch.h"

namespace simdlearn {

struct Step {
    const float *attraction, *repulsion;
    const float* mobility;  // each coordinate's share of the learning rate
    float *position, *velocity, *gain;
    // gradient = pull * attraction - push * repulsion
    float pull, push, rate, momentum, max_move;
};

struct DescentKernels : Dispatched<DescentKernels> {
    // Moves coordinates first..last, and returns the sum of their squared gradients.
    double (*advance)(const Step&, Index first, Index last);
};

}  // namespace simdlearn
