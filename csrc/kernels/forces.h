// The forces of t-SNE.
//
// With u = dof + |y_i - y_j|^2 and a = (dof + 1) / 2, the Student-t weight is w = (dof / u)^a, and
//   attraction_i = sum_j p_ij (y_i - y_j) / u,   repulsion_i = sum_j w (y_i - y_j) / u,
//   gradient_i = 4 a (attraction_i - repulsion_i / Z),   where Z sums w over all pairs.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// A map, point after point. `stride` is 2 for up to two dimensions and 4 for three; spare
// coordinates are zero. Forces are laid out likewise.
struct Map {
    const float* points;
    Index n;
    int dims, stride;
    float dof;
};

// What repels a group of points: single points and whole cells. Each array runs on to a multiple
// of 16 entries, with zero mass.
struct Sources {
    float* position[3];
    float* mass;
    float* softening;  // takes the place of dof in u
    Index n;
};

// P in compressed rows. Fifteen more entries can be read past the end of both arrays.
struct Edges {
    const int64_t* row_start;
    const int32_t* column;
    const float* p;
};

struct ForceKernels : Dispatched<ForceKernels> {
    // For each target t, adds the repulsion to field[4t...] and the sum of w to field[4t + 3].
    void (*repel)(const Sources&, const float* const* targets, Index n_targets, int dims, float dof,
                  float* field);
    // Writes the edges' attraction plus `others`, unless that is null.
    void (*attract)(const Map&, const Edges&, Index first, Index last, const float* others,
                    float* attraction);
    // The sum of -p log w over the rows' edges.
    double (*edge_cost)(const Map&, const Edges&, Index first, Index last);
    // Both forces from a dense P, in any dimension. `axes` is the map transposed; its rows and P's
    // are `padded` long, a multiple of 16. Needs 2 * padded of scratch. Returns the rows' share of Z.
    double (*all_pairs)(const Map&, const float* axes, const float* P, Index padded, Index first,
                        Index last, float* scratch, float* attraction, float* repulsion);
    double (*all_pairs_cost)(const Map&, const float* axes, const float* P, Index padded, Index first,
                             Index last);
};

}  // namespace simdlearn
