// Each row's nearest so far, in lists that any thread may add to.
//
// An entry is a distance's bits above a label's, and entries are kept sorted and distinct. So a list
// depends on what it has been offered, and not on the order or on how often.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// Entries are compared as doubles, which every instruction set can do. Distances are raised to at
// least this, so that no entry is subnormal.
constexpr float least_distance = 0x1p-126f;
// A list's length is a multiple of this.
constexpr Index ranking_step = 8;

struct Rankings {
    double* entries;  // `length` for each list
    uint32_t* bars;   // the bits of the least distance that cannot enter a list; at first infinity
    uint8_t* locks;
    Index length;
};

// The distances from some visitors to a run of rows, infinite up to a multiple of 16.
struct Visit {
    const float* distances;
    Index stride;
    const int32_t* visitors;
    Index n_visitors, first_row, n_rows;
    // Whether the visitors are rows too. Each distance then also goes to its row's list, unless the
    // visitor is in the run, and no row finds itself.
    bool mutual;
};
constexpr Index max_visited = 256;

struct RankingKernels : Dispatched<RankingKernels> {
    void (*offer)(const Rankings&, const Visit&);
    // Writes `first` plus the number of each set bit, and returns how many there are.
    Index (*list_bits)(uint64_t bits, int32_t first, int32_t* out);
};

}  // namespace simdlearn
