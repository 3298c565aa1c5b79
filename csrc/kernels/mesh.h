// Moving between the points of a 2-D map and a square mesh, by cubic B-splines.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// A point (x, y) touches the 4 x 4 nodes from floor((x - origin) / spacing) on, along each axis.
struct Mesh {
    float* nodes;
    Index row_stride;
    float origin[2], inverse_spacing;
};

struct MeshKernels : Dispatched<MeshKernels> {
    // Adds a unit mass for each point.
    void (*spread)(const Mesh&, const float* points, Index n);
    // Writes `factor` times the gradient at each point, and returns the sum of the values there.
    double (*gather)(const Mesh&, const float* points, Index n, float factor, float* gradient);
};

}  // namespace simdlearn
